"""Apply a trained generator: one forward pass for each input, and no queries."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from foolmeter.attacks.base import Attack, AttackerResources, Needs, Proposer, Snapshot
from foolmeter.core.constraints import Constraint
from foolmeter.core.errors import InputError


@dataclass(frozen=True)
class Generative(Attack):
    needs: ClassVar[Needs] = ("generator",)
    asks_label: ClassVar[bool] = False
    method: str = "wgap"

    def check(self, resources: AttackerResources) -> None:
        assert resources.generator is not None and resources.audited.classes is not None
        own, classes = resources.generator.blueprint.target, resources.audited.classes
        if resources.target is not None and own not in (
            classes.names[resources.target],
            classes.labels[resources.target],
        ):
            raise InputError(
                f"The generator was trained {f'towards {own}' if own else 'without a target'}, so "
                f"it cannot aim at {classes.names[resources.target]}. Train one with that --target."
            )

    def prepare(
        self,
        resources: AttackerResources,
        snapshot: Snapshot | None,
        constraint: Constraint,
        rng: torch.Generator,
    ) -> Proposer:
        generator = resources.generator
        assert generator is not None
        return lambda x, labels, rng: generator.perturbation(x, constraint)
