"""Apply a trained generator: one forward pass for each input, and no queries."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from foolmeter.attacks.base import Attack, Kit, Needs, Proposer, Stage
from foolmeter.core.constraints import Constraint
from foolmeter.core.errors import InputError


@dataclass(frozen=True)
class Generative(Attack):
    needs: ClassVar[Needs] = ("generator",)
    asks_label: ClassVar[bool] = False
    method: str = "wgap"

    def check(self, kit: Kit) -> None:
        assert kit.generator is not None and kit.audited.classes is not None
        own, classes = kit.generator.blueprint.target, kit.audited.classes
        if kit.target is not None and own not in (
            classes.names[kit.target],
            classes.labels[kit.target],
        ):
            raise InputError(
                f"The generator was trained {f'towards {own}' if own else 'without a target'}, so "
                f"it cannot aim at {classes.names[kit.target]}. Train one with that --target."
            )

    def prepare(
        self, kit: Kit, stage: Stage | None, constraint: Constraint, rng: torch.Generator
    ) -> Proposer:
        generator = kit.generator
        assert generator is not None
        return lambda x, labels, rng: generator.perturbation(x, constraint)
