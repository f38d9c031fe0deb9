"""Use the attacker's own models as sources of gradients for a search."""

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
    """A surrogate or substitute, with the ``ascent`` that averages and smooths its gradient."""

    model: Surrogate
    ascent: Ascent = ONE_STEP

    def gradient(self, state: SearchState, rows: Tensor, change: Tensor, scores: Tensor) -> Tensor:
        """Return the gradient of this model's loss at ``state.x[rows] + change``, in that shape.

        ``scores`` are the audited model's log-probabilities ``(rows, classes)``, with no columns if
        the attacker sees only labels. They weight the loss towards the classes that it finds
        nearest.
        """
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
    """Return a guide for each surrogate. With a target, those of other classes are left out."""
    ascent = transfer_ascent(resources.audited.domain, resources.audited.shape)
    return [
        Guide(one, ascent)
        for one in resources.surrogates
        if one.same_classes or resources.target is None
    ]
