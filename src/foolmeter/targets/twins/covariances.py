"""pyriemann's covariance estimators, from epochs ``(n, channels, times)`` to matrices."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import torch
from scipy.stats import chi2
from torch import Tensor

from foolmeter.targets.twins.layers import Layer, safe_sqrt
from foolmeter.targets.twins.matrices import identity, invertible, trace
from foolmeter.targets.twins.registry import NoTwinError, name_of


class _Scatter(torch.autograd.Function):
    """The mean of the outer products over time, and if asked each time's squared norm.

    One product with the centred epochs gives the whole gradient, where autograd would take two,
    and several more passes over the epochs.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, centre: bool, norms: bool) -> tuple[Tensor, Tensor]:
        x = x - x.mean(2, keepdim=True) if centre else x
        context.save_for_backward(x)
        context.centre, context.norms = centre, norms
        return (x @ x.mT).div_(x.shape[2]), x.square().sum(1) if norms else x.new_empty(0)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (x,), (by_matrix, by_norm) = context.saved_tensors, gradients
        slopes = ((by_matrix + by_matrix.mT) / x.shape[2]) @ x
        if context.norms:
            slopes.addcmul_(x, by_norm[:, None], value=2)
            if context.centre:
                slopes -= slopes.mean(2, keepdim=True)
        return slopes, None, None


def sample(x: Tensor, assume_centered: bool = False) -> Tensor:
    return _Scatter.apply(x, not assume_centered, False)[0]


def unbiased(x: Tensor, bias: bool = False, ddof: int | None = None) -> Tensor:
    lost = int(not bias) if ddof is None else ddof
    return sample(x) * (x.shape[2] / (x.shape[2] - lost))


def correlation(x: Tensor) -> Tensor:
    covariances = sample(x)
    deviations = safe_sqrt(covariances.diagonal(0, 1, 2))
    return covariances / deviations[:, :, None] / deviations[:, None, :]


def _mean_variance(covariances: Tensor) -> Tensor:
    """Return the mean of each diagonal, ``(n,)``, by which formulas are made free of units."""
    least = torch.finfo(covariances.dtype).tiny ** 0.5
    return (trace(covariances) / covariances.shape[1]).clamp_min(least)


def shrunk(covariances: Tensor, share: Tensor | float) -> Tensor:
    """Move each matrix by ``share`` towards the multiple of the identity with the same trace."""
    share = torch.as_tensor(share, dtype=covariances.dtype, device=covariances.device).view(-1, 1)
    result = covariances * (1 - share[..., None])
    result.diagonal(0, 1, 2).add_(share * (trace(covariances) / covariances.shape[1])[:, None])
    return result


def _relative_squares(covariances: Tensor) -> Tensor:
    """Return each matrix's squared norm over its squared mean variance, ``(n,)``."""
    return (covariances / _mean_variance(covariances)[:, None, None]).square().sum((1, 2))


def oracle_shrinkage(x: Tensor, assume_centered: bool = False) -> Tensor:
    """Chen et al. (2010), in scikit-learn's form."""
    covariances, (channels, times) = sample(x, assume_centered), x.shape[1:]
    mean_square = _relative_squares(covariances) / channels**2
    spread = ((times + 1) * (mean_square - 1 / channels)).clamp_min(1)
    return shrunk(covariances, ((mean_square + 1) / spread).clamp_max(1))


def ledoit_wolf(x: Tensor, assume_centered: bool = False, block_size: int = 0) -> Tensor:
    """Ledoit and Wolf (2004). ``block_size`` does not change scikit-learn's result."""
    covariances, norms = _Scatter.apply(x, not assume_centered, True)
    squares, (channels, times) = _relative_squares(covariances), x.shape[1:]
    error = ((norms / _mean_variance(covariances)[:, None]).square().mean(1) - squares) / times
    return shrunk(covariances, (error / (squares - channels).clamp_min(1e-6)).clamp(0, 1))


def _m_estimate(
    kind: str,
    x: Tensor,
    tol: float = 0.01,
    n_iter_max: int = 50,
    assume_centered: bool = False,
    q: float = 0.9,
    nu: float = 5,
    norm: str = "trace",
) -> Tensor:
    """Huber's, Student's or Tyler's estimator. Each epoch stops when pyriemann's would."""
    x, channels = x if assume_centered else x - x.mean(2, keepdim=True), x.shape[1]
    cut = chi2.ppf(q, channels) / 2
    bias = chi2.cdf(2 * cut, channels + 1) + cut * (1 - q) / channels
    weigh: Callable[[Tensor], Tensor] = {
        "hub": lambda distances: (cut / distances).clamp_max(1) / bias,
        "stu": lambda distances: (2 * channels + nu) / (nu + 2 * distances),
        "tyl": lambda distances: channels / distances,
    }[kind]
    size = _mean_variance(sample(x.detach(), True))[:, None, None]
    x = x / size.sqrt()
    estimate, done = sample(x, True), torch.zeros_like(size, dtype=torch.bool)
    for _ in range(n_iter_max):
        factor = torch.linalg.cholesky(invertible(estimate))
        distances = torch.linalg.solve_triangular(factor, x, upper=False).square().sum(1, True)
        update = sample(x * weigh(distances.clamp_min(1e-6)).sqrt(), True)
        change = (update - estimate).norm(dim=(1, 2)) / estimate.norm(dim=(1, 2))
        estimate, done = estimate.where(done, update), done | ~(change > tol)[:, None, None]
        if done.all():
            break
    if kind != "tyl":
        return estimate * size
    if norm == "trace":
        return estimate / _mean_variance(estimate)[:, None, None]
    return estimate / (invertible(estimate).logdet() / channels).exp()[:, None, None]


def _schaefer(x: Tensor) -> Tensor:
    """Schaefer and Strimmer (2005), by pyriemann's own code. Its sixth powers need unit scale."""
    size = _mean_variance(sample(x.detach()))[:, None, None]
    x = x / size.sqrt()
    # pyriemann divides by each channel's variance, so a flat channel is given a trace of signal.
    flat = x.detach().std(2, keepdim=True) < 1e-6
    x = x + flat * 1e-4 * identity(x)[torch.arange(x.shape[1]) % x.shape[2]]
    return import_module("pyriemann.geometry.covariance").covariance_sch(x) * size


ESTIMATORS: dict[str, Callable[..., Tensor]] = {
    "scm": sample,
    "cov": unbiased,
    "corr": correlation,
    "oas": oracle_shrinkage,
    "lwf": ledoit_wolf,
    "sch": _schaefer,
    **{kind: partial(_m_estimate, kind) for kind in ("hub", "stu", "tyl")},
}


def estimator_of(step: Any) -> Layer:
    """Return the estimator that a pyriemann step names, with the step's keywords."""
    if step.estimator not in ESTIMATORS:
        given = getattr(step.estimator, "__name__", step.estimator)
        raise NoTwinError(
            f"the step {name_of(step)} uses the estimator {given!r}, which has no twin. Use one of "
            f"{', '.join(ESTIMATORS)}, or give the step a twin with foolmeter.register_twin."
        )
    return partial(ESTIMATORS[step.estimator], **getattr(step, "kwds", {}))
