"""The network of the guided denoiser (Liao et al. 2018), which is a residual U-Net."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.core import spatial
from foolmeter.models.paper_generators import Standardised

# Each pair is a block's channels and its number of convolutions, from the finest to the coarsest.
PUBLISHED = (64, 2), (128, 3), (256, 3), (256, 3), (256, 3)
SMALL = (32, 2), (48, 2), (64, 2)


def _block(axes: int, given: int, width: int, units: int, stride: int = 1) -> nn.Sequential:
    """Return ``units`` convolutions with batch norm and ReLU, each with ``width`` channels."""
    layers: list[nn.Module] = []
    for unit in range(units):
        conv = spatial.CONV[axes](
            width if unit else given, width, 3, 1 if unit else stride, 1, bias=False
        )
        layers += [conv, spatial.BATCH_NORM[axes](width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class DUNET(Standardised):
    """Maps a batch of signals (``axes`` = 1) or images (2) to a denoised batch of that shape.

    The small size folds each 2×2 block of pixels into the channels, so that it works at half size.
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float], axes: int, small: bool) -> None:
        super().__init__(mean, std, axes)
        self.fold = 2 if small and axes == 2 else 1
        blocks, channels = SMALL if small else PUBLISHED, len(mean) * self.fold**axes
        widths = [channels, *(width for width, _ in blocks)]
        self.down = nn.ModuleList(
            _block(axes, given, width, units, 2 if number else 1)
            for number, (given, (width, units)) in enumerate(zip(widths, blocks, strict=False))
        )
        self.up = nn.ModuleList(
            _block(axes, width + below, width, units)
            for (width, units), below in zip(blocks[-2::-1], widths[:1:-1], strict=True)
        )
        self.last = spatial.CONV[axes](widths[1], channels, 1, bias=False)
        nn.init.zeros_(self.last.weight)

    def forward(self, x: Tensor) -> Tensor:
        sides = x.shape[2:]
        hidden = spatial.to_depth(
            spatial.extend_to_multiple(self.standardise(x), self.fold), self.fold
        )
        skips = []
        for block in self.down:
            skips.append(hidden := block(hidden))
        mode = "bilinear" if x.ndim == 4 else "linear"
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            hidden = block(torch.cat([F.interpolate(hidden, skip.shape[2:], mode=mode), skip], 1))
        change = spatial.fit_to(spatial.from_depth(self.last(hidden), self.fold), sides)
        return x + change * self.std
