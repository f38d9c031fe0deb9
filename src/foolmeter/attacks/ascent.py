"""The one gradient ascent loop. FGSM, PGD, momentum and the transfer attacks are its settings."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from foolmeter.attacks.resources import Scorer
from foolmeter.core import losses, spatial
from foolmeter.core.constraints import Constraint
from foolmeter.core.distortion import TINY
from foolmeter.core.records import FAILED

VALUES_PER_PASS = 2**20
JITTER_DRAWS = 4
Transform = Callable[[Tensor, torch.Generator], Tensor]


@dataclass(frozen=True)
class Goal:
    """What an ascent wants of one model.

    Attributes:
        scorer: The model, from a batch to differentiable scores.
        labels: ``(n,)``, the class to move each input away from. Where it is `FAILED`, the model's
            own prediction is taken.
        target: The class to move towards instead.
        weights: ``(n, classes)``. If given, the loss is their weighted sum of the scores.
        rivals: ``(n,)``. If given, the loss and the margin are each of these classes' lead over
            the label.
        sharp: Whether the loss is the margin itself, and not the log-odds, which blend all classes.
    """

    scorer: Scorer
    labels: Tensor
    target: int | None = None
    weights: Tensor | None = None
    rivals: Tensor | None = None
    sharp: bool = False

    def loss(self, scores: Tensor) -> Tensor:
        if self.rivals is not None or self.sharp:
            return self.margin(scores).sum()
        if self.weights is None:
            return losses.log_odds(scores, self.labels, self.target).sum()
        return (self.weights * scores).sum()

    def margin(self, scores: Tensor) -> Tensor:
        """Return how far each input is past the boundary, in the units of the scores."""
        if self.rivals is None:
            return losses.margin(scores, self.labels, self.target)
        return scores.gather(1, torch.stack([self.labels, self.rivals], 1)).diff()[:, 0]

    def take(self, rows: Tensor) -> "Goal":
        weights = None if self.weights is None else self.weights[rows]
        rivals = None if self.rivals is None else self.rivals[rows]
        return replace(self, labels=self.labels[rows], weights=weights, rivals=rivals)

    def for_rows(self, rows: Tensor, x: Tensor) -> "Goal":
        labels = self.labels[rows]
        if (unknown := labels == FAILED).any():
            with torch.no_grad():
                labels = torch.where(unknown, self.scorer(x).argmax(1), labels)
        return replace(self.take(rows), labels=labels)


class Point(NamedTuple):
    """Where an ascent stands, for the rows that are still going.

    Attributes:
        rows: Their positions among the rows that the ascent began with.
        x: The clean inputs.
        change: The perturbations.
        visible: The perturbations as the model saw them, after any rounding.
        margin: How far each is past the boundary.
        gradient: The gradient of the loss there.
    """

    rows: Tensor
    x: Tensor
    change: Tensor
    visible: Tensor
    margin: Tensor
    gradient: Tensor


class Controller:
    """Steers one ascent. This one keeps the radius, and stops at a margin above ``enough``."""

    def __init__(self, x: Tensor, constraint: Constraint, enough: float | None = None) -> None:
        self.constraint, self.radius, self.enough = constraint, constraint.radius(x), enough

    def visible(self, rows: Tensor, x: Tensor, change: Tensor) -> Tensor:
        """Return the perturbation at which the next gradient is taken."""
        return change

    def observe(self, point: Point) -> Tensor | None:
        """Take note of a point, and return which of its rows go on, or None for all of them."""
        return None if self.enough is None else ~(point.margin > self.enough)

    def adapt(self, rows: Tensor, change: Tensor) -> tuple[Tensor, float | Tensor]:
        """Return the perturbation that the next step starts from, and a factor on its length."""
        return change, 1.0


@dataclass(frozen=True)
class Ascent:
    """The settings of a projected gradient ascent.

    Attributes:
        steps: The most steps.
        step: The length of a step, as a share of the radius.
        anneal: Whether the steps shrink along a cosine.
        momentum: The share of the earlier direction that each step keeps.
        transform: A random change of the input, which each gradient is taken through.
        copies: The number of such changes that each gradient is summed over.
        smoothing: The width in samples of a Gaussian that blurs the gradient.
        enough: The margin above which an input is left as it is.
    """

    steps: int = 1
    step: float = 1.0
    anneal: bool = False
    momentum: float = 0.0
    transform: Transform | None = None
    copies: int = 1
    smoothing: float = 0.0
    enough: float | None = None

    def __call__(
        self, goals: Sequence[Goal], x: Tensor, constraint: Constraint, rng: torch.Generator
    ) -> Tensor:
        """Return the perturbation that climbs the sum of the goals' losses."""
        enough = None if constraint.jitter else self.enough
        parts = [
            self.climb(own, x[rows], Controller(x[rows], constraint, enough), rng)
            for rows, own in passes(goals, x)
        ]
        return torch.cat(parts)

    def draws(self, constraint: Constraint) -> int:
        """Return how many passes through each goal's model one gradient takes."""
        return max(self.copies, JITTER_DRAWS if constraint.jitter else 1)

    def gradient(
        self,
        goals: Sequence[Goal],
        x: Tensor,
        change: Tensor,
        constraint: Constraint,
        rng: torch.Generator,
    ) -> Tensor:
        """Return the gradient that one step from ``change`` would follow."""
        return torch.cat(
            [
                self._gradient(own, x[r], change[r], constraint, rng)[0]
                for r, own in passes(goals, x)
            ]
        )

    def climb(
        self,
        goals: list[Goal],
        x: Tensor,
        controller: Controller,
        rng: torch.Generator,
        start: Tensor | None = None,
    ) -> Tensor:
        """Step from ``start`` on rows that fit one pass, and return where each of them stopped."""
        result, rows = torch.zeros_like(x), torch.arange(len(x), device=x.device)
        change, velocity = torch.zeros_like(x) if start is None else start, torch.zeros_like(x)
        constraint = controller.constraint
        for number in range(self.steps):
            visible = controller.visible(rows, x, change)
            gradient, margin = self._gradient(goals, x, visible, constraint, rng)
            going = controller.observe(Point(rows, x, change, visible, margin, gradient))
            if going is not None and not going.all():
                if not going.any():
                    break
                result[rows[~going]] = change[~going]
                rows, x, change, velocity = rows[going], x[going], change[going], velocity[going]
                gradient, goals = gradient[going], [goal.take(going) for goal in goals]
            if self.momentum:
                typical = spatial.per_input(gradient.flatten(1).abs().mean(1), x).clamp_min(TINY)
                gradient = velocity.mul_(self.momentum).addcdiv_(gradient, typical)
            share = (1 + math.cos(math.pi * number / self.steps)) / 2 if self.anneal else 1
            change, factor = controller.adapt(rows, change)
            step = self.step * share * factor
            change = advance(x, change, gradient, step, constraint, controller.radius[rows])
        return change if len(rows) == len(result) else result.index_copy_(0, rows, change)

    @torch.enable_grad()
    def _gradient(
        self,
        goals: list[Goal],
        x: Tensor,
        change: Tensor,
        constraint: Constraint,
        rng: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        """Return the summed gradient, and each input's lowest margin over the goals and draws."""
        change = change.detach().requires_grad_()
        total, lowest = torch.zeros_like(x), x.new_full((len(x),), torch.inf)
        for _ in range(self.draws(constraint)):
            for goal in goals:
                seen = x + constraint.land(change, rng)
                scores = goal.scorer(self.transform(seen, rng) if self.transform else seen)
                total += torch.autograd.grad(goal.loss(scores), change)[0].nan_to_num(0.0, 0.0, 0.0)
                lowest = torch.minimum(lowest, goal.margin(scores.detach()).to(lowest))
        if self.smoothing:
            total = spatial.blur(total, 2 * math.ceil(3 * self.smoothing) + 1, self.smoothing)
        return total, lowest


def advance(
    x: Tensor,
    change: Tensor,
    gradient: Tensor,
    step: float | Tensor,
    constraint: Constraint,
    radius: Tensor | None = None,
) -> Tensor:
    """Take one projected step of steepest ascent, by that share of the radius."""
    radius = constraint.radius(x) if radius is None else radius
    return constraint.project(
        x, change.addcmul(step * radius, constraint.steepest(gradient)), radius
    )


def rows_per_pass(x: Tensor) -> int:
    """Return how many inputs like those of ``x`` are differentiated at once."""
    return max(1, VALUES_PER_PASS // x[0].numel())


def passes(goals: Sequence[Goal], x: Tensor) -> Iterator[tuple[Tensor, list[Goal]]]:
    """Yield groups of rows that are few enough to differentiate at once, with their goals."""
    for rows in torch.arange(len(x), device=x.device).split(rows_per_pass(x)):
        yield rows, [goal.for_rows(rows, x[rows]) for goal in goals]


ONE_STEP = Ascent()
