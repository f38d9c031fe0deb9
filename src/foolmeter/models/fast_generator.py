"""The fast generator: a small network on a coarse grid that modulates a learnt pattern."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.core import spatial, wavelets
from foolmeter.models.paper_generators import Standardised
from foolmeter.runtime.devices import full_precision

WIDTH = 64
GRID_LEVEL = 3
IMAGE_LEVELS = 4
IMAGE_TILE = 8
SMALL_IMAGE = 64


def is_large_image(shape: Sequence[int]) -> bool:
    """Return whether one input's ``shape`` is that of an image with a side over 64 pixels."""
    return len(shape) == 3 and max(shape[1:]) > SMALL_IMAGE


class FastGenerator(Standardised):
    """Maps a batch ``(n, channels, *axes)`` to a perturbation of that shape, at any scale.

    The wavelet details of every level are rearranged onto one grid, at an eighth of the resolution.
    The network reads that grid and writes new details, which are its own output plus a learnt
    pattern times a local gain. The pattern is a plain parameter and is learnt within seconds,
    whereas a network alone converges to a weak checkerboard. With no ``wavelet``, the samples take
    the place of the details, as level 0.
    """

    def __init__(
        self,
        mean: Sequence[float],
        std: Sequence[float],
        sides: Sequence[int],
        wavelet: str | None,
        level: int | None,
    ) -> None:
        axes, conv = len(sides), spatial.CONV[len(sides)]
        super().__init__(mean, std, axes)
        deepest = wavelets.max_level(sides, wavelet or "haar")
        self.depth = level or (min(IMAGE_LEVELS, deepest) if axes == 2 else deepest)
        self.wavelet, self.grid = wavelet, min(GRID_LEVEL, self.depth)
        self.levels = [level or 0] if level or not wavelet else list(range(1, self.depth + 1))
        self.widths = [
            len(mean) * (2**axes - 1 if j else 1) * 2 ** (axes * max(0, self.grid - j))
            for j in self.levels
        ]
        # An epoch's timing matters, so its pattern does not repeat.
        tile = [min(IMAGE_TILE, n >> self.grid) if axes == 2 else n >> self.grid for n in sides]
        self.pattern = nn.Parameter(0.1 * torch.randn(1, sum(self.widths), *tile))
        self.place = nn.Parameter(0.3 * torch.randn(1, WIDTH, *tile))
        self.read = conv(len(mean) * 2 ** (axes * self.grid), WIDTH, 1)
        self.first, self.second = _block(axes), _block(axes)
        self.context = conv(WIDTH, WIDTH, 1) if axes == 1 else None
        self.write = conv(WIDTH, sum(self.widths) + len(self.levels), 1, bias=False)
        nn.init.zeros_(self.write.weight)

    def forward(self, x: Tensor, phase: Sequence[int] = (), steering: float = 1.0) -> Tensor:
        """Return the perturbation for ``x``.

        Only training sets the other arguments. ``phase`` shifts the pattern along each axis, in
        grid cells, and ``steering``, from 0 to 1, scales the network's contribution.
        """
        hidden = self._hidden(self._on_grid(self.standardise(x)), phase)
        return self._to_samples(self._coefficients(hidden, phase, steering), x.shape)

    def _hidden(self, grid: Tensor, phase: Sequence[int]) -> Tensor:
        hidden = self.read(grid) + _tiled(self.place, grid, phase)
        hidden = hidden + self.first(hidden)
        if self.context is not None:
            # Which way to push an epoch depends on all of it.
            hidden = hidden * (1 + self.context(F.silu(hidden).mean(2, keepdim=True)))
        return F.silu(hidden + self.second(hidden))

    def _coefficients(self, hidden: Tensor, phase: Sequence[int], steering: float) -> Tensor:
        """Return the details to add, for all levels, as the channels of one grid."""
        written = steering * self.write(hidden).float()
        own, gains = written.split([sum(self.widths), len(self.levels)], 1)
        patterns = _tiled(self.pattern, hidden, phase).split(self.widths, 1)
        pairs = zip(gains.split(1, 1), patterns, strict=True)
        return own + torch.cat([(1 + gain) * pattern for gain, pattern in pairs], 1)

    def _to_samples(self, coefficients: Tensor, shape: Sequence[int]) -> Tensor:
        parts = zip(self.levels, coefficients.split(self.widths, 1), strict=True)
        bands = {level: self._off_grid(part, level, shape[2:]) for level, part in parts}
        if self.wavelet is None:
            return bands[0]
        with full_precision():
            return wavelets.from_details(bands, shape, self.wavelet)

    def _on_grid(self, x: Tensor) -> Tensor:
        cells = [side >> self.grid for side in x.shape[2:]]
        bands = {0: x}
        if self.wavelet is not None:
            parts = wavelets.decompose(x, self.grid, self.wavelet)
            bands = dict(enumerate(parts.details, start=1))
            coarse = parts.approximation / 2 ** (self.grid * len(cells) / 2)
            bands[self.grid] = torch.cat([bands[self.grid], coarse], 1)
        factors = {level: 2 ** (self.grid - level) for level in bands}
        laid = [
            spatial.to_depth(spatial.fit_to(bands[level], [n * factor for n in cells]), factor)
            for level, factor in factors.items()
        ]
        grid = torch.cat(laid, 1)
        return grid.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else grid

    def _off_grid(self, band: Tensor, level: int, sides: Sequence[int]) -> Tensor:
        if level <= self.grid:
            band = spatial.from_depth(band, 2 ** (self.grid - level))
        else:
            every = 2 ** (level - self.grid)
            band = band[..., ::every, ::every] if len(sides) == 2 else band[..., ::every]
        return spatial.fit_to(band, [side >> level for side in sides])


def _tiled(tile: Tensor, grid: Tensor, phase: Sequence[int]) -> Tensor:
    shifted = tile.roll(phase, spatial.trailing(grid)) if phase else tile
    return spatial.repeat_to(shifted, grid.shape[2:])


def _block(axes: int) -> nn.Module:
    first, second = (
        spatial.CONV[axes](WIDTH, WIDTH, 3, padding=1, padding_mode="replicate") for _ in range(2)
    )
    return nn.Sequential(nn.GroupNorm(1, WIDTH), first, nn.SiLU(), second)
