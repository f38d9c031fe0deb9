"""Combine several families of EEG model, to serve as a substitute for any of them."""

import math
from contextlib import suppress

import torch
from torch import Tensor, nn

from foolmeter.core.errors import InputError
from foolmeter.models.covariance import TangentFeatures, matrix_power, mean_covariance
from foolmeter.models.deep import DeepCNN
from foolmeter.models.eegnet import EEGNet
from foolmeter.models.shallow import ShallowCNN

BANDS_HZ = (0.0, math.inf), (4.0, 13.0), (8.0, 30.0), (13.0, math.inf)
ASSUMED_SFREQ = 128.0
LARGEST_RANK = 32
MOST_COSINES = 257


class Whitened(nn.Module):
    """A network whose input is multiplied by the channels' covariance to the power ``-power``.

    A power of 0.5 whitens fully. Classifiers often rely on spatial directions of low variance,
    which a network learns slowly from raw epochs.
    """

    matrix: Tensor

    def __init__(self, network: nn.Module, n_channels: int, power: float) -> None:
        super().__init__()
        self.network, self.power = network, power
        self.register_buffer("matrix", torch.eye(n_channels))

    def calibrate(self, x: Tensor) -> None:
        """Fit the whitening to unlabelled epochs ``(n, channels, times)``."""
        matrix = matrix_power(mean_covariance(x), -self.power)
        self.matrix.copy_(matrix / (matrix @ x).std().clamp_min(1e-30))

    def forward(self, x: Tensor) -> Tensor:
        return self.network(torch.bmm(self.matrix.expand(len(x), -1, -1), x))


class SmoothLinear(nn.Module):
    """A linear model of low spatial rank, whose time courses are sums of mostly slow cosines."""

    basis: Tensor

    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__()
        terms, rank = torch.arange(min(n_times // 2 + 1, MOST_COSINES)), 2 + min(n_classes, 8)
        cosines = torch.cos(math.pi * (torch.arange(n_times)[:, None] + 0.5) * terms / n_times)
        damping = (2 / n_times) ** 0.5 / (1 + (8 * terms / len(terms)).square())
        self.register_buffer("basis", cosines * damping, persistent=False)
        self.spatial = nn.Parameter(0.3 * torch.randn(rank, n_channels) / n_channels**0.5)
        self.head = nn.Linear(rank * len(terms), n_classes)

    def forward(self, x: Tensor) -> Tensor:
        sources = torch.bmm(self.spatial.expand(len(x), -1, -1), x)
        return self.head((sources @ self.basis).flatten(1))


class BandHeads(nn.Module):
    """A logistic regression for each band: ``(n, bands, features)`` to ``(n, classes, bands)``."""

    def __init__(self, bands: int, features: int, n_classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(bands, features, n_classes))
        self.bias = nn.Parameter(torch.zeros(bands, 1, n_classes))

    def forward(self, features: Tensor, wanted: list[int] | slice = slice(None)) -> Tensor:
        logits = torch.baddbmm(self.bias[wanted], features.transpose(0, 1), self.weight[wanted])
        return logits.permute(1, 2, 0)


class Committee(nn.Module):
    """Maps scaled epochs ``(n, channels, times)`` to a weighted sum of its members' logits.

    The members are a linear model, EEGNet, DeepCNN, ShallowCNN, and a tangent-space model for each
    frequency band. ``trust`` holds their weights, and a member with a weight of zero is not run.
    ``waveform_share`` is the share of the first three, which read waveforms and not band power.
    """

    trust: Tensor
    waveform_share: Tensor

    def __init__(self, n_channels: int, n_times: int, n_classes: int, sfreq: float | None) -> None:
        super().__init__()
        size = n_channels, n_times, n_classes
        self.networks = nn.ModuleList([Whitened(SmoothLinear(*size), n_channels, 0.3)])
        for kind, power in ((EEGNet, 0.1), (DeepCNN, 0.1), (ShallowCNN, 0.35)):
            with suppress(InputError):  # The epochs may be too short for this network.
                self.networks.append(Whitened(kind(*size), n_channels, power))
        bands = _bands(n_times, sfreq or ASSUMED_SFREQ)
        self.tangent = TangentFeatures(n_channels, bands, LARGEST_RANK)
        self.heads = BandHeads(len(bands), self.tangent.rank**2, n_classes)
        members = len(self.networks) + len(bands)
        self.register_buffer("trust", torch.full((members,), 1 / members))
        self.register_buffer("waveform_share", torch.tensor(0.5))

    @property
    def waveform_members(self) -> int:
        return sum(not isinstance(member.network, ShallowCNN) for member in self.networks)

    def calibrate(self, x: Tensor) -> None:
        """Fit the whitening and the tangent space to unlabelled epochs ``(n, channels, times)``."""
        self.tangent.calibrate(x)
        for network in self.networks:
            assert isinstance(network, Whitened)
            network.calibrate(x)

    def forward(self, x: Tensor) -> Tensor:
        count = len(self.networks)
        trusted = self.trust.nonzero()[:, 0].tolist()
        logits = [self.networks[i](x)[..., None] for i in trusted if i < count]
        if bands := [i - count for i in trusted if i >= count]:
            logits.append(self.heads(self.tangent(x, bands), bands))
        return torch.cat(logits, 2) @ self.trust[trusted]


def _bands(n_times: int, sfreq: float) -> list[tuple[int, int]]:
    """Convert `BANDS_HZ` to distinct, non-empty ranges of Fourier bins, leaving out 0 Hz."""
    bins = n_times // 2 + 1
    edges = [[min(hertz * n_times / sfreq, bins) for hertz in band] for band in BANDS_HZ]
    ranges = [(max(1, math.ceil(low)), min(bins, int(high) + 1)) for low, high in edges]
    return list(dict.fromkeys((low, high) for low, high in ranges if low < high)) or [(0, 1)]
