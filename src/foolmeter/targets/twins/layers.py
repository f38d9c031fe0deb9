"""The pieces that twins are made of. Each works in the dtype and on the device of its input."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

Layer = Callable[[Tensor], Tensor]
Layers = list[Layer]
# Smaller log-probabilities are not compared, since a model may round them to zero.
LEAST_LOG_PROBABILITY = -9.0


@dataclass(frozen=True)
class Scoring:
    """The layers from a model's input to its logits.

    Attributes:
        labels: The model's own label for each column, if it states them.
        same_scores: Whether the logits stand for the model's own scores. If not, they are smoother
            ones that lead to the same decisions.
        float32_only: Whether the layers keep the model's own precision, whatever they are given.
    """

    layers: Layers
    labels: tuple[str, ...] = ()
    same_scores: bool = True
    float32_only: bool = False


class Constant:
    """Fitted values, kept in float64 and converted once for each dtype and device."""

    def __init__(self, values: Any) -> None:
        if isinstance(values, Tensor):
            values = values.detach().numpy()
        values = values.toarray() if hasattr(values, "toarray") else values
        self.values = torch.from_numpy(np.array(values, dtype=np.float64, order="C"))
        self._copies: dict[tuple[torch.dtype, torch.device], Tensor] = {}

    def like(self, x: Tensor) -> Tensor:
        if (key := (x.dtype, x.device)) not in self._copies:
            # The far tails of a filter would be subnormal in float32, which is very slow.
            negligible = self.values.abs() < torch.finfo(x.dtype).tiny ** 0.5 * self._largest()
            with torch.inference_mode(False):
                self._copies[key] = self.values.masked_fill(negligible, 0).to(x.dtype).to(x.device)
        return self._copies[key]

    def _largest(self) -> float:
        return float(self.values.nan_to_num(0, 0, 0).abs().max()) if self.values.numel() else 0.0


class Affine:
    """A layer that is linear but for an offset, so that it can be folded with its neighbours."""

    def __init__(self, linear: Layer, offset: Any = 0.0) -> None:
        self._linear = linear
        self._offset = Constant(offset) if np.any(offset) else None

    def __call__(self, x: Tensor) -> Tensor:
        y = self._linear(x)
        return y if self._offset is None else y + self._offset.like(y)


def reshaped(*shape: int) -> Affine:
    """Return a layer that gives each input this shape."""
    return Affine(lambda x: x.reshape(len(x), *shape))


def elementwise(gains: Any, offset: Any = 0.0) -> Affine:
    """Return the layer ``x * gains + offset``. The output takes the shape of ``gains``."""
    shape, factors = np.shape(gains), Constant(gains)
    if np.all(gains == 1):
        return Affine(reshaped(*shape), offset)
    return Affine(lambda x: x.reshape(len(x), *shape) * factors.like(x), offset)


def dense(weights: Any, offset: Any = 0.0, shape: tuple[int, ...] = (-1,)) -> Affine:
    """Return a layer that multiplies flattened inputs by ``weights`` ``(outputs, inputs)``."""
    matrix = Constant(weights)
    return Affine(lambda x: (x.flatten(1) @ matrix.like(x).T).reshape(len(x), *shape), offset)


def two_sided(left: Any = None, right: Any = None) -> Affine:
    """Return the layer ``left @ x @ right``, in the cheaper order. None stands for the identity."""
    before, after = (None if one is None else Constant(one) for one in (left, right))

    def from_left(x: Tensor) -> Tensor:
        # A broadcast product would transpose and copy the whole batch.
        return x if before is None else torch.bmm(before.like(x).expand(len(x), -1, -1), x)

    def from_right(x: Tensor) -> Tensor:
        return x if after is None else x @ after.like(x)

    if before is not None and after is not None:
        (rows, channels), (times, columns) = before.values.shape, after.values.shape
        if channels * columns * (times + rows) < rows * times * (channels + columns):
            return Affine(lambda x: from_left(from_right(x)))
    return Affine(lambda x: from_right(from_left(x)))


def run(layers: Iterable[Layer], x: Tensor) -> Tensor:
    """Pass a batch through each layer in turn."""
    for layer in layers:
        x = layer(x)
    return x


@torch.enable_grad()
def gradient(layers: Layers, x: Tensor) -> Tensor:
    """Return the gradient of a fixed mixture of the outputs, or zeros if none reaches ``x``."""
    x = x.detach().clone().requires_grad_()
    if not (y := run(layers, x)).requires_grad:
        return torch.zeros_like(x)
    weights = torch.arange(y.numel()).cos().reshape(y.shape).to(y)
    return torch.autograd.grad(y, x, weights, materialize_grads=True)[0]


def safe_log(x: Tensor) -> Tensor:
    """Return a logarithm that is finite at zero, as its gradient is."""
    return x.clamp_min(torch.finfo(x.dtype).tiny).log()


def safe_sqrt(x: Tensor) -> Tensor:
    """Return a square root whose gradient is finite at zero."""
    return x.clamp_min(torch.finfo(x.dtype).tiny).sqrt()


def as_columns(values: Tensor) -> Tensor:
    """Give the one decision value of a binary classifier a column for each class."""
    values = values.reshape(len(values), -1)
    return torch.cat([-values / 2, values / 2], 1) if values.shape[1] == 1 else values


def agree(mine: Any, real: Any, tolerance: float = 1e-3) -> bool:
    """Say whether two batches differ by little, next to how the rows of ``real`` differ.

    Rows of ``real`` that are not finite are left out.
    """
    if np.shape(mine) != np.shape(real):
        return False
    mine, real = (np.asarray(one, np.float64).reshape(len(one), -1) for one in (mine, real))
    if not (finite := np.isfinite(real).all(1)).any():
        return False
    mine, real = mine[finite], real[finite]
    allowed = tolerance * (np.linalg.norm(real - real.mean(0)) + 1e-2 * np.linalg.norm(real))
    return math.isfinite(error := np.linalg.norm(mine - real)) and bool(error <= allowed)


def same_scores(mine: Tensor, real: Tensor, tolerance: float = 1e-3) -> bool:
    """Say whether two batches of logits stand for the same probabilities."""
    first, second = (one.log_softmax(1).clamp_min(LEAST_LOG_PROBABILITY) for one in (mine, real))
    return agree(first, second, tolerance)
