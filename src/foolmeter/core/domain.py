"""Describe the kind of an input and its unit. Every batch is ``(n, channels, *axes)``."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

GREY_LEVELS = 255
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
VOLTS_PER_UNIT = {"V": 1.0, "mV": 1e-3, "uV": 1e-6, "nV": 1e-9}


@dataclass(frozen=True)
class Domain:
    """The kind of input that a data set holds. ``sfreq`` is in Hz.

    Signals have one trailing axis and no bounds. Images have two, and 256 levels from 0 to 1.
    """

    channels: int
    axes: int
    sfreq: float | None = None
    unit: str | None = None
    ch_names: tuple[str, ...] = ()

    @property
    def is_image(self) -> bool:
        return self.axes == 2

    @property
    def noun(self) -> str:
        """The word for these inputs in messages."""
        return "images" if self.is_image else "epochs"

    def clip(self, x: "Tensor") -> "Tensor":
        """Keep values inside the domain's bounds, if it has any."""
        return x.clamp(0, 1) if self.is_image else x

    def storable(self, x: "Tensor") -> "Tensor":
        """Return the nearest batch that a file could hold, which for images means 8 bits."""
        return (
            (x * GREY_LEVELS).round_().clamp_(0, GREY_LEVELS).div_(GREY_LEVELS)
            if self.is_image
            else x
        )


def unit_factor(source: str | None, destination: str | None) -> float:
    """Return the factor from one voltage unit to another, or 1 unless both are known."""
    if source in VOLTS_PER_UNIT and destination in VOLTS_PER_UNIT:
        return VOLTS_PER_UNIT[source] / VOLTS_PER_UNIT[destination]
    return 1.0


def standard_unit(text: str) -> str:
    """Respell ``µV``, ``microvolts`` and the like. Other units are returned as they are."""
    short = text.strip().casefold().replace("μ", "u").removesuffix("s")
    for word, letter in {"micro": "u", "milli": "m", "nano": "n", "volt": "v"}.items():
        short = short.replace(word, letter)
    return {unit.lower(): unit for unit in VOLTS_PER_UNIT}.get(short, text.strip())
