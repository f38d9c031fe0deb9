"""The paper's settings for each paradigm, our three sizes of it, and how subjects are divided."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from foolmeter.core.samples import Samples
from foolmeter.core.streams import stream
from foolmeter.data.splits import POOL_SHARE, TEST_SHARE, shuffled, split_share

JACOBIAN_STEP, BISECTIONS, ROUNDS = 0.5, 10, 2
VALIDATION_SHARE = 0.25
MOST_DIVISIONS = 120


@dataclass(frozen=True)
class Paradigm:
    """``spread`` is the paper's q. ``repeats`` is for each division of the multi-division part."""

    title: str
    attackers: int
    eps: float
    spread: float
    repeats: int = 1


PARADIGMS = {
    "p300": Paradigm("P300", attackers=1, eps=0.1, spread=1.0, repeats=5),
    "ern": Paradigm("ERN", attackers=2, eps=0.1, spread=0.8),
    "mi": Paradigm("MI", attackers=2, eps=0.05, spread=0.8),
    "other": Paradigm("other", attackers=2, eps=0.1, spread=0.8),
}


@dataclass(frozen=True)
class Size:
    """The defaults are the paper's. ``first`` is the size of S0, and ``curve_first`` that for
    Fig. 1, whose set then doubles ``doublings`` times. Early stopping counts in passes.
    """

    repeats: int = 5
    divisions: int | None = None
    passes: int = 1000
    patience: int = 160
    first: int = 400
    curve_first: int = 200
    curve_repeats: int = 5
    doublings: int = 5
    most_epochs: int | None = None


SIZES = {
    "smoke": Size(
        1, 1, 12, 12, first=24, curve_first=24, curve_repeats=1, doublings=2, most_epochs=200
    ),
    "small": Size(1, 2, patience=15, curve_repeats=1, doublings=3),
    "full": Size(),
}


@dataclass(frozen=True)
class DataSet:
    """``file`` is the preprocessed data, in the study's folder. ``key`` covers its labels too."""

    name: str
    paradigm: str
    file: str
    key: str
    subjects: tuple[str, ...]
    by_time: bool


@dataclass(frozen=True)
class Trial:
    """One division of a data set into groups A and B, and one repeat of it."""

    data: DataSet
    division: int
    repeat: int
    group_b: tuple[str, ...]

    def parts(self, data: Samples, seed: int) -> tuple[Samples, Samples, Samples]:
        """Group A's training and test epochs, and group B. Without subjects, B is a share."""
        rng = stream(seed, "division", self.division)
        if self.group_b and data.subjects is not None:
            in_b = np.isin(data.subjects, self.group_b)
            a, b = data.take(np.flatnonzero(~in_b)), data.take(np.flatnonzero(in_b))
        else:
            a, b = split_share(data, POOL_SHARE, rng)
        if not self.data.by_time:
            return *split_share(a, TEST_SHARE, stream(seed, "test", self.division, self.repeat)), b
        late, people = (
            np.zeros(len(a), bool),
            np.zeros(len(a)) if a.subjects is None else a.subjects,
        )
        for subject in np.unique(people):
            own = np.flatnonzero(people == subject)
            late[own[-math.ceil(TEST_SHARE * len(own)) :]] = True
        return a.take(np.flatnonzero(~late)), a.take(np.flatnonzero(late)), b


def trials(data: DataSet, size: Size, seed: int) -> dict[str, list[Trial]]:
    """Those of the ``one``-division and ``multi``-division experiments.

    The divisions are in random order. A reduced size takes those after the one-division's own.
    """
    paradigm, rng = PARADIGMS[data.paradigm], stream(seed, "divisions")
    groups: list[tuple[str, ...]] = [()] * (size.divisions or size.repeats)
    if (count := min(paradigm.attackers, len(data.subjects) // 2)) > 0:
        groups = list(combinations(data.subjects, count))
        groups = [groups[number] for number in shuffled(len(groups), rng)[:MOST_DIVISIONS]]
    else:
        groups.append(())
    numbers = [*range(1, len(groups)), 0][: size.divisions]
    repeats = paradigm.repeats if size.divisions is None else 1
    return {
        "one": [Trial(data, 0, repeat, groups[0]) for repeat in range(size.repeats)],
        "multi": [Trial(data, n, repeat, groups[n]) for n in numbers for repeat in range(repeats)],
    }
