"""Create and use random number generators whose seeds are derived from content keys."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from foolmeter.core.keys import key_of


def stream(*parts: object) -> torch.Generator:
    """Return a CPU generator seeded from ``parts``. Equal parts give equal draws in any process."""
    return torch.Generator().manual_seed(int(key_of(*parts), 16) >> 1)


def fork(rng: torch.Generator) -> torch.Generator:
    """Return a new generator, seeded by one draw from ``rng`` and independent of it afterwards."""
    return torch.Generator().manual_seed(pick(2**62, rng))


def pick(count: int, rng: torch.Generator) -> int:
    """Draw an integer uniformly from 0 to ``count - 1``."""
    return int(torch.randint(count, (), generator=rng))


def uniform(low: float, high: float, rng: torch.Generator) -> float:
    """Draw a number uniformly between ``low`` and ``high``."""
    return low + (high - low) * float(torch.rand((), generator=rng))


def gaussian_like(x: Tensor, rng: torch.Generator, shape: Sequence[int] | None = None) -> Tensor:
    """Draw standard normal values with the dtype and device of ``x``, and by default its shape.

    On a CUDA GPU the values are drawn there, and only their seed comes from ``rng``.
    """
    if x.is_cuda:
        rng = torch.Generator(x.device).manual_seed(pick(2**62, rng))
    return torch.randn(tuple(shape or x.shape), generator=rng, device=rng.device).to(x)


def signs(shape: Sequence[int], rng: torch.Generator) -> Tensor:
    """Draw float32 values of ±1 on the CPU. They come from random bytes, which is much faster."""
    count = math.prod(shape)
    words = torch.empty(-(-count // 8), dtype=torch.int64).random_(generator=rng)
    return (words.view(torch.uint8)[:count] & 2).float().sub_(1).view(*shape)


@contextmanager
def seeded(rng: torch.Generator) -> Iterator[None]:
    """Seed torch's global CPU and CUDA generators from ``rng``, and restore them afterwards.

    This is for weight initialisation and dropout, which cannot be given a generator.
    """
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=devices):
        seed = pick(2**62, rng)
        torch.default_generator.manual_seed(seed)
        for device in devices:
            torch.cuda.default_generators[device].manual_seed(seed)
        yield
