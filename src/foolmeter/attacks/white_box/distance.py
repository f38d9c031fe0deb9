"""Find the smallest perturbation that flips each input, by ascents whose radius adapts."""

from dataclasses import replace

import torch
from torch import Tensor

from foolmeter.attacks.ascent import Ascent, Goal
from foolmeter.attacks.white_box.controllers import FollowBoundary
from foolmeter.attacks.white_box.restarts import nearest_rivals
from foolmeter.core.constraints import Constraint

RIVALS = 3
FORWARD_PASSES = 3
# The shares of the steps that go to each rival class, and to refining the best perturbation.
RIVAL_SHARE, REFINING_SHARE = 0.1, 0.3
REFINING_STEP = 0.3


def nearest_flip(
    goal: Goal, x: Tensor, known: Tensor, constraint: Constraint, steps: int, rng: torch.Generator
) -> Tensor:
    """Return the smallest perturbation that was found to flip each input, or zeros for none.

    One ascent follows the boundary of any class. Short ones then try the nearest classes one by
    one, and the last refines the best so far. ``known`` is what a search within eps has made.
    """
    with torch.no_grad():
        clean = goal.scorer(x)
        follower = FollowBoundary(x, constraint, goal.margin(clean))
        everyone, seen = torch.arange(len(x), device=x.device), constraint.settle(x, known)
        follower.keep(everyone, known, seen - x, goal.margin(goal.scorer(seen)))
    rivals = min(RIVALS, clean.shape[1] - 1) * (goal.target is None and clean.shape[1] > 2)
    each, refining = int(RIVAL_SHARE * steps), int(REFINING_SHARE * steps)
    ascent = Ascent(steps - rivals * each - refining, anneal=True, momentum=0.5)
    ascent.climb([goal], x, follower, rng)
    if rivals:
        with torch.no_grad():
            attacked = goal.scorer(x + follower.best)
        for rival in nearest_rivals(goal, clean, attacked, rivals).T:
            replace(ascent, steps=each).climb([replace(goal, rivals=rival)], x, follower, rng)
    last = replace(ascent, steps=refining, step=REFINING_STEP)
    last.climb([replace(goal, sharp=True)], x, follower, rng, follower.return_to_best())
    return follower.best
