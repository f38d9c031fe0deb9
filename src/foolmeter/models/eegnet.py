"""EEGNet-8,2 (Lawhern et al. 2018), with its linear front end reordered for speed."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.models.filtering import fft_length, filter_rows
from foolmeter.models.layers import (
    HalfDropout,
    Network,
    batch_affine,
    pool_mean,
    require_times,
    running_affine,
)

FILTERS, DEPTH, TAPS = 8, 2, 64
MAPS = FILTERS * DEPTH
LEFT, RIGHT = TAPS // 2 - 1, TAPS // 2


class EEGNet(Network):
    """Maps epochs ``(n, n_channels, n_times)`` to logits ``(n, n_classes)``.

    The temporal and spatial filters commute, so the spatial ones are applied first, and only 16
    rows are filtered in time, by FFT. The batch norm between them needs the mean and variance of
    the temporally filtered batch, which is never formed. They are computed exactly from the batch's
    power spectrum and its edges.
    """

    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__()
        require_times("EEGNet", n_times, 32)
        self.temporal = nn.Conv1d(1, FILTERS, TAPS, bias=False)
        self.temporal_norm = _norm(FILTERS)
        self.spatial = nn.Conv1d(FILTERS, MAPS, n_channels, groups=FILTERS, bias=False)
        self.spatial_norm = _norm(MAPS)
        self.depthwise = nn.Conv1d(MAPS, MAPS, 16, groups=MAPS, bias=False)
        self.pointwise = nn.Conv1d(MAPS, MAPS, 1, bias=False)
        self.separable_norm = _norm(MAPS)
        self.dropout = HalfDropout()
        self.head = nn.Linear(MAPS * (n_times // 32), n_classes)
        self.initialise()

    def max_norms(self) -> Iterable[tuple[Tensor, float]]:
        return (self.spatial.weight, 1.0), (self.head.weight, 0.25)

    def forward(self, x: Tensor) -> Tensor:
        taps, spatial = self.temporal.weight[:, 0], self.spatial.weight[:, 0]
        if self.training:
            scale, shift = batch_affine(self.temporal_norm, *_filtered_moments(x, taps), x.numel())
        else:
            scale, shift = running_affine(self.temporal_norm)
        scaled = _for_each_map(taps * scale[:, None])
        offset = _for_each_map(shift) * spatial.sum(1)
        maps = filter_rows(torch.bmm(spatial.expand(x.shape[0], -1, -1), x), scaled)
        maps = self.dropout(pool_mean(F.elu(self.spatial_norm(maps + offset[:, None])), 4))
        maps = filter_rows(maps, self.depthwise.weight[:, 0])
        maps = torch.bmm(self.pointwise.weight[..., 0].expand(x.shape[0], -1, -1), maps)
        maps = self.dropout(pool_mean(F.elu(self.separable_norm(maps)), 8))
        return self.head(maps.flatten(1))


def _for_each_map(rows: Tensor) -> Tensor:
    """Repeat each filter's row ``DEPTH`` times. Some ONNX exporters break ``repeat_interleave``."""
    return rows[:, None].expand(-1, DEPTH, *rows.shape[1:]).flatten(0, 1)


def _norm(maps: int) -> nn.BatchNorm1d:
    return nn.BatchNorm1d(maps, eps=1e-3, momentum=0.01)


def _filtered_moments(x: Tensor, taps: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and variance ``(filters,)`` that ``x`` would have after each filter."""
    rows = x.flatten(0, 1)
    length = fft_length(rows.shape[1] + TAPS - 1)
    spectra = (torch.view_as_real(torch.fft.rfft(part, length)) for part in rows.split(512))
    power = torch.stack([spectrum.square().sum(0) for spectrum in spectra]).sum((0, 2))
    gain = torch.view_as_real(torch.fft.rfft(taps, length)).square().sum(-1)
    energy = torch.fft.irfft(power * gain, length)[:, 0]
    # That is the energy of the full convolution. Take off the two ends that padding drops.
    first = F.pad(taps, (0, RIGHT)).unfold(1, RIGHT, 1)[:, LEFT + 1 : TAPS]
    last = F.pad(taps, (LEFT, 0)).unfold(1, LEFT, 1)[:, 1 : LEFT + 1]
    for weights, edge in ((first, rows[:, :RIGHT]), (last, rows[:, -LEFT:])):
        energy = energy - ((weights @ (edge.T @ edge)) * weights).sum((1, 2))
    seen = F.pad(rows.sum(0), (LEFT, RIGHT)).unfold(0, rows.shape[1], 1).sum(1)
    mean = taps @ seen / rows.numel()
    return mean, (energy / rows.numel() - mean.square()).clamp_min(0)
