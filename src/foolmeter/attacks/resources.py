"""What an attacker holds before the first query, and what one-off queries teach it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from foolmeter.core.features import features, find_blocks
from foolmeter.core.oracle import Oracle
from foolmeter.core.samples import Samples
from foolmeter.core.spatial import resize
from foolmeter.models.generator import Generator

Scorer = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Surrogate:
    """A model that the attacker owns, and can differentiate as often as it likes.

    Attributes:
        name: Its name in the report.
        key: A key that changes with its weights.
        network: The torch module.
        read: Turns the network's output into log-probabilities.
        same_classes: Whether its columns stand for the audited model's classes, in their order.
        unresized: The network without its resizing, and the size that it would resize to.
    """

    name: str
    key: str
    network: torch.nn.Module
    read: Scorer
    same_classes: bool
    unresized: tuple[torch.nn.Module, tuple[int, ...]] | None = None

    def scores(self, x: Tensor) -> Tensor:
        """Return differentiable log-probabilities ``(n, classes)`` for a batch."""
        return self.read(self.network(x))

    @torch.no_grad()
    def for_crops(self, x: Tensor, side: int) -> tuple[torch.nn.Module, float] | None:
        """Return the part that takes square crops of ``x``, and the zoom that it expects."""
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
    """Everything that an attack may use besides its queries.

    Attributes:
        audited: The inputs that are attacked, without their true labels.
        device: Where the attack's tensors lie.
        pool: The attacker's own unlabelled inputs, if the attack learns from one-off queries.
        surrogates: The models that the attacker owns.
        generator: The trained generator that the attacker owns.
        target: The number of the class to aim at, or None if any other answer will do.
        substitute: What the attack's one-off queries taught, as a module from a batch to logits.
        white_box: The audited model's own differentiable log-probabilities. Only an attack that
            needs ``"gradients"`` is given them.
        answers_at_random: Whether the model may answer the same input in different ways.
    """

    audited: Samples
    device: torch.device
    pool: Samples | None = None
    surrogates: tuple[Surrogate, ...] = ()
    generator: Generator | None = None
    target: int | None = None
    substitute: torch.nn.Module | None = None
    white_box: Scorer | None = None
    answers_at_random: bool = False

    @property
    def n_classes(self) -> int:
        """The number of the model's classes."""
        assert self.audited.classes is not None
        return len(self.audited.classes)


@dataclass(frozen=True)
class Snapshot:
    """A substitute's weights after ``queries`` one-off queries.

    The last snapshot may keep the labelled ``examples``, so that the learning can go on.
    """

    queries: int
    weights: dict[str, Tensor]
    counts: dict[str, int] = field(default_factory=dict)
    examples: dict[str, Tensor] = field(default_factory=dict)


class Learner(Protocol):
    """Trains a substitute with one-off queries. Attacks with equal learners share those queries."""

    def check(self, resources: AttackerResources) -> None:
        """Raise `InputError` if no substitute can be built for these inputs."""

    def learn(
        self, resources: AttackerResources, oracle: Oracle, rng: torch.Generator
    ) -> list[Snapshot]:
        """Spend the oracle's one-off budget, and return the substitute at several points."""

    def restore(self, snapshot: Snapshot, resources: AttackerResources) -> torch.nn.Module:
        """Build the substitute as it stood at a snapshot."""
