"""Differentiate a step of any class by central differences, if it sees few features."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from foolmeter.runtime.devices import from_float64, to_float64
from foolmeter.targets.twins.call import Call
from foolmeter.targets.twins.layers import Layers
from foolmeter.targets.twins.probing import VALUES_AT_ONCE, Function
from foolmeter.targets.twins.registry import NoTwinError, name_of, no_twin

MOST_FEATURES = 256
STEP = 1e-4  # as a share of each feature's spread
Pullback = Callable[[Function, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def piecewise_constant(step: Any) -> NoTwinError:
    """Return the error for a step, such as a forest, whose gradient is zero almost everywhere."""
    return NoTwinError(
        f"the output of the step {name_of(step)} is piecewise constant, so it has no useful "
        "gradient. Rely on the query-only attacks, which need none."
    )


def by_differences(call: Call) -> Layers | None:
    """Return a layer that calls the step itself, and differentiates it numerically."""
    x = call.example
    size = x.std(0) + 1e-3 * np.abs(x).mean(0)
    steps = STEP * np.where(size > 0, size, size.mean())
    rng, y = np.random.default_rng(0), call.real(x)
    if not np.allclose(call.real(x[:2]), y[:2], rtol=1e-4, atol=1e-4 * y.std()):
        raise NoTwinError(
            f"the step {name_of(call.step)} is random, or its output for one input depends on the "
            "others in the batch. Audit a version that treats each input alone, in one way."
        )
    nudge = steps * rng.choice([-1.0, 1.0], x.shape)
    if (call.real(x + nudge) == y).reshape(len(x), -1).all(1).mean() > 0.25:
        raise piecewise_constant(call.step)
    pullback = _one_feature_at_a_time
    if y.shape == x.shape and _is_elementwise(call.real, x, y, nudge, rng):
        pullback = _all_features_at_once
    elif (count := math.prod(x.shape[1:])) > MOST_FEATURES:
        raise no_twin(
            call.step,
            f"is not linear, and takes {count} features where foolmeter can differentiate at most "
            f"{MOST_FEATURES} numerically",
        )
    return [lambda x: _Numerical.apply(x, call.real, pullback, steps)]


def _is_elementwise(
    function: Function, x: np.ndarray, y: np.ndarray, nudge: np.ndarray, rng: np.random.Generator
) -> bool:
    still = rng.random(x.shape) < 0.5
    return np.array_equal(function(np.where(still, x, x + nudge))[still], y[still])


def _all_features_at_once(
    function: Function, x: np.ndarray, steps: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    return weights * (function(x + steps) - function(x - steps)) / (2 * steps)


def _one_feature_at_a_time(
    function: Function, x: np.ndarray, steps: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    shifts = np.diag(steps.ravel()).reshape(-1, *steps.shape)
    rows, parts = max(1, VALUES_AT_ONCE // shifts.size), []
    for at in range(0, len(x), rows):
        part = x[at : at + rows, None]
        above, below = (function((part + s).reshape(-1, *steps.shape)) for s in (shifts, -shifts))
        changes = (above - below).reshape(len(part), len(shifts), -1)
        parts.append(changes @ weights[at : at + rows].reshape(len(part), -1, 1))
    return np.concatenate(parts).reshape(x.shape) / (2 * steps)


class _Numerical(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, function: Function, pullback: Pullback, steps: np.ndarray
    ) -> Tensor:
        values = to_float64(x.detach()).cpu().numpy()
        context.pull = lambda weights: pullback(function, values, steps, weights)
        return from_float64(torch.from_numpy(function(values)), x)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        slopes = np.nan_to_num(context.pull(to_float64(gradients[0]).cpu().numpy()), False, 0, 0, 0)
        return from_float64(torch.from_numpy(slopes), gradients[0]), None, None, None
