"""Attacks that are made on a learnt substitute."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from foolmeter.attacks.ascent import FGSM, Ascent, Goal
from foolmeter.attacks.base import Attack, AttackerResources, Needs, Proposer, Snapshot
from foolmeter.attacks.substitute.loop import Extraction, restored
from foolmeter.core.constraints import Constraint


@dataclass(frozen=True)
class ViaSubstitute(Attack):
    """Climb the substitute's loss from each input. With one step, that is UFGSM."""

    needs: ClassVar[Needs] = ("labels",)
    extraction: Extraction
    ascent: Ascent = FGSM

    @property
    def learner(self) -> Extraction:
        return self.extraction

    def check(self, resources: AttackerResources) -> None:
        restored(self.extraction.kind.build, resources, None)

    def prepare(
        self,
        resources: AttackerResources,
        snapshot: Snapshot | None,
        constraint: Constraint,
        rng: torch.Generator,
    ) -> Proposer:
        assert snapshot is not None
        model = self.extraction.restore(snapshot, resources)
        return lambda x, labels, rng: self.ascent(
            [Goal(model, labels, resources.target)], x, constraint, rng
        )
