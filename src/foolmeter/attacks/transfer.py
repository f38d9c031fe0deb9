"""Attacks made on the attacker's own models."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from foolmeter.attacks.ascent import FGSM, Ascent, Goal
from foolmeter.attacks.base import Attack, AttackerResources, Needs, Proposer, Snapshot, Surrogate
from foolmeter.attacks.transforms import vary_image, vary_signal
from foolmeter.core.constraints import Constraint
from foolmeter.core.domain import Domain
from foolmeter.core.errors import InputError, listed
from foolmeter.core.records import FAILED

IMAGE_TRANSFER = Ascent(10, 0.25, momentum=1.0, transform=vary_image, copies=2, smoothing=0.7)
SIGNAL_TRANSFER = Ascent(10, 0.25, momentum=1.0, transform=vary_signal, copies=2)


def transfer_ascent(domain: Domain) -> Ascent:
    return IMAGE_TRANSFER if domain.is_image else SIGNAL_TRANSFER


def goal_on(surrogate: Surrogate, labels: Tensor, target: int | None) -> Goal:
    """A surrogate of other classes can only be moved away from its own label."""
    if surrogate.same_classes:
        return Goal(surrogate.scores, labels, target)
    return Goal(surrogate.scores, torch.full_like(labels, FAILED))


@dataclass(frozen=True)
class Transfer(Attack):
    """Climb the summed loss of all surrogates, in one signed step or with every aid to transfer."""

    needs: ClassVar[Needs] = ("surrogate",)
    one_step: bool = False

    def check(self, resources: AttackerResources) -> None:
        strangers = [one.name for one in resources.surrogates if not one.same_classes]
        if resources.target is not None and strangers:
            raise InputError(
                f"A targeted transfer needs surrogates with the model's classes, and "
                f"{listed(strangers)} has others. Use --attack substitute, which adapts them."
            )

    def prepare(
        self,
        resources: AttackerResources,
        snapshot: Snapshot | None,
        constraint: Constraint,
        rng: torch.Generator,
    ) -> Proposer:
        ascent = FGSM if self.one_step else transfer_ascent(constraint.domain)

        def propose(x: Tensor, labels: Tensor, rng: torch.Generator) -> Tensor:
            goals = [
                goal_on(surrogate, labels, resources.target) for surrogate in resources.surrogates
            ]
            return ascent(goals, x, constraint, rng)

        return propose
