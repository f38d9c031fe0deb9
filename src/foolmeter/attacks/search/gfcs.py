"""GFCS (Lord, Mueller and Bertinetto 2022), which searches along the surrogates' gradients."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from foolmeter.attacks.ascent import ONE_STEP, Goal, advance
from foolmeter.attacks.base import Needs
from foolmeter.attacks.resources import Surrogate
from foolmeter.attacks.search.attack import BallSearch, margins_at, published_step
from foolmeter.attacks.search.state import SearchState
from foolmeter.core.domain import GREY_LEVELS


@dataclass(kw_only=True)
class GFCS(BallSearch):
    """Try the surrogates' gradients one by one, and keep each step that improves the scores.

    Each direction is tried forwards and then backwards. Once every surrogate has failed at a point,
    the gradients of random mixtures of their outputs are tried. The method is that of Lord, Mueller
    and Bertinetto (2022), "Attacking deep networks with surrogate-based adversarial black-box
    methods is easy".
    """

    needs: ClassVar[Needs] = ("scores", "surrogate")

    def climb(self, state: SearchState, change: Tensor) -> None:
        surrogates, step = state.resources.surrogates, published_step(state)
        if state.constraint.domain.is_image and state.constraint.norm == "linf":
            # A step under one grey level would be rounded away, and so never be kept.
            step = max(step, 1 / (GREY_LEVELS * float(state.goal[state.active()].median())))
        margins, scores = margins_at(state, change)
        fresh = change.new_ones(len(change), len(surrogates), dtype=torch.bool)
        while len(rows := state.active()):
            draws = torch.rand(len(rows), len(surrogates), generator=state.rng).to(change)
            chosen, spent = (draws + fresh[rows]).argmax(1), ~fresh[rows].any(1)
            fresh[rows, chosen] = False
            directions = torch.empty_like(change[rows])
            for number in chosen.unique().tolist():
                own = chosen == number
                at = rows[own]
                directions[own] = _direction(
                    state, surrogates[number], at, change[at], scores[at], spent[own]
                )
            for stride in (step, -step):
                x, radius = state.x[rows], state.radius(rows)
                tried = advance(x, change[rows], directions, stride, state.constraint, radius)
                reply = state.attempt(rows, tried)
                better = reply.margin > margins[rows]
                won = rows[better]
                change[won], margins[won] = tried[better], reply.margin[better]
                scores[won], fresh[won] = reply.scores[better], True
                rows, directions = rows[~better], directions[~better]
                if not len(rows):
                    break


def _direction(
    state: SearchState,
    surrogate: Surrogate,
    rows: Tensor,
    change: Tensor,
    scores: Tensor,
    spent: Tensor,
) -> Tensor:
    """Return the surrogate's gradient of the margin between the model's two leading classes.

    For the rows that are ``spent``, it is the gradient of a random mixture of all outputs instead.
    """
    x, target = state.x[rows], state.resources.target
    lead = state.labels[rows] if target is None else torch.full_like(rows, target)
    if not surrogate.same_classes:
        with torch.no_grad():
            scores, target = surrogate.scores(x), None
        lead = scores.argmax(1)
    rival = scores.scatter(1, lead[:, None], -torch.inf).argmax(1)
    pair = F.one_hot(rival, scores.shape[1]) - F.one_hot(lead, scores.shape[1])
    mix = 2 * torch.rand(scores.shape, generator=state.rng).to(x) - 1
    # Centred weights give the same gradient on log-probabilities as on logits.
    weights = torch.where(
        spent[:, None], mix - mix.mean(1, keepdim=True), pair if target is None else -pair
    )
    goal = Goal(surrogate.scores, lead, weights=weights)
    return ONE_STEP.gradient([goal], x, change, state.constraint, state.rng)
