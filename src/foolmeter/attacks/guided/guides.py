"""The attacker's own models, as sources of gradients that heed what the real model answered."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from foolmeter.attacks.ascent import ONE_STEP, Ascent
from foolmeter.attacks.resources import AttackerResources, Surrogate
from foolmeter.attacks.search.state import SearchState
from foolmeter.attacks.transfer import goal_on, transfer_ascent


@dataclass(frozen=True)
class Guide:
    """``ascent`` says how its gradient is averaged and smoothed."""

    model: Surrogate
    ascent: Ascent = ONE_STEP

    def gradient(self, state: SearchState, rows: Tensor, change: Tensor, scores: Tensor) -> Tensor:
        """Given the real model's ``scores``, aim at the classes that it finds nearest."""
        labels, target = state.labels[rows], state.resources.target
        goal = goal_on(self.model, labels, target)
        if self.model.same_classes and scores.shape[1]:
            lead = F.one_hot(
                labels if target is None else torch.full_like(labels, target), scores.shape[1]
            )
            weights = scores.masked_fill(lead > 0, -torch.inf).softmax(1).nan_to_num(0.0) - lead
            goal = replace(goal, weights=weights if target is None else -weights)
        return self.ascent.gradient([goal], state.x[rows], change, state.constraint, state.rng)


def surrogate_guides(resources: AttackerResources) -> list[Guide]:
    """A surrogate of other classes cannot aim at a target."""
    ascent = transfer_ascent(resources.audited.domain)
    return [
        Guide(one, ascent)
        for one in resources.surrogates
        if one.same_classes or resources.target is None
    ]
