"""Functions of covariance matrices, and the tangent-space features built on them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from foolmeter.runtime.devices import float64_device, from_float64, to_float64

RIDGE = 1e-2
NULL_SHARE = 1e-6


def matrix_power(matrices: Tensor, power: float) -> Tensor:
    """Raise symmetric matrices ``(..., k, k)`` to ``power``, leaving null directions at zero."""
    values, vectors = torch.linalg.eigh(to_float64(matrices))
    alive = values > NULL_SHARE * values[..., -1:]
    scaled = torch.where(alive, values.clamp_min(1e-300) ** power, 0)
    return from_float64((vectors * scaled[..., None, :]) @ vectors.mT, matrices)


def mean_covariance(rows: Tensor) -> Tensor:
    """Average the covariances of ``(n, ..., channels, samples)`` over the first axis.

    Each is first scaled to the median power, so that an artefact cannot dominate the mean.
    """
    covariances = to_float64(rows) @ to_float64(rows).mT
    power = covariances.diagonal(0, -2, -1).mean(-1)[..., None, None].clamp_min(1e-300)
    return from_float64((covariances / power).mean(0) * power.median(0).values, rows)


def _eigh(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Return eigenvalues and eigenvectors, by way of the CPU on MPS, where older torch has none."""
    values, vectors = torch.linalg.eigh(matrices.to(float64_device(matrices.device)))
    return values.to(matrices.device), vectors.to(matrices.device)


class _MatrixLog(torch.autograd.Function):
    """The logarithm of symmetric matrices, with a gradient that is finite at equal eigenvalues.

    Autograd through ``eigh`` would divide by the gaps between eigenvalues, which may be zero.
    """

    @staticmethod
    def forward(context: Any, matrices: Tensor) -> Tensor:
        values, vectors = _eigh(matrices)
        values = values.clamp_min(RIDGE)
        context.save_for_backward(values, vectors)
        return (vectors * values.log()[..., None, :]) @ vectors.mT

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        values, vectors = context.saved_tensors
        ratio = values[..., :, None] / values[..., None, :] - 1
        slopes = torch.where(ratio.abs() < 1e-4, 1, ratio.log1p() / ratio) / values[..., None, :]
        return vectors @ (slopes * (vectors.mT @ gradients[0] @ vectors)) @ vectors.mT


class TangentFeatures(nn.Module):
    """Maps epochs ``(n, channels, times)`` to each band's log-covariance, ``(n, bands, rank²)``.

    ``bands`` are ranges of Fourier bins. Each covariance is taken relative to the mean covariance
    of the epochs given to `calibrate`, over at most ``rank`` principal components.
    """

    whiteners: Tensor
    centre: Tensor

    def __init__(self, n_channels: int, bands: Sequence[tuple[int, int]], rank: int) -> None:
        super().__init__()
        self.bands, self.rank = bands, min(rank, n_channels)
        self.register_buffer("whiteners", torch.zeros(len(bands), self.rank, n_channels))
        self.register_buffer("centre", torch.zeros(len(bands), self.rank**2))

    def calibrate(self, x: Tensor) -> None:
        """Fit each band's whitening, and the features' mean, to unlabelled epochs."""
        for whitener, rows in zip(self.whiteners, self._band_rows(x), strict=True):
            covariance = mean_covariance(rows)
            axes = _eigh(covariance)[1][:, -self.rank :]
            whitener.copy_(axes.T @ matrix_power(covariance, -0.5))
        self.centre += self(x).mean(0)

    def forward(self, x: Tensor, wanted: Sequence[int] | None = None) -> Tensor:
        chosen = list(range(len(self.bands)) if wanted is None else wanted)
        rows = self._band_rows(x)
        whitened = [torch.bmm(self.whiteners[i].expand(len(x), -1, -1), rows[i]) for i in chosen]
        covariances = torch.stack([part @ part.mT for part in whitened], 1)
        ridge = RIDGE * torch.eye(self.rank, device=x.device)
        return _MatrixLog.apply(covariances + ridge).flatten(2) - self.centre[chosen]

    def _band_rows(self, x: Tensor) -> list[Tensor]:
        spectrum = torch.view_as_real(torch.fft.rfft(x, norm="forward"))
        return [spectrum[:, :, low:high].flatten(2) for low, high in self.bands]
