"""Attacks made on the attacker's own models."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from foolmeter.attacks.ascent import ONE_STEP, Ascent, Goal
from foolmeter.attacks.base import Attack, Batch, Needs
from foolmeter.attacks.resources import AttackerResources, Surrogate
from foolmeter.attacks.transforms import vary_image, vary_signal
from foolmeter.core.domain import Domain
from foolmeter.core.errors import InputError, listed
from foolmeter.core.records import FAILED
from foolmeter.options import parsers
from foolmeter.options.base import check_settings

IMAGE_TRANSFER = Ascent(10, 0.25, momentum=1.0, transform=vary_image, copies=2, smoothing=0.7)
SIGNAL_TRANSFER = Ascent(10, 0.25, momentum=1.0, transform=vary_signal, copies=2)


def transfer_ascent(domain: Domain) -> Ascent:
    return IMAGE_TRANSFER if domain.is_image else SIGNAL_TRANSFER


def goal_on(surrogate: Surrogate, labels: Tensor, target: int | None) -> Goal:
    """A surrogate of other classes can only be moved away from its own label."""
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
        resources = batch.resources
        goals = [goal_on(one, batch.labels, resources.target) for one in resources.surrogates]
        return self._ascent(batch.constraint.domain)(goals, batch.x, batch.constraint, batch.rng)

    def _ascent(self, domain: Domain) -> Ascent:
        return ONE_STEP


@dataclass(kw_only=True)
class Transfer(FGSM):
    """Take several steps on the attacker's own models, with the known aids to transfer.

    These are momentum (Dong et al. 2018, "Boosting adversarial attacks with momentum") and random
    transformations of the input: block shuffling and rotation for images (Wang et al. 2024), and
    random gains for each frequency for epochs. Give the models as ``surrogate``.

    Attributes:
        steps: The number of gradient steps.
        copies: How many transformed copies of the input each gradient is averaged over.
    """

    steps: int = 10
    copies: int = 2

    def __post_init__(self) -> None:
        check_settings(self, steps=parsers.count, copies=parsers.count)

    def _ascent(self, domain: Domain) -> Ascent:
        step = min(1.0, 2.5 / self.steps)
        return replace(transfer_ascent(domain), steps=self.steps, step=step, copies=self.copies)
