"""Compute the optimal weight λ* of P-RGF's prior, by the closed forms of Cheng et al. (2019)."""

import torch
from torch import Tensor

from foolmeter.runtime.devices import from_float64, to_float64


def full_space_weight(cosine: Tensor, size: int, probes: int) -> Tensor:
    """Return λ* ``(n,)``, from 0 to 1, for ``probes`` directions uniform in ``size`` dimensions.

    ``cosine`` ``(n,)`` is the estimated cosine between each input's prior and its true gradient.
    """
    share, spread = to_float64(cosine).square(), size + 2 * probes - 2
    between = (1 - share) * (share * spread - 1)
    between /= 2 * share * size * probes - share.square() * size * spread - 1
    weight = _piecewise(share, 1 / spread, (2 * probes - 1) / spread, between)
    return from_float64(weight, cosine)


def subspace_weight(cosine: Tensor, size: int, probes: int, energy: float) -> Tensor:
    """Return λ* ``(n,)``, from 0 to 1, for ``probes`` directions in a subspace.

    The subspace has ``size`` dimensions, and holds the share ``energy`` of the gradient's squared
    norm. ``cosine`` is as in `full_space_weight`.
    """
    share, spread = to_float64(cosine).square(), size + 2 * probes - 2
    between = energy * (energy - share * spread)
    between /= (
        energy**2 + (share * size).square() - 2 * energy * share * (probes + size * probes - 1)
    )
    weight = _piecewise(share, energy / spread, energy * (2 * probes - 1) / size, between)
    return from_float64(weight, cosine)


def _piecewise(share: Tensor, low: float, high: float, between: Tensor) -> Tensor:
    return torch.where(share <= low, 0, torch.where(share >= high, 1, between)).clamp(0, 1)
