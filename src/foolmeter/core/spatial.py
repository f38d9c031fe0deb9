"""Operate on the trailing axes of a batch, of which signals have one and images have two."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CONV: dict[int, type[nn.Conv1d | nn.Conv2d]] = {1: nn.Conv1d, 2: nn.Conv2d}
CONV_TRANSPOSE: dict[int, type[nn.ConvTranspose1d | nn.ConvTranspose2d]] = {
    1: nn.ConvTranspose1d,
    2: nn.ConvTranspose2d,
}
BATCH_NORM: dict[int, type[nn.BatchNorm1d | nn.BatchNorm2d]] = {
    1: nn.BatchNorm1d,
    2: nn.BatchNorm2d,
}
CONVOLVE = {1: F.conv1d, 2: F.conv2d}
CONVOLVE_TRANSPOSED = {1: F.conv_transpose1d, 2: F.conv_transpose2d}

VALUES_IN_CACHE = 2**17
Network = TypeVar("Network", bound=nn.Module)


def channels_last(network: Network) -> Network:
    """Store an image network's filters in the order that convolves fastest."""
    return network.to(memory_format=torch.channels_last)


def in_parts(work: Callable[..., Tensor], x: Tensor, *others: Tensor) -> Tensor:
    """Apply ``work`` to a few inputs at a time, and join the results.

    On a CPU the intermediate results then stay in the cache, which makes a chain of cheap steps
    several times faster than it is on the whole batch.
    """
    size = max(1, VALUES_IN_CACHE // x.shape[1:].numel())
    if len(x) <= size or x.device.type != "cpu":
        return work(x, *others)
    parts = zip(*(one.split(size) for one in (x, *others)), strict=True)
    return torch.cat([work(*part) for part in parts])


def trailing(x: Tensor) -> tuple[int, ...]:
    """Return the numbers of the dimensions that follow the batch and the channels."""
    return tuple(range(2, x.ndim))


def per_input(values: Tensor, x: Tensor) -> Tensor:
    """Shape one value per input so that it broadcasts against the batch ``x``."""
    return values.reshape(-1, *[1] * (x.ndim - 1))


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    """Shape one value per channel so that it broadcasts against the batch ``x``."""
    return values.reshape(-1, *[1] * (x.ndim - 2))


def resize(x: Tensor, sides: Sequence[int], mode: str = "bilinear") -> Tensor:
    """Resample the trailing axes. Images are antialiased, as image libraries do it."""
    if tuple(x.shape[2:]) == tuple(sides):
        return x
    if x.ndim == 3:
        return F.interpolate(x, tuple(sides), mode="linear")
    return F.interpolate(x, tuple(sides), mode=mode, antialias=True)


def window(x: Tensor, starts: Sequence[int], sides: Sequence[int]) -> Tensor:
    """Return a view of ``x`` that begins at ``starts`` and spans ``sides`` on the trailing axes."""
    for axis, start, side in zip(trailing(x), starts, sides, strict=True):
        x = x.narrow(axis, start, side)
    return x


def fit_to(x: Tensor, sides: Sequence[int]) -> Tensor:
    """Cut or zero-pad the far end of each trailing axis to ``sides``, without moving any value."""
    if tuple(x.shape[2:]) == tuple(sides):
        return x
    extra = [want - have for want, have in zip(sides, x.shape[2:], strict=True)]
    return F.pad(x, [amount for side in reversed(extra) for amount in (0, side)])


def extend_to_multiple(x: Tensor, step: int) -> Tensor:
    """Pad the far end of each trailing axis by reflection, or if it is too short by repetition."""
    padding = [amount for side in x.shape[:1:-1] for amount in (0, -side % step)]
    if not any(padding):
        return x
    return F.pad(x, padding, "reflect" if max(padding) < min(x.shape[2:]) else "replicate")


def repeat_to(x: Tensor, sides: Sequence[int]) -> Tensor:
    """Repeat a pattern along the trailing axes until it covers ``sides``."""
    copies = [math.ceil(want / have) for want, have in zip(sides, x.shape[2:], strict=True)]
    return fit_to(x.repeat(1, 1, *copies), sides)


def to_depth(x: Tensor, factor: int) -> Tensor:
    """Move each block of ``factor`` samples a side into the channels."""
    if x.ndim == 4:
        return F.pixel_unshuffle(x, factor)
    return x.unflatten(2, (-1, factor)).transpose(2, 3).flatten(1, 2)


def from_depth(x: Tensor, factor: int) -> Tensor:
    """Move channels back into blocks of ``factor`` samples a side. This undoes `to_depth`."""
    if x.ndim == 4:
        return F.pixel_shuffle(x, factor)
    return x.unflatten(1, (-1, factor)).transpose(2, 3).flatten(2, 3)


def blur(x: Tensor, taps: int, sigma: float) -> Tensor:
    """Smooth each channel with a Gaussian of an odd number of taps, padding with zeros."""
    offsets = torch.arange(taps, device=x.device, dtype=x.dtype) - taps // 2
    kernel = torch.softmax(-(offsets**2) / (2 * sigma**2), 0).repeat(x.shape[1], 1, 1)
    for axis in trailing(x):
        shape = [taps if other == axis else 1 for other in trailing(x)]
        padding = [side // 2 for side in shape]
        weight = kernel.reshape(-1, 1, *shape)
        x = CONVOLVE[x.ndim - 2](x, weight, padding=padding, groups=x.shape[1])
    return x


def delay(x: Tensor, shifts: Tensor) -> Tensor:
    """Roll each input along its last axis by its own number of samples."""
    length = x.shape[-1]
    sources = torch.arange(length, device=x.device) - per_input(shifts.to(x.device), x)
    return x.gather(-1, (sources % length).expand_as(x))
