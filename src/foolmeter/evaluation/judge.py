"""The judge, which asks the model about what an attack made. Every figure derives from it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from foolmeter.core import distortion
from foolmeter.core.constraints import Constraint
from foolmeter.core.meter import Meter
from foolmeter.core.records import FAILED, Arrays
from foolmeter.core.samples import to_stored
from foolmeter.evaluation.untested import statuses
from foolmeter.runtime.devices import full_precision

VOTES_IF_RANDOM = 9


@dataclass(frozen=True)
class Judge:
    """A model that answers at random is asked ``votes`` times, and its commonest answer counts."""

    meter: Meter
    votes: int = 1
    with_ssim: bool = True

    def predict(self, x: Tensor, phase: str = "clean") -> Tensor:
        return self._ballots(x, phase).mode(1).values

    def decide(
        self,
        x: Tensor,
        change: Tensor,
        constraint: Constraint,
        before: Tensor,
        rng: torch.Generator,
    ) -> Arrays:
        """Make a perturbation allowed and storable, ask the model afresh, and measure it."""
        adversarial = constraint.settle(x, constraint.land(change.detach(), rng))
        return self.rule(x, adversarial, constraint, before)

    def rule(
        self, x: Tensor, adversarial: Tensor, constraint: Constraint, before: Tensor
    ) -> Arrays:
        """Ask about inputs that are within the constraint already, and return their outcomes."""
        ballots = self._ballots(adversarial, "judging")
        after = ballots.mode(1).values
        if self.votes > 1:
            after = self._beyond_chance(x, before, ballots, after)
        columns = {"before": before, "after": after} | distortion.measure(
            x, adversarial, self.with_ssim
        )
        if constraint.subspaces:
            columns["leak"] = constraint.leak(adversarial - x)
        rows = {name: values.cpu().numpy() for name, values in columns.items()}
        return {"X": to_stored(adversarial)} | statuses(rows["before"], rows["after"], {}) | rows

    @full_precision()
    def _ballots(self, x: Tensor, phase: str) -> Tensor:
        asked = [self.meter.decisions(x, phase).labels for _ in range(self.votes)]
        return torch.stack(asked, dim=1)

    def _beyond_chance(self, x: Tensor, before: Tensor, ballots: Tensor, after: Tensor) -> Tensor:
        """Credit a flip only if the clean label lost over half of all votes against fresh ones."""
        flipped = (after != before) & (after != FAILED)
        label = before[flipped, None]
        kept = (self._ballots(x[flipped], "judging") == label).sum(1)
        lost = kept - (ballots[flipped] == label).sum(1)
        after[flipped] = torch.where(2 * lost > self.votes, after[flipped], before[flipped])
        return after
