"""Attacks made on the attacker's own models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from foolmeter.attacks.ascent import ONE_STEP, Ascent, Controller, Goal, passes
from foolmeter.attacks.base import Attack, Batch, Needs
from foolmeter.attacks.feature_goal import MiddleFeatures
from foolmeter.attacks.generative.attack import has_aim
from foolmeter.attacks.resources import AttackerResources, Surrogate
from foolmeter.attacks.transforms import vary_image, vary_signal, vary_small_image
from foolmeter.core.constraints import Constraint
from foolmeter.core.domain import Domain
from foolmeter.core.errors import InputError, listed
from foolmeter.core.records import FAILED
from foolmeter.models.fast_generator import is_large_image
from foolmeter.options import parsers
from foolmeter.options.base import check_settings

IMAGE_TRANSFER = Ascent(10, 0.25, momentum=1.0, transform=vary_image, copies=2, smoothing=0.7)
SMALL_IMAGE_TRANSFER = Ascent(10, 0.25, momentum=1.0, transform=vary_small_image, copies=2)
FEATURE_TRANSFER = Ascent(6, 0.5, momentum=0.7)
SIGNAL_TRANSFER = Ascent(10, 0.25, momentum=1.0, transform=vary_signal, copies=2)


def transfer_ascent(domain: Domain, shape: Sequence[int]) -> Ascent:
    """Return the ascent on scores that suits inputs of ``shape``."""
    if not domain.is_image:
        return SIGNAL_TRANSFER
    return IMAGE_TRANSFER if is_large_image(shape) else SMALL_IMAGE_TRANSFER


def goal_on(surrogate: Surrogate, labels: Tensor, target: int | None) -> Goal:
    """Return the goal on a surrogate. One of other classes is moved away from its own label."""
    if surrogate.same_classes:
        return Goal(surrogate.scores, labels, target)
    return Goal(surrogate.scores, torch.full_like(labels, FAILED))


@dataclass(kw_only=True)
class FGSM(Attack):
    """Take one signed step of the full size on the attacker's own models.

    This is the fast gradient sign method of Goodfellow et al. (2015), "Explaining and harnessing
    adversarial examples". Give the models as ``surrogate``. It spends one query for each input, on
    the clean label.
    """

    needs: ClassVar[Needs] = ("surrogate",)

    def check(self, resources: AttackerResources) -> None:
        strangers = [one.name for one in resources.surrogates if not one.same_classes]
        if resources.target is not None and strangers:
            raise InputError(
                f"A targeted transfer needs surrogates with the model's classes, and "
                f"{listed(strangers)} has others. Use --attack substitute, which adapts them."
            )

    def perturb(self, batch: Batch) -> Tensor:
        return ONE_STEP(_goals(batch), batch.x, batch.constraint, batch.rng)


@dataclass(kw_only=True)
class Transfer(FGSM):
    """Take several steps with momentum on the attacker's own models, given as ``surrogate``.

    On images over 64 pixels a side, it finds out which of a surrogate's middle features carry its
    answer, and pushes those the other way on randomly shrunken copies. That builds on Wang et al.
    (2021), "Feature importance-aware transferable adversarial attacks". Otherwise it climbs the
    surrogates' scores through random changes: block shuffling for large images with a target, small
    shifts for small images, and a random gain for each frequency for epochs.

    If a ``generator`` with the same target is given, the steps start from its perturbation.

    Attributes:
        steps: The number of gradient steps. By default it is 6 on features and 10 on scores.
        copies: How many changed copies of the input each gradient is averaged over. By default
            that is one on features and two on scores.
        probes: The number of passes through each surrogate that weigh its features.
    """

    steps: int | None = None
    copies: int | None = None
    probes: int = 4

    def __post_init__(self) -> None:
        check_settings(self, steps=parsers.count, copies=parsers.count, probes=parsers.count)

    def perturb(self, batch: Batch) -> Tensor:
        x, constraint, rng = batch.x, batch.constraint, batch.rng
        middles = _middles(batch)
        ascent = FEATURE_TRANSFER if middles else transfer_ascent(constraint.domain, x.shape[1:])
        steps, copies = self.steps or ascent.steps, self.copies or ascent.copies
        step = min(1.0, ascent.step * ascent.steps / steps)
        ascent = replace(ascent, steps=steps, step=step, copies=copies)
        parts = []
        for rows, goals in passes(_goals(batch), x):
            part = x[rows]
            if middles:
                pairs = zip(middles, goals, strict=True)
                goals = [middle.goal(goal, part, self.probes, rng) for middle, goal in pairs]
            start = _start(batch.resources, part, constraint)
            parts.append(ascent.climb(goals, part, Controller(part, constraint), rng, start))
        return torch.cat(parts)


def _goals(batch: Batch) -> list[Goal]:
    resources = batch.resources
    return [goal_on(one, batch.labels, resources.target) for one in resources.surrogates]


def _middles(batch: Batch) -> list[MiddleFeatures]:
    """Return each surrogate's middle features, or none at all if the scores must be climbed."""
    if batch.resources.target is not None or not is_large_image(batch.x.shape[1:]):
        return []
    found = [MiddleFeatures.of(one, batch.x) for one in batch.resources.surrogates]
    return [one for one in found if one] if all(found) else []


def _start(resources: AttackerResources, x: Tensor, constraint: Constraint) -> Tensor | None:
    """Return the generator's perturbation, if there is one that has the attack's aim."""
    generator = resources.generator
    if generator is None or not has_aim(generator, resources):
        return None
    return constraint.project(x, generator.perturbation(x, constraint))
