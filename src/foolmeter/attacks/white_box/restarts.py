"""Search within eps by many short ascents, each only on the inputs that may still fall to it."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from foolmeter.attacks.ascent import Ascent, Goal, rows_per_pass
from foolmeter.attacks.white_box.controllers import KeepBest
from foolmeter.core.constraints import Constraint
from foolmeter.core.distortion import TINY
from foolmeter.core.spatial import per_input

# A margin this far above zero survives another order of floating-point sums.
FLIPPED = 1e-3
MOST_RIVALS, STEPS_PER_RIVAL = 9, 5
# A class is tried if its clean deficit is under this many times what the first ascent gained.
RIVAL_REACH = 2.5
# A restart goes to a deficit of under this many units of slack, a limit that shrinks each round.
FIRST_REACH, SHRINKING = 2.0, 0.85
# From the third round on, the deficit must also be under this many times the largest difference
# between two ascents. Restarts that all end alike have found the only optimum that there is.
SPREADS = 3.0
# Each try makes a class this much less promising than the others.
FATIGUE = 0.2
CURVATURE_WEIGHT = 0.25
Start = Literal["clean", "opposite", "random"]


def most_passes(ascent: Ascent, restarts: int) -> int:
    """Return the most passes through the model that `Restarts` makes for one input."""
    return ascent.steps * (1 + restarts) + bool(restarts) * (3 + MOST_RIVALS * STEPS_PER_RIVAL)


def nearest_rivals(goal: Goal, clean: Tensor, attacked: Tensor, most: int) -> Tensor:
    """Return ``(n, k)`` classes that come nearest to each label, before or after an attack."""
    own = goal.labels[:, None]
    leads = torch.maximum(*(scores - scores.gather(1, own) for scores in (clean, attacked)))
    return leads.scatter(1, own, -torch.inf).topk(min(most, clean.shape[1] - 1)).indices


class Restarts:
    """One ascent on every input, a short one towards each rival class, and then restarts.

    Restarts come in rounds, each with twice as many as the last, and all of a round run at once.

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
        self._best, self._margins, self._led = first.best, first.margins, first.had_gradient
        clean, one_step = first.history[1], first.history[min(2, len(first.history) - 1)]
        self._clean, self._gain = clean, first.margins - clean
        self._slack = first.margins - one_step + 0.1 * self._gain

    def best(self, restarts: int) -> Tensor:
        """Return each input's perturbation of the largest margin, after that many restarts.

        It is zero for an input that holds and never had a gradient, which has not been tested.
        """
        if restarts and len(rows := (self._margins <= FLIPPED).nonzero()[:, 0]):
            self._restart(rows, restarts)
        return self._best * per_input(self._led | (self._margins > 0), self._best)

    def _restart(self, rows: Tensor, restarts: int) -> None:
        rivals, reached = self._try_rivals(rows)
        tries, spread = torch.zeros_like(reached), torch.zeros_like(reached[:, 0])
        slack, done = (self._slack[rows] + self._curvature(rows)).clamp_min(TINY), 0
        for number in range(restarts.bit_length()):
            reach = FIRST_REACH * SHRINKING**number * slack
            reach = torch.minimum(reach, SPREADS * spread) if number > 1 else reach
            # Where the gradient led nowhere, only another start can tell.
            near = (reached.amax(1) > -reach) | (self._gain[rows] <= 0)
            going = (near & (self._margins[rows] <= FLIPPED)).nonzero()[:, 0]
            if not len(going):
                break
            count = min(2**number, restarts - done)
            pairs = _next_tries(going, reached / slack[:, None], tries, count)
            towards = None if rivals is None else rivals[pairs]
            found = self._climb(
                rows[pairs[0]], towards, self._ascent, "random" if number else "opposite"
            )
            spread.scatter_reduce_(0, pairs[0], (found - reached[pairs]).abs(), "amax")
            reached.view(-1).scatter_reduce_(
                0, pairs[0] * reached.shape[1] + pairs[1], found, "amax"
            )
            done += count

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
        pairs = (leads + RIVAL_REACH * self._gain[rows, None] > 0).nonzero(as_tuple=True)
        short = replace(self._ascent, steps=STEPS_PER_RIVAL)
        return rivals, leads.index_put(
            pairs, self._climb(rows[pairs[0]], rivals[pairs], short, "clean")
        )

    def _climb(self, rows: Tensor, rivals: Tensor | None, ascent: Ascent, start: Start) -> Tensor:
        """Run one more ascent for each of ``rows``, which may repeat, and return its margin."""
        goal, margins = replace(self._goal.take(rows), rivals=rivals), [self._margins[:0]]
        for part in torch.arange(len(rows), device=rows.device).split(rows_per_pass(self._x)):
            if not len(own := rows[part]):
                continue
            x, found = self._x[own], KeepBest(self._x[own], self._constraint, ascent.enough)
            change = self._constraint.draw(x, self._rng) if start == "random" else None
            ascent.climb(
                [goal.take(part)],
                x,
                found,
                self._rng,
                self._opposite(own) if start == "opposite" else change,
            )
            self._margins.scatter_reduce_(0, own, found.margins, "amax")
            # Of several equal winners for one input, only the last is copied.
            wins = part.where(found.margins == self._margins[own], -1) - part[0]
            last = torch.full_like(self._margins, -1).long().scatter_reduce(0, own, wins, "amax")
            self._best[last >= 0] = found.best[last[last >= 0]]
            self._led[own[found.had_gradient]] = True
            margins.append(found.margins)
        return torch.cat(margins)


def _next_tries(rows: Tensor, promise: Tensor, tries: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Give each row ``count`` restarts, each towards its most promising class, and count them."""
    columns = []
    for _ in range(count):
        columns.append((promise[rows] - FATIGUE * tries[rows]).argmax(1))
        tries[rows, columns[-1]] += 1
    return rows.repeat(count), torch.cat(columns)
