"""Two ways to steer an ascent: towards the largest margin within eps, or the nearest boundary."""

import copy

import torch
from torch import Tensor

from foolmeter.attacks.ascent import Controller, Point
from foolmeter.core.constraints import NORMS, Constraint
from foolmeter.core.distortion import TINY, dot
from foolmeter.core.domain import GREY_LEVELS
from foolmeter.core.spatial import per_input

# A distance is kept once the margin is this share of the clean one, and so survives rounding.
OVERSHOOT = 1e-4
LARGEST_FIRST_JUMP = 1000
PRECISION = 1e-3
# After some steps, an ascent is given up if its deficit is larger than these multiples of what a
# linear model says is left to gain, and of what it has gained.
FEWEST_GRADIENTS, HEADROOMS, GAINS = 2, 3.0, 0.25


class OnGrid(Controller):
    """Takes an image's gradient on whole grey levels, since that is where it will be judged."""

    def visible(self, rows: Tensor, x: Tensor, change: Tensor) -> Tensor:
        if not self.constraint.domain.is_image:
            return change
        return self.constraint.settle(x, change, self.radius[rows]) - x


class KeepBest(OnGrid):
    """Keeps each input's best perturbation, and halves its step whenever its margin falls.

    It gives up on an input that is too far from the boundary for its remaining steps to reach.

    Attributes:
        best: The perturbation of the largest margin so far.
        margins: ``(n,)``, that margin.
        had_gradient: ``(n,)``, whether any gradient was other than zero.
        history: Every input's latest margin, after each step.
    """

    def __init__(self, x: Tensor, constraint: Constraint, enough: float | None) -> None:
        super().__init__(x, constraint, enough)
        self.best, self.margins = torch.zeros_like(x), x.new_full((len(x),), -torch.inf)
        self.history, self._factors = [self.margins.clone()], torch.ones_like(self.margins)

        self.had_gradient = torch.zeros_like(self.margins, dtype=torch.bool)

    def observe(self, point: Point) -> Tensor | None:
        self.had_gradient[point.rows] |= point.gradient.flatten(1).any(1)
        rows, margin, last = point.rows, point.margin, self.history[-1]
        self._factors[rows[margin < last[rows]]] /= 2
        self.history.append(last.index_copy(0, rows, margin))
        better = margin > self.margins[rows]
        self.best[rows[better]], self.margins[rows[better]] = point.change[better], margin[better]
        going = ~(margin > (torch.inf if self.enough is None else self.enough))
        if len(self.history) > FEWEST_GRADIENTS and _is_exact(self.constraint):
            best = self.margins[rows]
            headroom = dot(
                point.gradient, _steepest(point, self.constraint, self.radius) - point.visible
            )
            going &= best + HEADROOMS * headroom + GAINS * (best - self.history[1][rows]) > 0
        return going

    def adapt(self, rows: Tensor, change: Tensor) -> tuple[Tensor, Tensor]:
        return change, per_input(self._factors[rows], change)


class FollowBoundary(OnGrid):
    """Moves each input's radius to where a linear model of its margin puts the boundary.

    That is Newton's method on the radius, so one step finds a linear model's exact distance. The
    radius always stays below that of the smallest success so far.

    Attributes:
        best: The smallest perturbation that has flipped each input, or zeros.
        smallest: ``(n,)``, its norm, or infinity.
    """

    def __init__(self, x: Tensor, constraint: Constraint, clean_margins: Tensor) -> None:
        super().__init__(x, constraint)
        self.best, self.smallest = torch.zeros_like(x), x.new_full((len(x),), torch.inf)
        self._aim = OVERSHOOT * (clean_margins.abs() + 0.02)
        self._growth = torch.ones_like(self.radius)

    def keep(self, rows: Tensor, change: Tensor, visible: Tensor, margin: Tensor) -> None:
        """Keep those of these perturbations that flip, and are the smallest so far."""
        size = NORMS[self.constraint.norm](visible)
        better = (margin > self._aim[rows] / 2) & (size < self.smallest[rows])
        self.best[rows[better]], self.smallest[rows[better]] = change[better], size[better]

    def take(self, rows: Tensor) -> "FollowBoundary":
        """Return a copy that follows only some of the rows."""
        some = copy.copy(self)
        vars(some).update({k: v[rows] for k, v in vars(self).items() if isinstance(v, Tensor)})
        return some

    def return_to_best(self) -> Tensor:
        """Set each radius to that of the best perturbation, and return those to start from."""
        found = per_input(self.smallest.isfinite() & (self.smallest > 0), self.radius)
        self.radius = per_input(self.smallest, self.radius).where(found, self.radius)
        return self.best.clone()

    def observe(self, point: Point) -> Tensor:
        rows, constraint, radius = point.rows, self.constraint, self.radius[point.rows]
        self.keep(rows, point.change, point.visible, point.margin)
        steepest = _steepest(point, constraint, self.radius)
        radius, at_start = radius.flatten(), ~point.change.flatten(1).any(1)
        slope = dot(point.gradient, steepest) / radius.clamp_min(TINY)
        distance = (self._aim[rows] - point.margin) / slope.clamp_min(TINY)
        first = distance.clamp(radius / LARGEST_FIRST_JUMP**2, radius * LARGEST_FIRST_JUMP)
        new = first.where(at_start, (radius + distance).clamp(radius / 2, 2 * radius))
        new = new.where(slope > 0, radius).nan_to_num(0.0)
        # An input is finished once neither another direction nor another radius would gain much.
        aligned = dot(point.gradient, point.visible) > (1 - PRECISION) * slope * radius
        finished = _is_exact(constraint) & aligned & (self.smallest[rows] < (1 + PRECISION) * new)
        new = self._allowed(torch.minimum(new, self.smallest[rows] * (1 - 2 * OVERSHOOT)), point)
        self._growth[rows] = per_input(new / radius.clamp_min(TINY), point.x)
        self.radius[rows[new > 0]] = per_input(new[new > 0], point.x)
        return (new > 0) & ~finished

    def adapt(self, rows: Tensor, change: Tensor) -> tuple[Tensor, float]:
        return change * self._growth[rows], 1.0

    def _allowed(self, radius: Tensor, point: Point) -> Tensor:
        """Bring an image's radius within its range, and under L∞ up to a whole grey level."""
        if not self.constraint.domain.is_image:
            return radius
        below_best = (self.smallest[point.rows] * GREY_LEVELS).round() - 1
        if self.constraint.norm == "l2":
            return radius.clamp(1 / GREY_LEVELS, point.x[0].numel() ** 0.5) * (below_best > 0)
        levels = torch.minimum((radius * GREY_LEVELS).ceil(), below_best)
        return levels.clamp(0, GREY_LEVELS) / GREY_LEVELS


def _steepest(point: Point, constraint: Constraint, radii: Tensor) -> Tensor:
    """Return the allowed perturbation that would be best if the model were linear."""
    radius = radii[point.rows]
    return constraint.project(point.x, constraint.steepest(point.gradient) * radius, radius)


def _is_exact(constraint: Constraint) -> bool:
    """Return whether `_steepest` is the true optimum, which it is not for L∞ within a subspace."""
    return constraint.norm == "l2" or not constraint.subspaces
