"""The one gradient ascent loop. FGSM, PGD, momentum and the transfer attacks are its settings."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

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
    """Move one model away from ``labels``, or to ``target``. Its own label fills any gap.

    With ``weights``, one for each input and class, it is their sum with the scores that is raised.
    """

    scorer: Scorer
    labels: Tensor
    target: int | None = None
    weights: Tensor | None = None

    def loss(self, scores: Tensor) -> Tensor:
        if self.weights is None:
            return losses.log_odds(scores, self.labels, self.target).sum()
        return (self.weights * scores).sum()

    def take(self, rows: Tensor) -> "Goal":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, labels=self.labels[rows], weights=weights)

    def for_rows(self, rows: Tensor, x: Tensor) -> "Goal":
        labels = self.labels[rows]
        if (unknown := labels == FAILED).any():
            with torch.no_grad():
                labels = torch.where(unknown, self.scorer(x).argmax(1), labels)
        return replace(self.take(rows), labels=labels)


@dataclass(frozen=True)
class Ascent:
    """``step`` is a share of the radius; with ``anneal`` it falls along a cosine.

    Each step averages the gradient over ``copies`` draws of ``transform``, and blurs it by a
    Gaussian of ``smoothing`` samples. An input whose margin passes ``enough`` is left as it is.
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
        """The perturbation that climbs the sum of the goals' losses."""
        parts = [self._climb(own, x[rows], constraint, rng) for rows, own in _passes(goals, x)]
        return torch.cat(parts)

    def draws(self, constraint: Constraint) -> int:
        return max(self.copies, JITTER_DRAWS if constraint.jitter else 1)

    def gradient(
        self,
        goals: Sequence[Goal],
        x: Tensor,
        change: Tensor,
        constraint: Constraint,
        rng: torch.Generator,
    ) -> Tensor:
        """What one step from ``change`` would follow."""
        passes = _passes(goals, x)
        return torch.cat(
            [self._gradient(own, x[r], change[r], constraint, rng)[0] for r, own in passes]
        )

    def _climb(
        self, goals: list[Goal], x: Tensor, constraint: Constraint, rng: torch.Generator
    ) -> Tensor:
        result, rows = torch.zeros_like(x), torch.arange(len(x), device=x.device)
        change, velocity = torch.zeros_like(x), torch.zeros_like(x)
        for number in range(self.steps):
            gradient, margin = self._gradient(goals, x, change, constraint, rng)
            if self.enough is not None and not constraint.jitter and (margin > self.enough).any():
                going = ~(margin > self.enough)
                if not going.any():
                    break
                result[rows[~going]] = change[~going]
                rows, x, change, velocity = rows[going], x[going], change[going], velocity[going]
                gradient, goals = gradient[going], [goal.take(going) for goal in goals]
            if self.momentum:
                typical = spatial.per_input(gradient.flatten(1).abs().mean(1), x).clamp_min(TINY)
                gradient = velocity.mul_(self.momentum).addcdiv_(gradient, typical)
            share = (1 + math.cos(math.pi * number / self.steps)) / 2 if self.anneal else 1
            change = advance(x, change, gradient, self.step * share, constraint)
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
        """The summed gradient, and each input's lowest margin over the goals and draws."""
        change = change.detach().requires_grad_()
        total, lowest = torch.zeros_like(x), x.new_full((len(x),), torch.inf)
        for _ in range(self.draws(constraint)):
            for goal in goals:
                seen = x + constraint.land(change, rng)
                scores = goal.scorer(self.transform(seen, rng) if self.transform else seen)
                total += torch.autograd.grad(goal.loss(scores), change)[0].nan_to_num(0.0, 0.0, 0.0)
                margin = losses.margin(scores.detach(), goal.labels, goal.target)
                lowest = torch.minimum(lowest, margin.to(lowest))
        if self.smoothing:
            total = spatial.blur(total, 2 * math.ceil(3 * self.smoothing) + 1, self.smoothing)
        return total, lowest


def advance(
    x: Tensor,
    change: Tensor,
    gradient: Tensor,
    step: float,
    constraint: Constraint,
    radius: Tensor | None = None,
) -> Tensor:
    """One projected step of steepest ascent, by that share of the radius."""
    radius = constraint.radius(x) if radius is None else radius
    return constraint.project(
        x, change.addcmul(step * radius, constraint.steepest(gradient)), radius
    )


def _passes(goals: Sequence[Goal], x: Tensor) -> Iterator[tuple[Tensor, list[Goal]]]:
    """Rows that are few enough to differentiate at once, with their goals."""
    size = max(1, VALUES_PER_PASS // x[0].numel())
    for rows in torch.arange(len(x), device=x.device).split(size):
        yield rows, [goal.for_rows(rows, x[rows]) for goal in goals]


ONE_STEP = Ascent()
