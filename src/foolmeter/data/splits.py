"""Set inputs aside: whole subjects for the attacker, and a share of each class for testing."""

import numpy as np
import torch

from foolmeter.core.records import Rows
from foolmeter.core.samples import Samples

POOL_SHARE = 0.2
TEST_SHARE = 0.2
SUBJECT_DRAWS = 16


def shuffled(count: int, rng: torch.Generator) -> Rows:
    """Return the numbers from 0 to ``count - 1`` in a random order."""
    return torch.randperm(count, generator=rng).numpy()


def spread_over_classes(y: Rows | None, total: int, count: int, rng: torch.Generator) -> Rows:
    """Choose ``count`` of ``total`` positions at random, keeping the classes in proportion.

    Every class gets at least one position, unless there are more classes than that.
    """
    order = shuffled(total, rng)
    if y is not None:
        order = order[np.argsort(y[order], kind="stable")]
    chosen = order[((np.arange(count) + 0.5) * total / max(count, 1)).astype(np.int64)]
    return np.sort(chosen if y is None else _with_every_class(chosen, order, y))


def split_share(data: Samples, share: float, rng: torch.Generator) -> tuple[Samples, Samples]:
    """Return the rest, and a share of every class. A class of one input stays in the rest."""
    count, everything = min(int(np.ceil(share * len(data))), len(data) - 1), np.arange(len(data))
    rest = np.setdiff1d(everything, spread_over_classes(data.y, len(data), count, rng))
    if data.y is not None:
        rest = _with_every_class(rest, everything, data.y)
    return _divide(data, np.setdiff1d(everything, rest))


def _with_every_class(chosen: Rows, candidates: Rows, y: Rows) -> Rows:
    """Give each class that ``chosen`` lacks a place of the commonest class, if all can have one."""
    labels, firsts = np.unique(y[candidates], return_index=True)
    if len(chosen) < len(labels):
        return chosen
    chosen = chosen.copy()
    for position in candidates[firsts[~np.isin(labels, y[chosen])]]:
        chosen[np.argmax(y[chosen] == np.bincount(y[chosen]).argmax())] = position
    return chosen


def split_pool(data: Samples, share: float, rng: torch.Generator) -> tuple[Samples, Samples]:
    """Return the rest, and the attacker's pool: a share of the subjects where they are known.

    Of a few random choices of subjects, it takes the one nearest to that share of the inputs.
    A choice that would take a whole class away is passed over.
    """
    if data.subjects is None or share == 0:
        return split_share(data, share, rng)
    names = np.unique(data.subjects)
    count = max(1, round(share * len(names)))
    draws = [names[shuffled(len(names), rng)[:count]] for _ in range(SUBJECT_DRAWS)]
    y = np.zeros(len(data)) if data.y is None else data.y
    masks = [np.isin(data.subjects, draw) for draw in draws]
    masks = [mask for mask in masks if np.array_equal(np.unique(y[~mask]), np.unique(y))]
    if not masks:
        return split_share(data, share, rng)
    return _divide(data, np.flatnonzero(min(masks, key=lambda mask: abs(mask.mean() - share))))


def _divide(data: Samples, chosen: Rows) -> tuple[Samples, Samples]:
    return data.take(np.setdiff1d(np.arange(len(data)), chosen)), data.take(chosen)
