"""Search within eps by many short ascents, each only on the inputs that may still fall to it."""

from dataclasses import replace

import torch
from torch import Tensor

from foolmeter.attacks.ascent import Ascent, Goal
from foolmeter.attacks.white_box.controllers import KeepBest
from foolmeter.core.constraints import Constraint
from foolmeter.core.distortion import TINY

# A margin this far above zero survives another order of floating-point sums.
FLIPPED = 1e-3
MOST_RIVALS, STEPS_PER_RIVAL = 9, 5
# A class is tried if its clean deficit is under this many times what the first ascent gained.
RIVAL_REACH = 2.5
# A restart goes to a deficit of under this many units of slack, a limit that shrinks each time.
FIRST_REACH, SHRINKING = 2.0, 0.93
# Each try makes a class this much less promising than the others.
FATIGUE = 0.2
CURVATURE_WEIGHT = 0.25


def most_passes(ascent: Ascent, restarts: int) -> int:
    """Return the most passes through the model that `Restarts` makes for one input."""
    return ascent.steps * (1 + restarts) + bool(restarts) * (3 + MOST_RIVALS * STEPS_PER_RIVAL)


def nearest_rivals(goal: Goal, clean: Tensor, attacked: Tensor, most: int) -> Tensor:
    """Return ``(n, k)`` classes that come nearest to each label, before or after an attack."""
    own = goal.labels[:, None]
    leads = torch.maximum(*(scores - scores.gather(1, own) for scores in (clean, attacked)))
    return leads.scatter(1, own, -torch.inf).topk(min(most, clean.shape[1] - 1)).indices


class Restarts:
    """One ascent on every input, a short one towards each rival class, and then random restarts.

    An input's *slack* is what its first ascent gained after its first step, plus a tenth of the
    whole gain, plus how much more than a linear model the opposite perturbation gains. It is small
    where the model is nearly linear, and a restart could add little.
    """

    def __init__(
        self,
        ascent: Ascent,
        goal: Goal,
        x: Tensor,
        constraint: Constraint,
        rng: torch.Generator,
        has_rivals: bool,
    ) -> None:
        self._ascent, self._goal, self._x = ascent, goal, x
        self._constraint, self._rng, self._has_rivals = constraint, rng, has_rivals
        first = KeepBest(x, constraint, ascent.enough)
        ascent.climb([goal], x, first, rng)
        self._best, self._margins = first.best, first.margins
        clean, one_step = first.history[1], first.history[min(2, len(first.history) - 1)]
        self._clean, self._gain = clean, first.margins - clean
        self._slack = first.margins - one_step + 0.1 * self._gain

    def best(self, restarts: int) -> Tensor:
        """Return each input's perturbation of the largest margin, after that many restarts."""
        rows = (self._margins <= FLIPPED).nonzero()[:, 0]
        if not restarts or not len(rows):
            return self._best
        rivals, reached = self._try_rivals(rows)
        tries, slack = torch.zeros_like(reached), self._slack[rows] + self._curvature(rows)
        slack = slack.clamp_min(TINY)[:, None]
        everyone = torch.arange(len(rows), device=rows.device)
        for number in range(restarts):
            chosen = (reached / slack - FATIGUE * tries).argmax(1)
            near = (reached / slack)[everyone, chosen] > -FIRST_REACH * SHRINKING**number
            # Where the gradient led nowhere, only another start can tell.
            near |= self._gain[rows] <= 0
            if not (going := near & (self._margins[rows] <= FLIPPED)).any():
                break
            pair = going, chosen[going]
            start = self._constraint.draw(self._x[rows[going]], self._rng)
            start = start if number else self._opposite(rows[going])
            towards = None if rivals is None else rivals[pair]
            found = self._climb(rows[going], towards, self._ascent, start)
            reached[pair] = torch.maximum(reached[pair], found)
            tries[pair] += 1
        return self._best

    def _opposite(self, rows: Tensor) -> Tensor:
        return self._constraint.project(self._x[rows], -self._best[rows])

    @torch.no_grad()
    def _curvature(self, rows: Tensor) -> Tensor:
        """Return how far the margin at the opposite perturbation lies above a straight line."""
        goal = self._goal.take(rows)
        opposite = goal.margin(goal.scorer(self._x[rows] + self._opposite(rows)))
        return CURVATURE_WEIGHT * (opposite - self._clean[rows] + self._gain[rows]).clamp_min(0)

    def _try_rivals(self, rows: Tensor) -> tuple[Tensor | None, Tensor]:
        """Return ``(rows, k)`` rival classes if there is a choice, and the margin on each."""
        goal, x = self._goal.take(rows), self._x[rows]
        if not self._has_rivals:
            return None, self._margins[rows, None]
        with torch.no_grad():
            clean, attacked = goal.scorer(x), goal.scorer(x + self._best[rows])
        rivals = nearest_rivals(goal, clean, attacked, MOST_RIVALS)
        leads = clean.gather(1, rivals) - clean.gather(1, goal.labels[:, None])
        within_reach = leads + RIVAL_REACH * self._gain[rows, None] > 0
        reached, short = leads.clone(), replace(self._ascent, steps=STEPS_PER_RIVAL)
        for k in range(rivals.shape[1]):
            if (going := within_reach[:, k] & (self._margins[rows] <= FLIPPED)).any():
                reached[going, k] = self._climb(rows[going], rivals[going, k], short, None)
        return rivals, reached

    def _climb(
        self, rows: Tensor, rivals: Tensor | None, ascent: Ascent, start: Tensor | None
    ) -> Tensor:
        """Run one more ascent on some rows, keep what is better, and return its margins."""
        x, goal = self._x[rows], replace(self._goal.take(rows), rivals=rivals)
        found = KeepBest(x, self._constraint, ascent.enough)
        ascent.climb([goal], x, found, self._rng, start)
        better = found.margins > self._margins[rows]
        self._best[rows[better]], self._margins[rows[better]] = (
            found.best[better],
            found.margins[better],
        )
        return found.margins
