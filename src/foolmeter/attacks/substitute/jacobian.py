"""Choose queries by Jacobian augmentation, in the form that Zhang and Wu (2019) gave it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from foolmeter.attacks.ascent import ONE_STEP, Goal
from foolmeter.attacks.resources import AttackerResources
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.core.constraints import Constraint


@dataclass(frozen=True)
class PublishedStart:
    """The first round of both published methods, which labels real inputs and balances them."""

    def first_size(self, budget: int) -> int:
        return budget // 2

    def keep(self, first: Labelled) -> Labelled:
        return first.balanced()


@dataclass(frozen=True)
class JacobianQueries(PublishedStart):
    """Each labelled input yields one query, a signed step up the substitute's loss.

    ``step`` is in standard deviations. The set doubles each round, as far as the budget goes.
    """

    step: float = 0.5

    def round_size(self, known: Labelled, spent: int) -> int:
        return len(known)

    def queries(
        self,
        model: nn.Module,
        known: Labelled,
        count: int,
        resources: AttackerResources,
        rng: torch.Generator,
    ) -> Tensor:
        source = known.take(torch.randperm(len(known), generator=rng)[:count])
        box = Constraint(resources.audited.domain, "linf", self.step * resources.audited.std)
        return source.x + ONE_STEP([Goal(model, source.y)], source.x, box, rng)
