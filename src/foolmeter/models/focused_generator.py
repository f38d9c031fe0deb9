"""The fast generator for photographs, which spends its perturbation where the object is."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.core import spatial
from foolmeter.models.fast_generator import WIDTH, FastGenerator
from foolmeter.runtime.devices import full_precision

SALIENCY_SIDE, SALIENCY_WIDTH = 12, 24
# Energy is evened out over this many grid cells a side, which is 56 pixels.
LOCAL_CELLS = 7


class Saliency(nn.Module):
    """Predicts where a classifier finds its evidence in standardised images of any size.

    It returns logits ``(n, 1, 12, 12)``, whose softmax is each region's share of the evidence.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        width = SALIENCY_WIDTH
        self.read = nn.Sequential(_layer(2 * channels, 16, stride=2), _layer(16, width, stride=2))
        self.place = nn.Parameter(torch.zeros(1, width, SALIENCY_SIDE, SALIENCY_SIDE))
        self.near, self.far = _layer(width, width, dilation=2), _layer(width, width, dilation=4)
        self.write = nn.Conv2d(width, 1, 1)
        nn.init.zeros_(self.write.weight)

    def forward(self, x: Tensor) -> Tensor:
        # Shrinking hides what is sharp and what is blurred, so that is measured first.
        x = spatial.resize(F.avg_pool2d(x, 2, ceil_mode=True), [12 * SALIENCY_SIDE] * 2)
        detail = (x - F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)).abs()
        seen = torch.cat([F.avg_pool2d(x, 3), (F.avg_pool2d(detail, 3) + 0.02).log() + 2.5], 1)
        hidden = self.read(seen) + self.place
        hidden = hidden + self.near(hidden)
        return self.write(hidden + self.far(hidden))


class FocusedGenerator(FastGenerator):
    """A `FastGenerator` for large images that learns separately what to add, and where.

    Its texture also holds the image's own details times learnt gains, with which it can erase
    edges, and has the same energy everywhere. With ``focused``, that energy is then shared out in
    proportion to the predicted saliency. That pays under an L2 bound, but not under L∞, which
    leaves nothing to share out.
    """

    def __init__(
        self,
        mean: Sequence[float],
        std: Sequence[float],
        sides: Sequence[int],
        wavelet: str | None,
        level: int | None,
        focused: bool,
    ) -> None:
        super().__init__(mean, std, sides, wavelet, level)
        self.erase = nn.Conv2d(WIDTH, sum(self.widths), 1)
        for weight in self.erase.parameters():
            nn.init.zeros_(weight)
        self.saliency, self.focused = Saliency(len(mean)), focused

    def forward(self, x: Tensor, phase: Sequence[int] = (), steering: float = 1.0) -> Tensor:
        """Return the perturbation for whole images ``x``."""
        texture = self._texture(x, phase, steering)
        if self.focused:
            shares = self.saliency(self.standardise(x)).float()
            gains = ((shares - shares.amax((2, 3), keepdim=True)) / 2).exp()
            texture = texture * spatial.resize(gains, texture.shape[2:])
        return self._to_samples(texture, x.shape)

    def unfocused(self, x: Tensor, phase: Sequence[int], steering: float) -> Tensor:
        """Return the texture at an even strength, which is how it is trained on crops."""
        return self._to_samples(self._texture(x, phase, steering), x.shape)

    def _texture(self, x: Tensor, phase: Sequence[int], steering: float) -> Tensor:
        grid = self._on_grid(self.standardise(x))
        hidden = self._hidden(grid, phase)
        gains = steering * self.erase(hidden).float()
        with full_precision():
            details = self._own_details(grid.float())
            details = 0.3 * details / (_local_rms(details) + 0.1)
        texture = self._coefficients(hidden, phase, steering) + gains * details
        return texture / _local_rms(texture)

    def _own_details(self, grid: Tensor) -> Tensor:
        """Return the channels of ``grid`` that the network writes, with zeros for coarser ones."""
        if self.wavelet is None:
            return grid
        channels, width = len(self.mean), sum(self.widths)
        finer = sum(3 * channels * 4 ** (self.grid - j) for j in range(1, self.levels[0]))
        details = grid[:, finer:-channels][:, :width]
        return F.pad(details, (0, 0, 0, 0, 0, width - details.shape[1]))


def _layer(before: int, after: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    conv = nn.Conv2d(before, after, 3, stride, dilation, dilation)
    return nn.Sequential(conv, nn.GroupNorm(1, after), nn.SiLU())


def _local_rms(grid: Tensor) -> Tensor:
    reach = LOCAL_CELLS // 2
    energy = F.pad(grid.square().mean(1, keepdim=True), [reach] * 4, "replicate")
    return (F.avg_pool2d(energy, LOCAL_CELLS, 1) + 1e-12).sqrt()
