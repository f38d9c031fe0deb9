"""The published training objective of GAP and WGAP. It runs in float32, as published."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.attacks.resources import Scorer
from foolmeter.core.distortion import TINY, ssim
from foolmeter.core.domain import Domain
from foolmeter.models.paper_generators import Standardised

BATCH = 4


def paper_optimiser(weights: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
    """Return Adam with the published learning rate and betas."""
    return torch.optim.Adam(weights, lr=2e-4, betas=(0.5, 0.999), fused=True)


def penalty_weight(budget: float) -> float:
    """Return the weight of the SSIM penalty for a distortion ``budget``.

    It is interpolated between the authors' four values, since their table omits the budget of 0.25
    that the paper uses.
    """
    return float(np.interp(budget, [0.05, 0.1, 0.2, 0.3], [3.0, 2.0, 1.0, 0.5]))


@dataclass(frozen=True)
class PaperLoss:
    """The log of the cross-entropy to the least likely class, or to ``target`` if one is given.

    While the perturbation exceeds ``budget``, a penalty of 1 − SSIM is added. ``budget`` is an RMS
    over the whole batch, in standardised units. It only switches the penalty on, and is not a hard
    bound.
    """

    network: Standardised
    surrogates: Sequence[Scorer]
    domain: Domain
    budget: float | None
    target: int | None

    def __call__(self, x: Tensor, step: int, rng: torch.Generator) -> Tensor:
        adversarial = self.domain.clip(x + self.network(x))
        loss = torch.stack([self._fooling_loss(m, x, adversarial) for m in self.surrogates]).mean()
        if self.budget is None:
            return loss
        before, after = self.network.standardise(x), self.network.standardise(adversarial)
        over = (after - before).square().mean().sqrt() > self.budget
        return loss + over * penalty_weight(self.budget) * (1 - ssim(after, before).mean())

    def _fooling_loss(self, surrogate: Scorer, x: Tensor, adversarial: Tensor) -> Tensor:
        if self.target is None:
            with torch.no_grad():
                goal = surrogate(x).argmin(1)
        else:
            goal = torch.full((len(x),), self.target, device=x.device)
        return F.cross_entropy(surrogate(adversarial).float(), goal).clamp_min(TINY).log()
