"""An orthonormal, differentiable wavelet transform for one or two trailing axes.

Each level is PyWavelets' periodized transform of the longest even prefix of every axis. At an odd
length the last sample is left as it is and counts as approximation, so the transform stays
orthonormal at any size and a detail level is a true subspace.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import pywt
import torch
from torch import Tensor
from torch.nn import functional as F

from foolmeter.core import spatial
from foolmeter.core.errors import InputError, shape_text

DEFAULT_WAVELET = "db2"


@dataclass(frozen=True)
class Coefficients:
    """The wavelet coefficients of a batch.

    ``details[j - 1]`` holds level j, with one band for each channel of a signal and three for each
    channel of an image. ``margins[j - 1]`` is the input to level j, zeroed except for the last
    sample of each odd axis, which the transform leaves out.
    """

    approximation: Tensor
    details: list[Tensor]
    margins: list[Tensor]


@cache
def _filter_pair(name: str) -> Tensor:
    if name not in pywt.wavelist(kind="discrete"):
        raise InputError(f"Unknown wavelet {name!r}. Use a PyWavelets name, such as db2 or sym4.")
    wavelet = pywt.Wavelet(name)
    # PyWavelets marks the discrete Meyer filter as orthogonal, but it is only nearly so.
    if not wavelet.orthogonal or name == "dmey":
        raise InputError(f"The wavelet {name} is not orthogonal. Use haar, dbN, symN or coifN.")
    return torch.tensor([wavelet.dec_lo[::-1], wavelet.dec_hi[::-1]], dtype=torch.float64)


@lru_cache(maxsize=32)
def _filter_bank(
    name: str, channels: int, axes: int, device: torch.device, dtype: torch.dtype
) -> Tensor:
    """Return a grouped convolution's filters: for each channel the low-pass, then the details."""
    pair = _filter_pair(name)
    bank = pair if axes == 1 else torch.einsum("ay,bx->bayx", pair, pair).flatten(0, 1)
    return bank.to(dtype).to(device)[:, None].repeat(channels, *[1] * (axes + 1))


def max_level(sides: Sequence[int], wavelet: str = DEFAULT_WAVELET) -> int:
    """Return the deepest level at which the filter still fits the shortest of ``sides``."""
    return int(pywt.dwt_max_level(min(sides), _filter_pair(wavelet).shape[1]))


def check_level(level: int, sides: Sequence[int], wavelet: str) -> None:
    """Raise `InputError` unless inputs of size ``sides`` have this ``level`` of ``wavelet``."""
    deepest = max_level(sides, wavelet)
    if not 1 <= level <= deepest:
        raise InputError(
            f"Level {level} of {wavelet} does not fit inputs of size {shape_text(sides)}: the "
            f"largest valid level is {deepest}. Use a lower level or a shorter wavelet."
        )


def _even(sides: Sequence[int]) -> list[int]:
    return [side - side % 2 for side in sides]


def _split(x: Tensor, wavelet: str) -> tuple[Tensor, Tensor]:
    channels, axes = x.shape[1], x.ndim - 2
    bank = _filter_bank(wavelet, channels, axes, x.device, x.dtype)
    wrap = [bank.shape[-1] // 2 - 1] * (2 * axes)
    wrapped = F.pad(spatial.fit_to(x, _even(x.shape[2:])), wrap, mode="circular")
    bands = spatial.CONVOLVE[axes](wrapped, bank, stride=2, groups=channels)
    bands = bands.unflatten(1, (channels, -1))
    return bands[:, :, 0], bands[:, :, 1:].flatten(1, 2)


def _merge(approximation: Tensor, details: Tensor, wavelet: str) -> Tensor:
    channels, axes = approximation.shape[1], approximation.ndim - 2
    bank = _filter_bank(wavelet, channels, axes, approximation.device, approximation.dtype)
    bands = torch.cat([approximation[:, :, None], details.unflatten(1, (channels, -1))], dim=2)
    half = bank.shape[-1] // 2
    wrapped = F.pad(bands.flatten(1, 2), [half // 2] * (2 * axes), mode="circular")
    full = spatial.CONVOLVE_TRANSPOSED[axes](wrapped, bank, stride=2, groups=channels)
    start = 2 * (half // 2) + half - 1
    return spatial.window(full, [start] * axes, [2 * side for side in approximation.shape[2:]])


def decompose(x: Tensor, levels: int, wavelet: str = DEFAULT_WAVELET) -> Coefficients:
    """Transform a batch ``(n, channels, *axes)`` down to the given level."""
    check_level(levels, x.shape[2:], wavelet)
    details, margins = [], []
    for _ in range(levels):
        margins.append(x.clone())
        spatial.window(margins[-1], [0] * (x.ndim - 2), _even(x.shape[2:])).zero_()
        x, detail = _split(x, wavelet)
        details.append(detail)
    return Coefficients(x, details, margins)


def reconstruct(coefficients: Coefficients, wavelet: str = DEFAULT_WAVELET) -> Tensor:
    """Return the batch ``(n, channels, *axes)`` that `decompose` turned into ``coefficients``."""
    x = coefficients.approximation
    for detail, margin in zip(coefficients.details[::-1], coefficients.margins[::-1], strict=True):
        x = margin + spatial.fit_to(_merge(x, detail, wavelet), margin.shape[2:])
    return x


def from_details(
    details: Mapping[int, Tensor], shape: Sequence[int], wavelet: str = DEFAULT_WAVELET
) -> Tensor:
    """Build a batch of ``shape`` from the details of some levels, with zeros for all else."""
    count, channels, *sides = shape
    like = next(iter(details.values()))

    def blank(level: int, bands: int = 1) -> Tensor:
        return like.new_zeros(count, channels * bands, *(side >> level for side in sides))

    levels = range(1, max(details) + 1)
    filled = [details[j] if j in details else blank(j, 2 ** len(sides) - 1) for j in levels]
    margins = [blank(j - 1) for j in levels]
    return reconstruct(Coefficients(blank(max(details)), filled, margins), wavelet)


def energy_by_level(x: Tensor, levels: int, wavelet: str = DEFAULT_WAVELET) -> Tensor:
    """Return squared L2 norms ``(n, levels + 1)``: each level's details, then all the rest."""
    parts = [d.square().flatten(1).sum(1) for d in decompose(x, levels, wavelet).details]
    rest = x.square().flatten(1).sum(1) - torch.stack(parts).sum(0)
    return torch.stack([*parts, rest.clamp_min(0)], dim=1)
