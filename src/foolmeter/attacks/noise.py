"""Random noise, which is the floor that every attack is read against."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from foolmeter.attacks.base import Attack, Batch


@dataclass(kw_only=True)
class Noise(Attack):
    """Add random signs of the full size, without any query.

    This is the control. An attack has shown something only if it flips more than noise does.
    """

    asks_label: ClassVar[bool] = False

    def perturb(self, batch: Batch) -> Tensor:
        return batch.constraint.draw(batch.x, batch.rng)
