"""The networks of ComDefend (Jia et al. 2019), which code an image in 12 bits a pixel."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from foolmeter.core import spatial

BITS, TILE = 12, 32
TRAINING_NOISE = 20.0
PUBLISHED = (16, 32, 64, 128, 256, 128, 64, 32)
SMALL, SMALL_GAIN = (16, 32, 32), 100.0
TILES_PER_PASS = 256


def _chain(*widths: int) -> nn.Sequential:
    """Return 3×3 convolutions through these numbers of channels, with an ELU between each two."""
    pairs = [
        (nn.Conv2d(given, made, 3, padding=1), nn.ELU(inplace=True))
        for given, made in pairwise(widths)
    ]
    return nn.Sequential(*[layer for pair in pairs for layer in pair][:-1])


def _dither() -> Tensor:
    """Return thresholds ``(BITS, TILE, TILE)`` in Bayer's order, spread like the noise."""
    pair = torch.tensor([[0, 2], [3, 1]])
    ranks = 4 * pair.repeat(2, 2) + pair.repeat_interleave(2, 0).repeat_interleave(2, 1)
    places = torch.stack(
        [ranks.roll((bit, bit // 4), (0, 1)) + (bit + 0.5) / BITS for bit in range(BITS)]
    )
    return TRAINING_NOISE * torch.special.ndtri(places / 16).repeat(1, TILE // 4, TILE // 4)


class ComDefendNetwork(nn.Module):
    """Compresses images ``(n, channels, height, width)`` to a binary code, and rebuilds them.

    The published size is trained with noise that pushes the code towards 0 or 1, and is rounded
    without noise in use. In a short training the code never outgrows that noise, so flat areas
    would come out in a few colours. The small size therefore always rounds, against a fixed dither.

    The gradient through the rounding is that of the noisy code's mean, which is known as BPDA.
    """

    dither: Tensor

    def __init__(self, channels: int, small: bool) -> None:
        super().__init__()
        widths, self.small = SMALL if small else PUBLISHED, small
        self.compress = _chain(channels, *widths, BITS)
        self.rebuild = _chain(BITS, *reversed(widths), channels)
        self.register_buffer("dither", _dither() * small, persistent=False)

    def code(self, tiles: Tensor) -> Tensor:
        """Map tiles on a scale of 0 to 1 to their code ``(n, BITS, height, width)``."""
        values = self.compress((tiles - 0.5).contiguous(memory_format=torch.channels_last))
        if self.small:
            values = SMALL_GAIN * values
        elif self.training:
            return (values - TRAINING_NOISE * torch.randn_like(values)).sigmoid()
        mean = (1.7 * values / TRAINING_NOISE).sigmoid()
        return (values > self.dither).to(values) + (mean - mean.detach())

    def decode(self, code: Tensor) -> Tensor:
        """Rebuild tiles ``(n, channels, height, width)``, from 0 to 1, from their code."""
        return self.rebuild(code - 0.5 * self.small).sigmoid()

    def forward(self, x: Tensor) -> Tensor:
        padded = spatial.extend_to_multiple(x, TILE)
        grid = padded.unflatten(3, (-1, TILE)).unflatten(2, (-1, TILE)).permute(0, 2, 4, 1, 3, 5)
        tiles = grid.flatten(0, 2)
        parts = [tiles] if torch.onnx.is_in_onnx_export() else tiles.split(TILES_PER_PASS)
        rebuilt = torch.cat([self.decode(self.code(part)) for part in parts])
        whole = rebuilt.reshape(grid.shape).permute(0, 3, 1, 4, 2, 5).reshape(padded.shape)
        return spatial.fit_to(whole, x.shape[2:])
