"""Algorithm 3 of Jiang, Zhang and Wu: label, train, choose new queries, and again."""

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
# Given the labelled set, and how many of its last examples are new.
Trainer = Callable[[Labelled, int], object]


class SubstituteKind(Protocol):
    """A kind of substitute, and how it is trained."""

    def build(self, resources: AttackerResources) -> nn.Module:
        """A blank one, into which a snapshot's weights can be loaded."""

    def encode(self, resources: AttackerResources, x: Tensor) -> Tensor:
        """What it keeps of a labelled input."""

    def start(
        self, first: Labelled, resources: AttackerResources, rng: torch.Generator
    ) -> tuple[nn.Module, Trainer]:
        """An untrained one that suits these inputs, and what trains it in each round."""


class QueryStrategy(Protocol):
    """From the substitute and the labelled set to the next queries. It never sees the oracle."""

    def first_size(self, budget: int) -> int:
        """How many real inputs to label first: at most half of the budget."""

    def keep(self, first: Labelled) -> Labelled:
        """Which of those to train on."""

    def round_size(self, known: Labelled, spent: int) -> int:
        """The most queries to make before training again."""

    def queries(
        self,
        model: nn.Module,
        known: Labelled,
        count: int,
        resources: AttackerResources,
        rng: torch.Generator,
    ) -> Tensor: ...


def milestones(first: int, budget: int) -> list[int]:
    """The budget and its halves: where rounds stop, so that one run gives the whole curve."""
    halves = (budget >> power for power in range(1, budget.bit_length()))
    return sorted({budget, *(n for n in halves if n >= max(1.25 * first, SMALLEST_SNAPSHOT))})


def most_snapshots(budget: int) -> int:
    """The first set and the milestones; or, where those are few, every round of a small budget."""
    return max(len(milestones(0, budget)) + 1, MOST_ROUNDS)


@dataclass(frozen=True)
class Extraction:
    """Spend the whole one-off budget on a substitute, keeping its weights along the way.

    Every snapshot is judged for the curve. Where that is dear, ``sparse`` keeps only two.
    ``stops`` are the totals spent at which to keep one, in place of the budget's halves.
    """

    kind: SubstituteKind
    strategy: QueryStrategy
    sparse: bool = False
    reads_scores: bool = False
    keeps_examples: bool = False
    stops: tuple[int, ...] = ()

    def check(self, resources: AttackerResources) -> None:
        restored(self.kind.build, resources, None)

    def learn(
        self, resources: AttackerResources, oracle: Oracle, rng: torch.Generator
    ) -> list[Snapshot]:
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
        # Or the curve would have too few points.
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
        return restored(self.kind.build, resources, snapshot.weights)


def restored(
    build: Callable[[AttackerResources], Network],
    resources: AttackerResources,
    weights: dict[str, Tensor] | None,
) -> Network:
    """A substitute with these weights. Building it leaves the caller's random state alone."""
    with seeded(stream()):
        model = build(resources)
    if weights is not None:
        model.load_state_dict(weights)
    return model.eval().requires_grad_(False)
