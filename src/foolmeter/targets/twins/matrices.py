"""Functions of symmetric matrices ``(..., k, k)``, with gradients that are always finite.

Autograd through ``eigh`` divides by the gaps between eigenvalues, which may be zero. These use the
Daleckii-Krein formula instead, which has a limit there and costs four matrix products.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from foolmeter.runtime.devices import float64_device
from foolmeter.targets.twins.layers import Affine, Constant

# From two eigenvalues, the slope of the chord between them, or the derivative where they are equal.
Slopes = Callable[[Tensor, Tensor], Tensor]


def _floored(values: Tensor) -> Tensor:
    """Raise the eigenvalues of a rank-deficient matrix to the size of their rounding errors."""
    limits = torch.finfo(values.dtype)
    return values.maximum((limits.eps * values.detach()[..., -1:]).clamp_min(limits.tiny**0.5))


def log_slopes(first: Tensor, second: Tensor) -> Tensor:
    least = first.minimum(second)
    ratio = ((first - second).abs() / least).clamp_min(torch.finfo(first.dtype).eps)
    return ratio.log1p() / (ratio * least)


def _root_slopes(first: Tensor, second: Tensor) -> Tensor:
    return 1 / (first.sqrt() + second.sqrt())


def _exp_slopes(first: Tensor, second: Tensor) -> Tensor:
    return 1 / log_slopes(first.exp(), second.exp())


class _OnEigenvalues(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, matrices: Tensor, function: Callable[[Tensor], Tensor], slopes: Slopes
    ) -> Tensor:
        values, vectors = torch.linalg.eigh(_solvable(matrices))
        values, vectors = values.to(matrices.device), vectors.to(matrices.device)
        values = values if function is torch.exp else _floored(values)
        context.save_for_backward(values, vectors)
        context.slopes = slopes
        return (vectors * function(values)[..., None, :]) @ vectors.mT

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        values, vectors = context.saved_tensors
        slopes = context.slopes(values[..., :, None], values[..., None, :])
        return vectors @ (slopes * (vectors.mT @ gradients[0] @ vectors)) @ vectors.mT, None, None


def _solvable(matrices: Tensor) -> Tensor:
    """Move matrices off MPS, where older torch has no ``eigh``."""
    return matrices.to(float64_device(matrices.device))


def logm(matrices: Tensor) -> Tensor:
    return _OnEigenvalues.apply(matrices, torch.log, log_slopes)


def sqrtm(matrices: Tensor) -> Tensor:
    return _OnEigenvalues.apply(matrices, torch.sqrt, _root_slopes)


def expm(matrices: Tensor) -> Tensor:
    return _OnEigenvalues.apply(matrices, torch.exp, _exp_slopes)


def eigenvalues(matrices: Tensor) -> Tensor:
    """Return the positive eigenvalues ``(..., k)``. Their gradient involves no gaps."""
    return _floored(torch.linalg.eigvalsh(_solvable(matrices)).to(matrices.device))


def inverse_root(matrices: Tensor) -> Tensor:
    """Return the inverse square root of fitted matrices. It is not for differentiating."""
    values, vectors = torch.linalg.eigh(matrices)
    return (vectors * _floored(values).rsqrt()[..., None, :]) @ vectors.mT


def trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(0, -2, -1).sum(-1)


def identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def invertible(matrices: Tensor) -> Tensor:
    """Add a ridge of the size of the rounding errors, so that a Cholesky factor exists."""
    limits = torch.finfo(matrices.dtype)
    ridge = (2 * limits.eps * trace(matrices.detach())).clamp_min(limits.tiny**0.25 * 1e-3)
    return matrices + ridge[..., None, None] * identity(matrices)


def upper(side: int) -> Affine:
    """Return the layer that lists a matrix's upper triangle, weighted so as to keep its norm."""
    rows, columns = torch.triu_indices(side, side)
    weights, index = Constant(1 + (math.sqrt(2) - 1) * (rows != columns).double()), rows * side
    return Affine(
        lambda x: x.flatten(1).index_select(1, (index + columns).to(x.device)) * weights.like(x)
    )


def from_upper(vectors: Tensor) -> Tensor:
    """Undo `upper`, for fitted vectors ``(n, k(k+1)/2)``."""
    side = math.isqrt(2 * vectors.shape[1])
    rows, columns = torch.triu_indices(side, side)
    matrices = vectors.new_zeros(len(vectors), side, side)
    entries = torch.where(rows == columns, vectors, vectors / math.sqrt(2))
    matrices[:, rows, columns] = matrices[:, columns, rows] = entries
    return matrices
