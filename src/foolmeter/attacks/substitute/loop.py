"""Algorithm 3 of Jiang, Zhang and Wu: label, train, choose new queries, and again."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch
from torch import Tensor, nn

from foolmeter.attacks.base import Kit, Stage
from foolmeter.attacks.substitute.labelled import Labelled, Labeller
from foolmeter.core import progress
from foolmeter.core.oracle import Oracle
from foolmeter.core.spatial import Network
from foolmeter.core.streams import seeded, stream
from foolmeter.core.threads import one_thread

FEWEST_QUERIES = 8
SMALLEST_STAGE = 50
MOST_ROUNDS = 5
# Given the labelled set, and how many of its last examples are new.
Teacher = Callable[[Labelled, int], object]


class Student(Protocol):
    """A kind of substitute, and how it is trained."""

    def build(self, kit: Kit) -> nn.Module:
        """A blank one, into which a stage's weights can be loaded."""

    def encode(self, kit: Kit, x: Tensor) -> Tensor:
        """What it keeps of a labelled input."""

    def start(self, first: Labelled, kit: Kit, rng: torch.Generator) -> tuple[nn.Module, Teacher]:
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
        self, model: nn.Module, known: Labelled, count: int, kit: Kit, rng: torch.Generator
    ) -> Tensor: ...


def milestones(first: int, budget: int) -> list[int]:
    """The budget and its halves: where rounds stop, so that one run gives the whole curve."""
    halves = (budget >> power for power in range(1, budget.bit_length()))
    return sorted({budget, *(n for n in halves if n >= max(1.25 * first, SMALLEST_STAGE))})


def most_stages(budget: int) -> int:
    """The first set and the milestones; or, where those are few, every round of a small budget."""
    return max(len(milestones(0, budget)) + 1, MOST_ROUNDS)


@dataclass(frozen=True)
class Extraction:
    """Spend the whole one-off budget on a substitute, keeping its weights along the way.

    Every stage kept is judged for the curve. Where that is dear, ``sparse`` keeps only two.
    ``stops`` are the totals spent at which to keep one, in place of the budget's halves.
    """

    student: Student
    strategy: QueryStrategy
    sparse: bool = False
    reads_scores: bool = False
    keeps_examples: bool = False
    stops: tuple[int, ...] = ()

    def learn(self, kit: Kit, oracle: Oracle, rng: torch.Generator) -> list[Stage]:
        with one_thread(not kit.audited.domain.is_image):
            return self._learn(kit, oracle, rng)

    def _learn(self, kit: Kit, oracle: Oracle, rng: torch.Generator) -> list[Stage]:
        budget = oracle.remaining
        labeller = Labeller(kit, oracle, partial(self.student.encode, kit), self.reads_scores)
        known = self.strategy.keep(labeller.first_set(self.strategy.first_size(budget), rng))
        counts = {"first_set": oracle.spent, "first_set_kept": len(known)}
        model, train = self.student.start(known, kit, rng)
        stops = self.stops or ([budget] if self.sparse else milestones(oracle.spent, budget))
        # Or the curve would have too few points.
        every_round = not (self.sparse or self.stops) and len(stops) < 3
        stages: list[Stage] = []
        with progress.bar("Learning a substitute") as show:
            new = len(known)
            while True:
                train(known, new)
                spent = oracle.spent
                if (
                    spent in stops
                    or not stages
                    or (every_round and len(stages) + len(stops) < MOST_ROUNDS)
                ):
                    weights = {name: value.clone() for name, value in model.state_dict().items()}
                    stages.append(Stage(spent, weights, counts))
                show(spent / budget)
                if spent == budget:
                    if self.keeps_examples:
                        stages[-1].examples.update(
                            (k, v) for k, v in vars(known).items() if v is not None
                        )
                    return stages
                left = min(stop for stop in stops if stop > spent) - spent
                rounds = math.ceil(left / self.strategy.round_size(known, spent))
                asked = self.strategy.queries(model, known, left // rounds, kit, rng)
                answered = labeller.made(asked)
                known, new = known + answered, len(answered)

    def restore(self, stage: Stage, kit: Kit) -> nn.Module:
        return restored(self.student.build, kit, stage.weights)


def restored(
    build: Callable[[Kit], Network], kit: Kit, weights: dict[str, Tensor] | None
) -> Network:
    """A substitute with these weights. Building it leaves the caller's random state alone."""
    with seeded(stream()):
        model = build(kit)
    if weights is not None:
        model.load_state_dict(weights)
    return model.eval().requires_grad_(False)
