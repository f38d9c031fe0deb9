"""Train a substitute in rounds of queries, as in Algorithm 3 of Jiang, Zhang and Wu (2019)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch
from torch import Tensor, nn

from foolmeter.attacks.resources import AttackerResources, Snapshot
from foolmeter.attacks.substitute.labelled import Labelled, Labeller
from foolmeter.core import progress
from foolmeter.core.oracle import Oracle
from foolmeter.core.spatial import Network
from foolmeter.core.streams import seeded, stream
from foolmeter.core.threads import one_thread

FEWEST_QUERIES = 8
SMALLEST_SNAPSHOT = 50
MOST_ROUNDS = 5
# A trainer is given the labelled set, and the number of its last examples that are new.
Trainer = Callable[[Labelled, int], object]


class SubstituteKind(Protocol):
    """A kind of substitute, with the way in which it is built and trained."""

    def build(self, resources: AttackerResources) -> nn.Module:
        """Return an untrained substitute, into which a snapshot's weights can be loaded."""

    def encode(self, resources: AttackerResources, x: Tensor) -> Tensor:
        """Convert a batch of inputs to the form in which they are stored for training."""

    def start(
        self, first: Labelled, resources: AttackerResources, rng: torch.Generator
    ) -> tuple[nn.Module, Trainer]:
        """Return a new substitute that is scaled to the first inputs, and its `Trainer`."""


class QueryStrategy(Protocol):
    """A way to choose the next queries from the substitute and the labelled inputs alone."""

    def first_size(self, budget: int) -> int:
        """Return how many real inputs to label first, which is at most half of the budget."""

    def keep(self, first: Labelled) -> Labelled:
        """Return those of the first labelled inputs that are to be trained on."""

    def round_size(self, known: Labelled, spent: int) -> int:
        """Return the most queries to make before the substitute is trained again."""

    def queries(
        self,
        model: nn.Module,
        known: Labelled,
        count: int,
        resources: AttackerResources,
        rng: torch.Generator,
    ) -> Tensor:
        """Return ``count`` new inputs to ask about, given the substitute ``model``."""


def milestones(first: int, budget: int) -> list[int]:
    """Return the query counts at which a snapshot is kept: the budget, its half, and so on.

    Rounds end at these counts, so that one run gives the whole curve of success against queries.
    """
    halves = (budget >> power for power in range(1, budget.bit_length()))
    return sorted({budget, *(n for n in halves if n >= max(1.25 * first, SMALLEST_SNAPSHOT))})


def most_snapshots(budget: int) -> int:
    """Return the most snapshots that `Extraction` can keep within this budget."""
    return max(len(milestones(0, budget)) + 1, MOST_ROUNDS)


@dataclass(frozen=True)
class Extraction:
    """Spends the whole one-off budget on a substitute, and keeps snapshots of its weights.

    Every snapshot is attacked for the curve of success against queries. Where that is costly,
    ``sparse`` keeps only the first and the last. ``stops`` are query counts at which to keep one,
    in place of the `milestones`. With ``keeps_examples``, the last snapshot also holds the training
    set.
    """

    kind: SubstituteKind
    strategy: QueryStrategy
    sparse: bool = False
    reads_scores: bool = False
    keeps_examples: bool = False
    stops: tuple[int, ...] = ()

    def check(self, resources: AttackerResources) -> None:
        """Raise `InputError` if this kind of substitute cannot be built for the data."""
        restored(self.kind.build, resources, None)

    def learn(
        self, resources: AttackerResources, oracle: Oracle, rng: torch.Generator
    ) -> list[Snapshot]:
        """Spend the oracle's one-off queries, and return the snapshots in order."""
        with one_thread(not resources.audited.domain.is_image):
            return self._learn(resources, oracle, rng)

    def _learn(
        self, resources: AttackerResources, oracle: Oracle, rng: torch.Generator
    ) -> list[Snapshot]:
        budget = oracle.remaining
        labeller = Labeller(
            resources, oracle, partial(self.kind.encode, resources), self.reads_scores
        )
        known = self.strategy.keep(labeller.first_set(self.strategy.first_size(budget), rng))
        counts = {"first_set": oracle.spent, "first_set_kept": len(known)}
        model, train = self.kind.start(known, resources, rng)
        stops = self.stops or ([budget] if self.sparse else milestones(oracle.spent, budget))
        # With few stops, every round gets a snapshot, or the curve would have too few points.
        every_round = not (self.sparse or self.stops) and len(stops) < 3
        snapshots: list[Snapshot] = []
        with progress.bar("Learning a substitute") as show:
            new = len(known)
            while True:
                train(known, new)
                spent = oracle.spent
                if (
                    spent in stops
                    or not snapshots
                    or (every_round and len(snapshots) + len(stops) < MOST_ROUNDS)
                ):
                    weights = {name: value.clone() for name, value in model.state_dict().items()}
                    snapshots.append(Snapshot(spent, weights, counts))
                show(spent / budget)
                if spent == budget:
                    if self.keeps_examples:
                        snapshots[-1].examples.update(
                            (k, v) for k, v in vars(known).items() if v is not None
                        )
                    return snapshots
                left = min(stop for stop in stops if stop > spent) - spent
                rounds = math.ceil(left / self.strategy.round_size(known, spent))
                asked = self.strategy.queries(model, known, left // rounds, resources, rng)
                answered = labeller.made(asked)
                known, new = known + answered, len(answered)

    def restore(self, snapshot: Snapshot, resources: AttackerResources) -> nn.Module:
        """Return the substitute as it was at this snapshot."""
        return restored(self.kind.build, resources, snapshot.weights)


def restored(
    build: Callable[[AttackerResources], Network],
    resources: AttackerResources,
    weights: dict[str, Tensor] | None,
) -> Network:
    """Build a frozen substitute with these weights, leaving torch's random state as it was."""
    with seeded(stream()):
        model = build(resources)
    if weights is not None:
        model.load_state_dict(weights)
    return model.eval().requires_grad_(False)
