"""Have the model confirm each input's distance, and turn distances into figures."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from foolmeter.core.constraints import NORMS, Constraint
from foolmeter.core.records import FAILED, Rows
from foolmeter.core.spatial import per_input
from foolmeter.evaluation.judge import Judge

# A perturbation that flips a model's twin may fall just short on the model, and is then lengthened.
LENGTHENINGS = (1.0, 1.002, 1.01, 1.05, 1.25, 2.0, 4.0)
POINTS_ON_CURVE = 25


def confirmed(
    judge: Judge,
    x: Tensor,
    change: Tensor,
    constraint: Constraint,
    fools: Callable[[Tensor, Tensor], Tensor],
) -> tuple[Tensor, Tensor]:
    """Return the perturbations that the model itself is fooled by, and their norms.

    ``fools`` tells from some rows and the answers about them which are successes. Where nothing
    fools the model, the perturbation is zero and the norm is infinite.
    """
    norm, found = NORMS[constraint.norm], torch.zeros_like(x)
    sizes, rows = x.new_full((len(x),), torch.inf), change.flatten(1).any(1).nonzero()[:, 0]
    for factor in LENGTHENINGS:
        if not len(rows):
            break
        tried = factor * change[rows]
        sent = constraint.settle(x[rows], tried, per_input(2 * norm(tried), tried))
        fooled = fools(rows, judge.predict(sent, "judging"))
        found[rows[fooled]], sizes[rows[fooled]] = tried[fooled], norm(sent - x[rows])[fooled]
        rows = rows[~fooled]
    return found, sizes


def afters_at(factor: float, shares: np.ndarray, before: Rows, target: int | None) -> Rows:
    """Return predictions that change for just those inputs that fall within ``factor`` times eps.

    ``shares`` is each input's distance over its eps. Without a target, the class that an input
    falls to is not known, and is given as one that no label has.
    """
    fallen = (shares <= factor * (1 + 1e-5)) & (before != FAILED)
    return np.where(fallen, np.iinfo(np.int64).max if target is None else target, before)


def whole_range(shares: np.ndarray) -> list[float]:
    """Return multiples of eps that reach from the first inputs to fall to the last."""
    found = shares[np.isfinite(shares) & (shares > 0)]
    if not len(found):
        return []
    low, high = min(float(np.quantile(found, 0.02)) / 2, 1), max(float(found.max()), 1)
    return np.geomspace(low, high, POINTS_ON_CURVE).tolist()
