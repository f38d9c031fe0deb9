"""The floor and the ceiling that every attack is read against."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from foolmeter.attacks.ascent import Ascent, Goal
from foolmeter.attacks.base import Attack, AttackerResources, Needs, Proposer, Snapshot
from foolmeter.core.constraints import Constraint


@dataclass(frozen=True)
class Noise(Attack):
    """Random signs of the full size: the control."""

    asks_label: ClassVar[bool] = False

    def prepare(
        self,
        resources: AttackerResources,
        snapshot: Snapshot | None,
        constraint: Constraint,
        rng: torch.Generator,
    ) -> Proposer:
        return lambda x, labels, rng: constraint.draw(x, rng)


@dataclass(frozen=True)
class WhiteBox(Attack):
    """PGD on the model itself. It leaves an input alone once it is safely past the boundary."""

    needs: ClassVar[Needs] = ("gradients",)
    asks_label: ClassVar[bool] = False
    ascent: Ascent = Ascent(steps=20, step=1.0, anneal=True, momentum=0.5, enough=0.5)

    def prepare(
        self,
        resources: AttackerResources,
        snapshot: Snapshot | None,
        constraint: Constraint,
        rng: torch.Generator,
    ) -> Proposer:
        model = resources.white_box
        assert model is not None
        return lambda x, labels, rng: self.ascent(
            [Goal(model, labels, resources.target)], x, constraint, rng
        )
