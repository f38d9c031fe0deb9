"""Recover a linear step, such as a filter, from what it does to a few chosen inputs."""

import math
from collections.abc import Callable, Iterator
from itertools import groupby

import numpy as np
import torch

from foolmeter.targets.twins.layers import (
    Affine,
    Layer,
    Layers,
    agree,
    dense,
    elementwise,
    run,
    two_sided,
)

Function = Callable[[np.ndarray], np.ndarray]
TOLERANCE = 1e-4  # a step that computes in float32 is no more linear than this
VALUES_AT_ONCE, MOST_WEIGHTS, MOST_INPUTS, FEW_OUTPUTS = 2**21, 2**24, 2**14, 32


def recover_affine(function: Function, example: np.ndarray, any_form: bool = True) -> Affine | None:
    """Return a layer that equals ``function``, or None if that is not linear but for an offset.

    ``example`` is a batch of its inputs. The forms that are tried are a gain for each value, a
    spatial filter with a temporal one, and, if ``any_form`` is set, a full matrix.
    """
    shape, size = example.shape[1:], float(np.sqrt(np.mean(example**2))) or 1.0
    offset = function(np.zeros((1, *shape)))[0]

    def linear(x: np.ndarray) -> np.ndarray:
        return (function(x * size) - offset) / size

    first, second = np.random.default_rng(0).standard_normal((2, *shape))
    trials = np.stack([first, second, first - 2 * second])
    outputs = linear(trials)
    if not np.isfinite(outputs).all() or not _close(outputs[0] - 2 * outputs[1], outputs[2]):
        return None
    for form in (_gains, _filters, _matrix)[: 2 + any_form]:
        layer = form(linear, shape, offset.shape)
        if layer is not None and _close(layer(torch.from_numpy(trials)).numpy(), outputs):
            return Affine(layer, offset)
    return None


def _close(mine: np.ndarray, real: np.ndarray) -> bool:
    return bool(np.linalg.norm(mine - real) <= TOLERANCE * np.linalg.norm(real))


def _gains(linear: Function, shape: tuple[int, ...], out: tuple[int, ...]) -> Layer | None:
    if math.prod(shape) != math.prod(out):
        return None
    return elementwise(linear(np.ones((1, *shape)))[0])


def _matrix(linear: Function, shape: tuple[int, ...], out: tuple[int, ...]) -> Layer | None:
    inputs = math.prod(shape)
    if inputs > MOST_INPUTS or inputs * math.prod(out) > MOST_WEIGHTS:
        return None
    rows = max(1, VALUES_AT_ONCE // inputs)
    impulses = (np.eye(min(rows, inputs - at), inputs, at) for at in range(0, inputs, rows))
    responses = np.concatenate([linear(part.reshape(-1, *shape)) for part in impulses])
    return dense(responses.reshape(inputs, -1).T, shape=out)


def _filters(linear: Function, shape: tuple[int, ...], out: tuple[int, ...]) -> Layer | None:
    """Recover ``spatial @ x @ temporal``, with its result laid out in any of several ways.

    The output is read as ``(outer, rows, inner)``, where the middle axis comes from the channels
    and the others from time. That covers filter banks, transposes and flattening.
    """
    if len(shape) != 2:
        return None
    rng = np.random.default_rng(1)
    patterns, courses = rng.standard_normal((2, shape[0])), rng.standard_normal((2, shape[1]))
    outputs = linear(patterns[[0, 1, 0], :, None] * courses[[0, 0, 1], None, :])
    for outer, rows in _layouts(math.prod(out), shape[0]):
        base, other_pattern, other_course = _unfolded(outputs, outer, rows)
        if _is_rank_one(np.vstack([base, other_pattern])) and _is_rank_one(
            np.hstack([base, other_course])
        ):
            break
    else:
        return None

    def respond(x: np.ndarray) -> np.ndarray:
        parts = np.array_split(x, min(len(x), 1 + x.size // VALUES_AT_ONCE))
        return np.concatenate([_unfolded(linear(part), outer, rows) for part in parts])

    inner = math.prod(out) // (outer * rows)
    course = base[np.linalg.norm(base, axis=1).argmax()]
    spatial = None
    if rows != shape[0] or not _is_rank_one(np.stack([base @ course, patterns[0]])):
        spatial = (respond(np.eye(shape[0])[:, :, None] * courses[0]) @ course).T
        spatial /= np.linalg.norm(spatial, 2)
    temporal = _temporal(respond, np.eye(rows) if spatial is None else spatial, shape[1])
    if outer * inner == shape[1] and _close(temporal[0, 0] * np.eye(shape[1]), temporal):
        product = two_sided(temporal[0, 0] * (np.eye(rows) if spatial is None else spatial))
    else:
        product = two_sided(spatial, temporal)
    return lambda x: product(x).unflatten(2, (outer, inner)).transpose(1, 2).reshape(len(x), *out)


def _temporal(respond: Function, spatial: np.ndarray, times: int) -> np.ndarray:
    """Find the response to an impulse at each time, with one impulse in each spatial component."""
    left, gains, right = np.linalg.svd(spatial, full_matrices=False)
    count = int((gains > 0.1 * gains[0]).sum())
    impulses = np.eye(-(-times // count) * count, times).reshape(-1, count, times)
    responses = left[:, :count].T @ respond((right[:count].T / gains[:count]) @ impulses)
    return responses.reshape(-1, responses.shape[2])[:times]


def _layouts(size: int, channels: int) -> Iterator[tuple[int, int]]:
    """List each ``outer`` and ``rows`` whose product divides ``size``, the likeliest first."""
    divisors = (np.flatnonzero(size % np.arange(1, size + 1) == 0) + 1).tolist()
    for outer in divisors:
        for rows in sorted(divisors, key=lambda rows: rows != channels):
            if size % (outer * rows) == 0:
                yield outer, rows


def _unfolded(y: np.ndarray, outer: int, rows: int) -> np.ndarray:
    return y.reshape(len(y), outer, rows, -1).swapaxes(1, 2).reshape(len(y), rows, -1)


def _is_rank_one(matrix: np.ndarray) -> bool:
    row, column = np.unravel_index(np.abs(matrix).argmax(), matrix.shape)
    pivot = matrix[row, column]
    return bool(pivot) and _close(np.outer(matrix[:, column], matrix[row] / pivot), matrix)


def folded(layers: Layers, example: np.ndarray) -> Layers:
    """Replace each run of affine layers by a single one, where that is cheaper."""
    result: Layers = []
    x = torch.from_numpy(example[:2].copy())
    for is_affine, group in groupby(layers, lambda layer: isinstance(layer, Affine)):
        several = list(group)
        result += _fold(several, x) if is_affine else several
        with torch.no_grad():
            x = run(several, x)
    return result


@torch.enable_grad()
def _fold(layers: Layers, x: torch.Tensor) -> Layers:
    if len(layers) < 2:
        return layers
    offset = run(layers, torch.zeros_like(x[:1]))[0]
    if (count := offset.numel()) <= FEW_OUTPUTS:
        zeros = x.new_zeros(count, *x.shape[1:]).requires_grad_()
        (weights,) = torch.autograd.grad(run(layers, zeros).reshape(count, count).trace(), zeros)
        return [dense(weights.flatten(1), offset.numpy(), tuple(offset.shape))]
    whole = recover_affine(lambda x: run(layers, torch.from_numpy(x)).numpy(), x.numpy(), False)
    if whole is not None and agree(whole(x), run(layers, x), 1e-6):
        return [whole]
    return [*_fold(layers[:-1], x), layers[-1]]
