"""The paper's settings for each paradigm, the sizes of a run, and how subjects are divided."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from foolmeter.core.samples import Samples
from foolmeter.core.streams import stream
from foolmeter.data.splits import POOL_SHARE, TEST_SHARE, shuffled, split_share
from foolmeter.papers.eeg.published import NETWORKS

JACOBIAN_STEP, BISECTIONS, ROUNDS = 0.5, 10, 2
VALIDATION_SHARE = 0.25
# A pass over a small set is only a step or two, so early stopping waits at least this many steps.
TARGET_WAIT, SUBSTITUTE_WAIT = 250, 50
MOST_DIVISIONS = 120
# Group B needs more epochs than S0, because the classes are balanced by discarding some.
GROUP_B_SURPLUS = 1.25
# Repeats are added until the main claim's 95% interval reaches no further than this either way.
WANTED_PRECISION = 0.015


@dataclass(frozen=True)
class Paradigm:
    """The paper's settings for one kind of EEG.

    ``attackers`` is the number of subjects in group B, and ``spread`` is the paper's q. ``repeats``
    is the number of runs of each division in the multi-division experiment.
    """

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
class Training:
    """Adam's learning ``rate``, and when to stop, in passes over the data.

    Training ends after ``patience`` passes without a gain, or after ``passes`` in all. The paper
    gives none of these, so the defaults are those of its lab's later code.
    """

    rate: float = 1e-3
    patience: int = 160
    passes: int = 1000


@dataclass(frozen=True)
class Size:
    """How much of the paper's work is done. The defaults are the paper's own.

    Attributes:
        repeats: The repeats of the one-division experiment.
        most_repeats: More are added, up to this many, while the main claim is imprecise.
        redivides: Whether each target of that experiment has a division of its own, which makes
            the targets independent of one another.
        divisions: The divisions of the multi-division experiment, or None for all of them.
        targets: How a target is trained.
        substitutes: How the substitutes of both published methods are trained.
        first: The size of S0 in the one-division experiment.
        curve_first: The size of S0 in Fig. 1.
        doublings: How many times Fig. 1 doubles that set.
        curve_repeats: The repeats for which Fig. 1 is measured.
        curve_networks: The architectures for which it is measured.
        substitute_repeats: The repeats that ``substitute`` attacks, or None for all of them.
        most_epochs: The most epochs that are used of a data set.
    """

    repeats: int = 5
    most_repeats: int = 0
    redivides: bool = False
    divisions: int | None = None
    targets: Training = Training()
    substitutes: Training = Training()
    first: int = 400
    curve_first: int = 200
    doublings: int = 5
    curve_repeats: int = 5
    curve_networks: tuple[str, ...] = tuple(NETWORKS)
    substitute_repeats: int | None = None
    most_epochs: int | None = None


SIZES = {
    "smoke": Size(
        repeats=1,
        divisions=1,
        targets=Training(patience=12, passes=12),
        substitutes=Training(patience=12, passes=12),
        first=24,
        curve_first=24,
        doublings=2,
        curve_repeats=1,
        most_epochs=200,
    ),
    "small": Size(
        most_repeats=8,
        redivides=True,
        divisions=0,
        # The rates of foolmeter's own training and audits, which end in far fewer passes.
        targets=Training(2e-3, patience=25),
        substitutes=Training(5e-3, patience=10),
        doublings=3,
        curve_repeats=1,
        curve_networks=("eegnet", "shallow"),
        substitute_repeats=1,
    ),
    "full": Size(),
}


@dataclass(frozen=True)
class DataSet:
    """A preprocessed data set, which lies at ``file`` in the reproduction's folder.

    Attributes:
        key: A key of its epochs and labels.
        by_time: Whether each subject's last epochs are the test set, in place of a random share.
        group_a: The subjects that the targets train on, if the user has fixed them.
        attackers: The number of subjects in group B, if it is not the paper's.
    """

    name: str
    paradigm: str
    file: str
    key: str
    subjects: tuple[str, ...]
    by_time: bool
    group_a: tuple[str, ...] = ()
    attackers: int | None = None

    @property
    def group_b_size(self) -> int:
        return min(self.attackers or PARADIGMS[self.paradigm].attackers, len(self.subjects) // 2)


def attackers_for(data: DataSet, epochs: int, size: Size) -> int:
    """Return the paper's number of subjects for group B, or as many more as S0 needs.

    It adds no subject that would give group B more than a third of them.
    """
    needed = math.ceil(GROUP_B_SURPLUS * size.first * len(data.subjects) / epochs)
    return max(PARADIGMS[data.paradigm].attackers, min(needed, len(data.subjects) // 3))


@dataclass(frozen=True)
class Trial:
    """One division of a data set into groups A and B, and one repeat of it."""

    data: DataSet
    division: int
    repeat: int
    group_b: tuple[str, ...]

    def parts(self, data: Samples, seed: int) -> tuple[Samples, Samples, Samples]:
        """Return group A's training epochs, its test epochs, and group B.

        Without subjects, group B is a random share of the epochs.
        """
        rng = stream(seed, "division", self.division)
        if self.group_b and data.subjects is not None:
            in_b = np.isin(data.subjects, self.group_b)
            a, b = data.take(np.flatnonzero(~in_b)), data.take(np.flatnonzero(in_b))
        else:
            a, b = split_share(data, POOL_SHARE, rng)
        if not self.data.by_time:
            return *split_share(a, TEST_SHARE, stream(seed, "test", self.division, self.repeat)), b
        late = np.zeros(len(a), bool)
        people = np.zeros(len(a)) if a.subjects is None else a.subjects
        for subject in np.unique(people):
            own = np.flatnonzero(people == subject)
            late[own[-math.ceil(TEST_SHARE * len(own)) :]] = True
        return a.take(np.flatnonzero(~late)), a.take(np.flatnonzero(late)), b


def trials(data: DataSet, size: Size, seed: int) -> Iterator[tuple[str, Trial, str]]:
    """Yield each target's experiment ("one" or "multi"), its trial and its architecture."""
    groups = _groups_b(data, seed)
    for number, (repeat, network) in enumerate(product(range(size.repeats), NETWORKS)):
        division = number if size.redivides else 0
        yield "one", Trial(data, division, repeat, groups[division % len(groups)]), network
    # A reduced size takes the divisions that follow the one-division experiment's.
    count = len(groups) if len(groups) > 1 else 1 + (size.divisions or size.repeats)
    divisions = [*range(1, count), 0][: size.divisions]
    repeats = PARADIGMS[data.paradigm].repeats if size.divisions is None else 1
    for division, repeat, network in product(divisions, range(repeats), NETWORKS):
        yield "multi", Trial(data, division, repeat, groups[division % len(groups)]), network


def _groups_b(data: DataSet, seed: int) -> list[tuple[str, ...]]:
    """Return the subjects of group B in each division, in random order."""
    if data.group_a:
        return [tuple(one for one in data.subjects if one not in data.group_a)]
    people, count, rng = data.subjects, data.group_b_size, stream(seed, "divisions")
    if math.comb(len(people), count) <= MOST_DIVISIONS:
        groups = list(combinations(people, count))
        return [groups[number] for number in shuffled(len(groups), rng)]
    drawn: dict[tuple[str, ...], None] = {}
    while len(drawn) < MOST_DIVISIONS:
        drawn[tuple(people[one] for one in sorted(shuffled(len(people), rng)[:count]))] = None
    return list(drawn)
