"""Content keys, and the random streams that follow from them."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass

import numpy as np
import torch
from torch import Tensor, nn


def key_of(*parts: object) -> str:
    """Sixteen hex digits that change whenever any array, tensor or JSON-like part does."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(f"{part.dtype}{tuple(part.shape)}".encode())
            part = part.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(json.dumps(part, sort_keys=True, default=_described).encode())
    return digest.hexdigest()[:16]


def _described(part: object) -> object:
    """Dataclasses by their fields and functions by their names: nothing that holds an address."""
    if is_dataclass(part):
        return [type(part).__name__, {one.name: getattr(part, one.name) for one in fields(part)}]
    return getattr(part, "__qualname__", None) or repr(part)


def module_key(module: nn.Module) -> str:
    """A key for a module's layers and weights."""
    layers = [type(layer).__name__ for layer in module.modules()]
    return key_of(layers, *module.state_dict().values())


def seed_of(*parts: object) -> int:
    return int(key_of(*parts), 16) >> 1


def stream(*parts: object) -> torch.Generator:
    """A private random stream. It lives on the CPU, so draws are the same on any device."""
    return torch.Generator().manual_seed(seed_of(*parts))


def fork(rng: torch.Generator) -> torch.Generator:
    """A new stream, whose use leaves ``rng`` alone."""
    return torch.Generator().manual_seed(pick(2**62, rng))


def pick(count: int, rng: torch.Generator) -> int:
    """A uniform integer below ``count``."""
    return int(torch.randint(count, (), generator=rng))


def uniform(low: float, high: float, rng: torch.Generator) -> float:
    return low + (high - low) * float(torch.rand((), generator=rng))


def gaussian_like(x: Tensor, rng: torch.Generator) -> Tensor:
    return torch.randn(x.shape, generator=rng).to(x)


def signs(shape: Sequence[int], rng: torch.Generator) -> Tensor:
    return torch.randint(2, tuple(shape), generator=rng) * 2.0 - 1


@contextmanager
def seeded(rng: torch.Generator) -> Iterator[None]:
    """Seed weight initialisation and dropout, which take no stream, and restore the caller's."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=devices):
        seed = pick(2**62, rng)
        torch.default_generator.manual_seed(seed)
        for device in devices:
            torch.cuda.default_generators[device].manual_seed(seed)
        yield
