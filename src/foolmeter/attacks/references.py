"""The floor and the ceiling that every attack is read against."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from foolmeter.attacks.ascent import Ascent, Goal
from foolmeter.attacks.base import Attack, Batch, Needs
from foolmeter.options import parsers
from foolmeter.options.base import check_settings


@dataclass(kw_only=True)
class Noise(Attack):
    """Add random signs of the full size, without any query.

    This is the control. An attack has shown something only if it flips more than noise does.
    """

    asks_label: ClassVar[bool] = False

    def perturb(self, batch: Batch) -> Tensor:
        return batch.constraint.draw(batch.x, batch.rng)


@dataclass(kw_only=True)
class WhiteBox(Attack):
    """Follow the model's own gradients, by projected gradient descent with momentum.

    An attacker who can only query has no gradients, so this is the ceiling for the other attacks.
    The method is that of Madry et al. (2018), "Towards deep learning models resistant to
    adversarial attacks".

    Attributes:
        steps: The most gradient steps for each input.
        step: The length of the first step, as a share of eps. Later steps shrink along a cosine.
        momentum: The share of the earlier direction that each step keeps.
        draws: How many passes each gradient is averaged over, for a model that answers at random.
        margin: An input is left alone once a wrong class leads by this much in log-probability.
            With None, every input gets all of the steps.
    """

    needs: ClassVar[Needs] = ("gradients",)
    asks_label: ClassVar[bool] = False
    steps: int = 20
    step: float = 1.0
    momentum: float = 0.5
    draws: int = 1
    margin: float | None = 0.5

    def __post_init__(self) -> None:
        check_settings(self, steps=parsers.count, step=parsers.positive, draws=parsers.count)
        check_settings(self, momentum=parsers.not_negative, margin=parsers.not_negative)

    @property
    def ascent(self) -> Ascent:
        return Ascent(
            self.steps, self.step, True, self.momentum, copies=self.draws, enough=self.margin
        )

    def perturb(self, batch: Batch) -> Tensor:
        model, target = batch.resources.white_box, batch.resources.target
        assert model is not None
        return self.ascent(
            [Goal(model, batch.labels, target)], batch.x, batch.constraint, batch.rng
        )
