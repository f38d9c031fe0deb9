"""The white-box attack, within eps and in its minimum-norm form."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from foolmeter.attacks.ascent import Ascent, Goal, passes
from foolmeter.attacks.base import Attack, Batch, Needs
from foolmeter.attacks.white_box.distance import FORWARD_PASSES, nearest_flip
from foolmeter.attacks.white_box.restarts import Restarts, most_passes
from foolmeter.core.constraints import Constraint
from foolmeter.options import parsers
from foolmeter.options.base import check_settings

# An ascent has this many times the steps without restarts, or where projections are inexact.
LONGER = 2


@dataclass(kw_only=True)
class WhiteBox(Attack):
    """Follow the model's own gradients. It takes a torch module, a pipeline or an ONNX file.

    An attacker who can only query has no gradients, so this is the ceiling for the other attacks.
    It is projected gradient descent (Madry et al. 2018, "Towards deep learning models resistant to
    adversarial attacks"), with adaptive steps, runs towards each rival class and restarts as in
    AutoAttack (Croce and Hein 2020). Those go only to inputs that still hold and may yet fall.

    Attributes:
        steps: The gradient steps of each ascent. There are twice as many within a band, a wavelet
            level or chosen channels.
        step: The length of the first step, as a share of eps.
        momentum: The share of the earlier direction that each step keeps.
        restarts: The most random restarts for each input.
        margin: An input is left alone once a wrong class leads by this much in log-probability.
            With None, every input gets one whole ascent and no restart.
        draws: How many passes each gradient is averaged over, for a model that answers at random.
        minimise: Whether to find each input's distance as well. That is the size of the smallest
            perturbation that flips it, whether within eps or beyond.
        distance_steps: The gradient steps for each input's distance.
    """

    needs: ClassVar[Needs] = ("gradients",)
    asks_label: ClassVar[bool] = False
    steps: int = 16
    step: float = 1.0
    momentum: float = 0.5
    restarts: int = 63
    margin: float | None = 0.1
    draws: int = 1
    minimise: bool = False
    distance_steps: int = 50

    def __post_init__(self) -> None:
        check_settings(self, steps=parsers.count, step=parsers.positive, draws=parsers.count)
        check_settings(self, momentum=parsers.not_negative, margin=parsers.not_negative)
        check_settings(self, restarts=parsers.whole_number(0), distance_steps=parsers.count)

    def perturb(self, batch: Batch) -> Tensor:
        x, constraint, ascent = batch.x, batch.constraint, self._ascent(batch.constraint)
        if not self._can_restart(constraint):
            return ascent([_goal(batch)], x, constraint, batch.rng)
        has_rivals = batch.resources.target is None and batch.resources.n_classes > 2
        parts = [
            Restarts(ascent, goal, x[rows], constraint, batch.rng, has_rivals).best(self.restarts)
            for rows, goal in _passes(batch)
        ]
        return torch.cat(parts)

    def nearest(self, batch: Batch, known: Tensor) -> Tensor:
        """Return each input's smallest flipping perturbation, given what `perturb` has made."""
        x, constraint, steps = batch.x, batch.constraint, self.distance_steps
        return torch.cat(
            [
                nearest_flip(goal, x[rows], known[rows], constraint, steps, batch.rng)
                for rows, goal in _passes(batch)
            ]
        )

    def most_passes(self, constraint: Constraint) -> int:
        """Return the most passes through the model for one input."""
        ascent = self._ascent(constraint)
        within = most_passes(ascent, self.restarts * self._can_restart(constraint))
        distance = self.minimise * (self.distance_steps + FORWARD_PASSES)
        return within * ascent.draws(constraint) + distance

    def against_random(self) -> "WhiteBox":
        """Return the settings for a model that answers at random.

        A success then needs a wide margin, to hold under draws that the attack has not seen.
        """
        return replace(self, draws=max(self.draws, 4), margin=3.0)

    def against_threshold(self) -> "WhiteBox":
        """Return the settings for a model whose scores do not say where its boundary is."""
        return (
            self if self.margin is None else replace(self, steps=LONGER * self.steps, margin=None)
        )

    def _can_restart(self, constraint: Constraint) -> bool:
        """Return whether margins can be compared, which they cannot if they are noisy."""
        return self.margin is not None and self.steps > 1 and not self._is_noisy(constraint)

    def _is_noisy(self, constraint: Constraint) -> bool:
        return self.draws > 1 or bool(constraint.jitter)

    def _ascent(self, constraint: Constraint) -> Ascent:
        steps = self.steps * (LONGER if self._is_noisy(constraint) or constraint.subspaces else 1)
        return Ascent(steps, self.step, True, self.momentum, copies=self.draws, enough=self.margin)


def _goal(batch: Batch) -> Goal:
    assert batch.resources.white_box is not None
    return Goal(batch.resources.white_box, batch.labels, batch.resources.target)


def _passes(batch: Batch) -> Iterator[tuple[Tensor, Goal]]:
    return ((rows, goals[0]) for rows, goals in passes([_goal(batch)], batch.x))
