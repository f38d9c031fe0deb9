"""Find the smallest perturbation that flips each input, by ascents whose radius adapts."""

from dataclasses import replace

import torch
from torch import Tensor

from foolmeter.attacks.ascent import ONE_STEP, Ascent, Goal
from foolmeter.attacks.white_box.controllers import FollowBoundary
from foolmeter.attacks.white_box.restarts import nearest_rivals
from foolmeter.core.constraints import Constraint
from foolmeter.core.distortion import TINY, dot
from foolmeter.core.domain import GREY_LEVELS

FORWARD_PASSES = 3
# The shares of the steps for ranking the rival classes, for each of the nearest of those, and for
# refining the best perturbation.
RANKING_SHARE, RIVAL_SHARE, REFINING_SHARE = 0.18, 0.1, 0.24
RIVALS_FOLLOWED, REFINING_STEP = 3, 0.3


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
    others = clean.shape[1] - 1 if goal.target is None and clean.shape[1] > 2 else 0
    each, refining = int(RIVAL_SHARE * steps), int(REFINING_SHARE * steps)
    ranked = min(others, int(RANKING_SHARE * steps))
    followed = min(ranked, RIVALS_FOLLOWED)
    ascent = Ascent(steps - ranked - followed * each - refining, anneal=True, momentum=0.5)
    ascent.climb([goal], x, follower, rng)
    # Nothing lies between one grey level and none.
    least = 1.5 / GREY_LEVELS if constraint.domain.is_image and constraint.norm == "linf" else 0
    if not len(rows := (follower.smallest > least).nonzero()[:, 0]):
        return follower.best
    goal, x, some = goal.take(rows), x[rows], follower.take(rows)
    if followed:
        with torch.no_grad():
            rivals = nearest_rivals(goal, clean[rows], goal.scorer(x + some.best), ranked)
        for rival in _by_distance(goal, x, clean[rows], rivals, constraint, rng)[:followed]:
            replace(ascent, steps=each).climb([replace(goal, rivals=rival)], x, some, rng)
    last = replace(ascent, steps=refining, step=REFINING_STEP)
    last.climb([replace(goal, sharp=True)], x, some, rng, some.return_to_best())
    return follower.best.index_copy(0, rows, some.best)


def _by_distance(
    goal: Goal,
    x: Tensor,
    clean: Tensor,
    rivals: Tensor,
    constraint: Constraint,
    rng: torch.Generator,
) -> Tensor:
    """Sort ``(n, k)`` rival classes into ``(k, n)``, by their distance if the model were linear."""
    distances = []
    for rival in rivals.T:
        towards = replace(goal, rivals=rival)
        gradient = ONE_STEP.gradient([towards], x, torch.zeros_like(x), constraint, rng)
        gain = dot(gradient, constraint.saturate(x, gradient))
        distances.append(-towards.margin(clean) / gain.clamp_min(TINY))
    return rivals.T.gather(0, torch.stack(distances).argsort(0))
