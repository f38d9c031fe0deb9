"""Twins of pyriemann's steps. Its linear ones, such as ``Xdawn`` and ``Whitening``, are probed.

pyriemann's own functions are called on tensors wherever their gradient is safe. Those that rest on
an eigendecomposition are written with `matrices`, which also decomposes fitted matrices only once.
"""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from foolmeter.targets.twins.builder import build, build_transforms
from foolmeter.targets.twins.call import Call, twin_of
from foolmeter.targets.twins.covariances import estimator_of, shrunk
from foolmeter.targets.twins.layers import (
    Affine,
    Constant,
    Layer,
    Layers,
    dense,
    elementwise,
    run,
    safe_log,
    safe_sqrt,
    two_sided,
)
from foolmeter.targets.twins.matrices import (
    eigenvalues,
    expm,
    from_upper,
    inverse_root,
    invertible,
    log_slopes,
    logm,
    sqrtm,
    trace,
    upper,
)
from foolmeter.targets.twins.registry import NoTwinError, name_of


def _geometry(module: str) -> Any:
    return import_module(f"pyriemann.geometry.{module}")


def _fitted(values: Any) -> Tensor:
    return Constant(values).values


def _metric(step: Any, use: str) -> Any:
    return step.metric[use] if isinstance(step.metric, dict) else step.metric


def _congruence(matrix: Tensor) -> Affine:
    return two_sided(matrix, matrix.T)


@twin_of("pyriemann.Covariances")
def covariances(call: Call) -> Layers:
    return [estimator_of(call.step)]


@twin_of("pyriemann.ERPCovariances", "pyriemann.XdawnCovariances")
def erp_covariances(call: Call) -> Layers:
    step, prototypes = call.step, Constant(call.step.P_)
    filters = [two_sided(step.Xd_.filters_)] if getattr(step, "applyfilters", False) else []

    def with_prototypes(x: Tensor) -> Tensor:
        return torch.cat([prototypes.like(x).expand(len(x), -1, -1), x], 1)

    return [*filters, with_prototypes, estimator_of(step)]


@twin_of("pyriemann.BlockCovariances")
def block_covariances(call: Call) -> Layers:
    estimate, sizes = estimator_of(call.step), call.step.block_size

    def layer(x: Tensor) -> Tensor:
        result, at = x.new_zeros(len(x), x.shape[1], x.shape[1]), 0
        for block in x.split(sizes if isinstance(sizes, int) else [int(one) for one in sizes], 1):
            end = at + block.shape[1]
            result[:, at:end, at:end], at = estimate(block), end
        return result

    return [layer]


@twin_of("pyriemann.TimeDelayCovariances")
def time_delay_covariances(call: Call) -> Layers:
    delays = call.step.delays
    shifts = range(delays) if isinstance(delays, int) else [0, *delays]
    return [lambda x: torch.cat([x.roll(one, 2) for one in shifts], 1), estimator_of(call.step)]


@twin_of("pyriemann.CoSpectra")
def cospectra(call: Call) -> Layers:
    settings, spectrum = call.step.get_params(), _geometry("covariance").cross_spectrum
    return [lambda x: spectrum(x, **settings)[0].real]


@twin_of("pyriemann.Shrinkage")
def shrinkage(call: Call) -> Layers:
    return [Affine(lambda x: shrunk(x, call.step.shrinkage))]


@twin_of("pyriemann.BilinearFilter")
def bilinear_filter(call: Call) -> Layers:
    """Also the twin of ``CSP`` and ``SPoC``, which take covariances."""
    filtered = _congruence(_fitted(call.step.filters_))
    if not call.step.log:
        return [filtered]
    return [filtered, Affine(lambda x: x.diagonal(0, 1, 2)), safe_log]


@twin_of("pyriemann.TangentSpace")
def tangent_space(call: Call) -> Layers:
    step = call.step
    if step.tsupdate:
        raise NoTwinError(
            f"the step {name_of(step)} has tsupdate=True, so its answer for one input depends on "
            "the others in the batch. Audit it with tsupdate=False."
        )
    reference = _fitted(step.reference_)
    return [*_log_map(_metric(step, "map"), reference), upper(len(reference))]


def _log_map(metric: Any, reference: Tensor) -> Layers:
    if metric == "riemann":
        return [_congruence(inverse_root(reference)), logm]
    if metric == "euclid":
        return [Affine(lambda x: x, -reference.numpy())]
    if metric == "logeuclid":
        shifted = Affine(lambda x: x, -logm(reference).numpy())
        return [logm, shifted, *_log_derivative(reference, -1)]
    if metric == "wasserstein":
        root = sqrtm(reference)
        back = two_sided(inverse_root(reference), root)
        return [_congruence(root), sqrtm, back, Affine(lambda x: x + x.mT, -2 * reference.numpy())]
    log_map, centre = _geometry("tangentspace").log_map, Constant(reference)
    return [lambda x: log_map(invertible(x), centre.like(x), metric=metric)]


def _log_derivative(reference: Tensor, power: int) -> Layers:
    """The derivative of the matrix logarithm at ``reference``, or with ``power`` -1 its inverse."""
    values, vectors = torch.linalg.eigh(reference)
    gains = log_slopes(values[:, None], values[None]) ** power
    return [_congruence(vectors.T), elementwise(gains.numpy()), _congruence(vectors)]


def _exp_map(metric: Any, reference: Tensor) -> Layers:
    if metric == "riemann":
        return [expm, _congruence(sqrtm(reference))]
    if metric == "logeuclid":
        return [*_log_derivative(reference, 1), Affine(lambda x: x, logm(reference).numpy()), expm]
    exp_map, centre = _geometry("tangentspace").exp_map, Constant(reference)
    return [lambda x: exp_map(x, centre.like(x), metric=metric)]


def _discriminant_axes(fgda: Any) -> Tensor:
    """Return orthonormal rows that span the part of the tangent space that FGDA keeps."""
    axes = torch.linalg.svd(_fitted(fgda._lda.coef_), full_matrices=False)[2]
    return axes[: round(float(fgda._W.trace()))]


@twin_of("pyriemann.FGDA")
def geodesic_filter(call: Call) -> Layers:
    space, axes = call.step._ts, _discriminant_axes(call.step)
    matrices = from_upper(axes)
    back = dense(matrices.flatten(1).T, shape=tuple(matrices.shape[1:]))
    exp_map = _exp_map(_metric(space, "map"), _fitted(space.reference_))
    return [*build(call.of(space)), dense(axes), back, *exp_map]


def _nearest_mean(means: Tensor) -> Affine:
    """Return minus the squared distances to ``means`` ``(classes, ...)``, less a common term."""
    means = means.flatten(1)
    offsets = means - (centre := means.mean(0))
    return dense(2 * offsets, -(offsets * (offsets + 2 * centre)).sum(1).numpy())


@twin_of("pyriemann.FgMDM", methods=("predict_proba",))
def fgmdm_on_a_geodesic(call: Call) -> Layers | None:
    """With two classes everything is filtered onto one geodesic, along which distance is flat."""
    step = call.step
    if len(step.classes_) != 2 or step.metric != "riemann":
        return None
    to_line = build(call.of(step._fgda._ts, "transform"))
    to_line.append(dense(_discriminant_axes(step._fgda)))
    return [*to_line, _nearest_mean(run(to_line, _fitted(step._mdm.covmeans_)))]


@twin_of("pyriemann.FgMDM", methods=("transform", "predict_proba"))
def fgmdm(call: Call) -> Layers:
    layers, filtered = build_transforms([call.step._fgda], call.example)
    return layers + build(Call(call.step._mdm, call.method, filtered))


@twin_of("pyriemann.MDM", methods=("transform", "predict_proba"))
def mdm(call: Call) -> Layers:
    metric, means = _metric(call.step, "distance"), _fitted(call.step.covmeans_)
    if call.method == "transform":
        return [_squared_distances(metric, means), safe_sqrt]
    if metric in ("euclid", "logeuclid"):
        mapped: Layers = [logm] if metric == "logeuclid" else []
        return [*mapped, _nearest_mean(run(mapped, means))]
    return [_squared_distances(metric, means), torch.neg]


def _squared_distances(metric: Any, means: Tensor) -> Layer:
    """Return a layer from matrices to their squared distances from each mean, ``(n, means)``."""
    centres = Constant(means)
    if metric == "logeuclid":
        logs = Constant(logm(means))
        return lambda x: (logm(x)[:, None] - logs.like(x)).square().sum((2, 3))
    if metric not in ("riemann", "thompson", "wasserstein"):
        distance = _geometry("distance").distance
        return lambda x: torch.cat(
            [distance(invertible(x), mean, metric, squared=True) for mean in centres.like(x)], 1
        )
    sides = [
        _congruence(one) for one in (sqrtm if metric == "wasserstein" else inverse_root)(means)
    ]

    def layer(x: Tensor) -> Tensor:
        values = eigenvalues(torch.stack([side(x) for side in sides], 1))
        if metric == "wasserstein":
            return trace(x)[:, None] + trace(centres.like(x)) - 2 * values.sqrt().sum(2)
        squares = values.log().square()
        return squares.amax(2) if metric == "thompson" else squares.sum(2)

    return layer


def kernel_features(svc: Any) -> Layers:
    """Return the map under which the kernel of pyriemann's ``SVC`` is a dot product."""
    reference = _fitted(svc.Cref_)
    if svc.metric == "logeuclid":
        return [logm, Affine(lambda x: x, -logm(reference).numpy())]
    return _log_map(svc.metric, reference)
