"""Apply a trained generator: one forward pass for each input, and no queries."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from foolmeter.attacks.base import Attack, Batch, Needs
from foolmeter.attacks.resources import AttackerResources
from foolmeter.core.errors import InputError
from foolmeter.models.generator import Generator


def has_aim(generator: Generator, resources: AttackerResources) -> bool:
    """Return whether a generator was trained for the attack's target, or both have none."""
    own, target, classes = generator.blueprint.target, resources.target, resources.audited.classes
    if target is None or classes is None:
        return own is None
    return own in (classes.names[target], classes.labels[target])


@dataclass(kw_only=True)
class Generative(Attack):
    """The base of the attacks that apply a trained generator of one ``method``."""

    needs: ClassVar[Needs] = ("generator",)
    asks_label: ClassVar[bool] = False
    method: ClassVar[str]

    def check(self, resources: AttackerResources) -> None:
        assert resources.generator is not None and resources.audited.classes is not None
        own, classes = resources.generator.blueprint.target, resources.audited.classes
        if resources.target is not None and not has_aim(resources.generator, resources):
            raise InputError(
                f"The generator was trained {f'towards {own}' if own else 'without a target'}, so "
                f"it cannot aim at {classes.names[resources.target]}. Train one with that --target."
            )

    def perturb(self, batch: Batch) -> Tensor:
        assert batch.resources.generator is not None
        return batch.resources.generator.perturbation(batch.x, batch.constraint)


@dataclass(kw_only=True)
class WGAP(Generative):
    """Perturb each input's wavelet details with one pass of a trained generator, and no query.

    Train one with `train_generator`, and give it as ``generator``. The method is that of
    Santamaria-Pang et al. (2021), "Adversarial attacks with time-scale representations".
    """

    method: ClassVar[str] = "wgap"


@dataclass(kw_only=True)
class GAP(Generative):
    """Perturb each input's samples with one pass of a trained generator, and no query.

    Train one with ``train_generator(method="gap")``, and give it as ``generator``. The method is
    that of Poursaeed et al. (2018), "Generative adversarial perturbations".
    """

    method: ClassVar[str] = "gap"
