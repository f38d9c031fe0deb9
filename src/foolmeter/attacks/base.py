"""What an attack is given, and what it must provide."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Protocol

import torch
from torch import Tensor

from foolmeter.core.constraints import Constraint
from foolmeter.core.features import features, find_blocks
from foolmeter.core.oracle import Oracle
from foolmeter.core.samples import Samples
from foolmeter.core.spatial import resize
from foolmeter.models.generator import Generator

# "labels" are one-off ones, to learn from.
Need = Literal["labels", "scores", "surrogate", "generator", "gradients"]
Needs = tuple[Need, ...]
Scorer = Callable[[Tensor], Tensor]
# From clean inputs, the model's labels for them (`FAILED` where unknown) and a random stream.
Proposer = Callable[[Tensor, Tensor, torch.Generator], Tensor]


@dataclass(frozen=True)
class Surrogate:
    """A model that the attacker owns. With ``same_classes``, its columns are the target's.

    ``read`` turns the network's output into log-probabilities. ``unresized`` is the network without
    its resizing, and the size that it would resize to.
    """

    name: str
    key: str
    network: torch.nn.Module
    read: Scorer
    same_classes: bool
    unresized: tuple[torch.nn.Module, tuple[int, ...]] | None = None

    def scores(self, x: Tensor) -> Tensor:
        return self.read(self.network(x))

    @torch.no_grad()
    def for_crops(self, x: Tensor, side: int) -> tuple[torch.nn.Module, float] | None:
        """The part that can take crops of ``x`` of that side, and the zoom that it expects."""
        body, sides = self.unresized or (self.network, tuple(x.shape[2:]))
        zoom = math.sqrt(math.prod(sides) / x.shape[2:].numel())
        try:
            blocks = find_blocks(body, resize(x, sides))
            middle = [min(blocks, key=lambda block: abs(block.depth - 0.5))]
            whole, part = (
                features(body, middle, resize(x[:1], size))[0].numel()
                for size in (sides, [round(side * zoom)] * 2)
            )
        except (RuntimeError, AssertionError, ValueError):  # it insists on one size
            return None
        # A model whose features do not shrink with its input has enlarged the crop.
        return (body, zoom) if part < whole else None


@dataclass(frozen=True)
class AttackerResources:
    """Everything that the attacker holds before the first query. The samples carry no labels."""

    audited: Samples
    device: torch.device
    pool: Samples | None = None
    surrogates: tuple[Surrogate, ...] = ()
    generator: Generator | None = None
    target: int | None = None
    white_box: Scorer | None = None
    answers_at_random: bool = False

    @property
    def n_classes(self) -> int:
        assert self.audited.classes is not None
        return len(self.audited.classes)


@dataclass(frozen=True)
class Snapshot:
    """What had been learnt once ``queries`` labels were spent.

    The last snapshot may keep its ``examples``, so that the learning can go on.
    """

    queries: int
    weights: dict[str, Tensor]
    counts: dict[str, int] = field(default_factory=dict)
    examples: dict[str, Tensor] = field(default_factory=dict)


class Learner(Protocol):
    """The one-off part of an attack. Attacks with equal learners share its queries."""

    def learn(
        self, resources: AttackerResources, oracle: Oracle, rng: torch.Generator
    ) -> list[Snapshot]: ...


@dataclass(frozen=True)
class Attack:
    """A frozen set of settings, which also keys the attack's stored results."""

    needs: ClassVar[Needs] = ()
    asks_label: ClassVar[bool] = True

    @property
    def learner(self) -> Learner | None:
        return None

    def check(self, resources: AttackerResources) -> None:
        """Raise `InputError`, before any attack has spent a query, if this one cannot run."""

    def prepare(
        self,
        resources: AttackerResources,
        snapshot: Snapshot | None,
        constraint: Constraint,
        rng: torch.Generator,
    ) -> Proposer:
        """Do the work that all inputs share, and return what perturbs a batch of them."""
        raise NotImplementedError
