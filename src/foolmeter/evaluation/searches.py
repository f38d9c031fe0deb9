"""The figures of a per-input attack, all from its one run."""

from collections.abc import Callable

import numpy as np

from foolmeter.core.records import FAILED, Rows
from foolmeter.evaluation.figures import Smallest

Column = Callable[[str], np.ndarray]
SMALLER_EPS = (0.125, 0.25, 0.5)


def afters_by_budget(column: Column, budget: int) -> dict[int, Rows]:
    """Return the predictions if the attack had been stopped at 2, 5, 10, 20... queries an input.

    A flip counts from the query at which the attack saw it, if the judge confirmed it. One that it
    never saw counts only at the full budget.
    """
    seen = np.where(column("fooled_at") > 0, column("fooled_at"), budget)
    steps = [digit * 10**power for power in range(len(str(budget))) for digit in (1, 2, 5)]
    return {n: _undone(column, seen > n) for n in steps if 1 < n < budget}


def afters_by_eps(column: Column) -> dict[float, Rows]:
    """Return the predictions at fractions of eps, for a search that minimised."""
    shares = column("smallest") / np.maximum(column("radius"), 1e-30)
    return {factor: _undone(column, shares > factor) for factor in SMALLER_EPS}


def _undone(column: Column, mask: np.ndarray) -> Rows:
    after = np.where(mask, column("before"), column("after"))
    return np.where(column("status") == "error", FAILED, after)


def smallest(column: Column) -> Smallest:
    """Summarise the least perturbations that fooled, apart from inputs that began on target."""
    sizes = column("smallest")[~np.isnan(column("smallest"))]
    found = sizes[np.isfinite(sizes)]
    median = float(np.median(sizes)) if len(sizes) else np.inf
    return Smallest(
        found=len(found),
        least=float(found.min()) if len(found) else None,
        median=median if np.isfinite(median) else None,
    )
