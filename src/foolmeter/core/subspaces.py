"""Limit a perturbation to a wavelet level, a frequency band or a set of channels."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import torch
from torch import Tensor

from foolmeter.core import wavelets
from foolmeter.core.spatial import per_channel


class Subspace(Protocol):
    """An orthogonal projection of perturbations ``(n, channels, *axes)``."""

    def __call__(self, change: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Level:
    """The wavelet details of one level, where level 1 is the finest."""

    level: int
    wavelet: str = wavelets.DEFAULT_WAVELET

    def __call__(self, change: Tensor) -> Tensor:
        details = wavelets.decompose(change, self.level, self.wavelet).details[-1]
        return wavelets.from_details({self.level: details}, change.shape, self.wavelet)

    def __str__(self) -> str:
        return f"{self.wavelet} level {self.level}"


@dataclass(frozen=True)
class Band:
    """The Fourier components from ``low`` to ``high`` Hz, both included."""

    low: float
    high: float
    sfreq: float

    def mask(self, length: int, device: torch.device | None = None) -> Tensor:
        """Return which of the ``length // 2 + 1`` real FFT bins lie in the band. It is cached."""
        return _band_mask(self, length, device)

    def __call__(self, change: Tensor) -> Tensor:
        length = change.shape[-1]
        return torch.fft.irfft(torch.fft.rfft(change) * self.mask(length, change.device), length)

    def __str__(self) -> str:
        return f"{self.low:g}–{self.high:g} Hz"


@lru_cache(maxsize=32)
def _band_mask(band: Band, length: int, device: torch.device | None) -> Tensor:
    """Compare the frequencies in float64 on the CPU, and keep the result on ``device``."""
    hertz = torch.arange(length // 2 + 1, dtype=torch.float64) * band.sfreq / length
    return ((hertz >= band.low) & (hertz <= band.high)).to(device)


@dataclass(frozen=True)
class Channels:
    """The channels that the attacker can reach, by position and by name."""

    indices: tuple[int, ...]
    names: tuple[str, ...]

    def __call__(self, change: Tensor) -> Tensor:
        mask = change.new_zeros(change.shape[1])
        mask[list(self.indices)] = 1
        return change * per_channel(mask, change)

    def __str__(self) -> str:
        return "channels " + ", ".join(self.names)
