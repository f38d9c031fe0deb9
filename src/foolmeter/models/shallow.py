"""ShallowConvNet (Schirrmeister et al. 2017), with the sizes that ARL's EEGModels use at 128 Hz."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.models.layers import (
    FrontEnd,
    HalfDropout,
    Network,
    batch_affine,
    require_times,
    running_affine,
)

MAPS, TAPS = 40, 13
STRIDE, BLOCKS_PER_WINDOW = 7, 5
BLOCKS_PER_TILE = 4
TILE = STRIDE * BLOCKS_PER_TILE
POINTS = TILE + TAPS - 1


class ShallowCNN(Network):
    """Maps ``(n, n_channels, n_times)`` to logits, by log band power in overlapping windows.

    The filter bank runs as short Fourier transforms, written as matrix products. Its output is
    reduced straight away to sums and sums of squares over blocks of 7 samples. The batch norm, the
    squaring, and the pooling of 35 samples at a stride of 7 are all computed from those.
    """

    analysis: Tensor
    mixing: Tensor
    synthesis: Tensor

    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__()
        least = TAPS - 1 + STRIDE * BLOCKS_PER_WINDOW
        require_times("ShallowCNN", n_times, least)
        self.front = FrontEnd(n_channels, MAPS, TAPS, bias=False)
        self.norm = nn.BatchNorm1d(MAPS)
        self.dropout = HalfDropout()
        self.head = nn.Linear(MAPS * ((n_times - least) // STRIDE + 1), n_classes)
        for name, matrix in _fourier_matrices().items():
            self.register_buffer(name, matrix, persistent=False)
        self.initialise()

    def max_norms(self) -> Iterable[tuple[Tensor, float]]:
        front = self.front
        return (front.temporal.weight, 2.0), (front.spatial.weight, 2.0), (self.head.weight, 0.5)

    def forward(self, x: Tensor) -> Tensor:
        filters, bias = self.front.merged()
        outputs = x.shape[2] - TAPS + 1
        blocks = outputs // STRIDE
        sums, squares = self._block_sums(x, filters, blocks)
        if self.training:
            # The last few outputs fill no block, but the batch norm sees them.
            tail = x.unfold(2, TAPS, 1)[:, :, blocks * STRIDE :]
            tail = torch.einsum("mck,nctk->mnt", filters, tail)
            count = len(x) * outputs
            mean = (sums.sum((1, 2)) + tail.sum((1, 2))) / count
            variance = (squares.sum((1, 2)) + tail.square().sum((1, 2))) / count - mean.square()
            scale, shift = batch_affine(self.norm, mean + bias, variance.clamp_min(0), count)
        else:
            scale, shift = running_affine(self.norm)
        scale, shift = scale[:, None, None], (shift + scale * bias)[:, None, None]
        power = (scale.square() / STRIDE) * squares + (2 / STRIDE * scale * shift) * sums
        windows = range(BLOCKS_PER_WINDOW)
        pooled = sum(power[:, i : blocks - windows[-1] + i] for i in windows) / len(windows)
        features = (pooled + shift.square()).clamp(1e-7, 1e4).log().flatten(0, 1)
        return self.head(self.dropout(features).T)

    def _block_sums(self, x: Tensor, filters: Tensor, blocks: int) -> tuple[Tensor, Tensor]:
        """Return the filtered batch's sums and sums of squares, each ``(maps, blocks, n)``."""
        count, channels, times = x.shape
        tiles = math.ceil(blocks / BLOCKS_PER_TILE)
        rows = F.pad(x, (0, tiles * TILE + TAPS - 1 - times)).flatten(1).T.contiguous()
        cut = rows.view(channels, -1, count).unfold(1, POINTS, TILE).permute(0, 3, 1, 2)
        # Many small products stay in the cache, and take half the time of one large one.
        spectra = torch.bmm(self.analysis.expand(channels, -1, -1), cut.flatten(2))
        spectra = spectra.view(2 * channels, -1, tiles * count).transpose(0, 1)
        weights = torch.einsum("fabk,mck->famcb", self.mixing, filters)
        mixed = torch.bmm(weights.reshape(-1, 2 * MAPS, 2 * channels), spectra)
        mixed = mixed.view(-1, MAPS, tiles * count).transpose(0, 1)
        filtered = torch.bmm(self.synthesis.expand(MAPS, -1, -1), mixed)
        both = _BlockSums.apply(filtered.view(-1, STRIDE, tiles * count))
        ordered = (v.view(MAPS, BLOCKS_PER_TILE, tiles, count).transpose(1, 2) for v in both)
        sums, squares = (values.flatten(1, 2)[:, :blocks] for values in ordered)
        return sums, squares


class _BlockSums(torch.autograd.Function):
    """The sum and the sum of squares along axis 1, with a backward pass that reads ``x`` once."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        context.save_for_backward(x)
        squares = x[:, 0].square()
        for row in x.unbind(1)[1:]:
            squares.addcmul_(row, row)
        return x.sum(1), squares

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        of_sums, of_squares = (gradient[:, None] for gradient in gradients)
        return torch.addcmul(of_sums, of_squares, context.saved_tensors[0], value=2)


def _fourier_matrices() -> dict[str, Tensor]:
    """Return the real matrices with which one tile is filtered in the frequency domain.

    ``analysis`` is the Fourier transform, ``mixing`` the product with a filter's conjugate
    spectrum, and ``synthesis`` the inverse transform.
    """
    forward = (
        torch.view_as_real(torch.fft.rfft(torch.eye(POINTS, dtype=torch.float64))).flatten(1).T
    )
    real, imaginary = forward.view(-1, 2, POINTS)[..., :TAPS].unbind(1)
    mixing = torch.stack([real, imaginary, -imaginary, real], 1).unflatten(1, (2, 2))
    analysis = torch.cat([forward[::2], forward[1::2]])
    matrices = {"analysis": analysis, "mixing": mixing, "synthesis": forward.pinverse()[:TILE]}
    return {name: matrix.float().contiguous() for name, matrix in matrices.items()}
