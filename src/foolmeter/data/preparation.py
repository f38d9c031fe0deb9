"""Parse and check the options that say how data is read. Nothing here needs the data itself."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from foolmeter.core.domain import VOLTS_PER_UNIT, standard_unit
from foolmeter.core.errors import InputError
from foolmeter.core.labels import label_text

_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*"
_SPAN = re.compile(rf"{_NUMBER}(?:-|–|:|,|to){_NUMBER}(?:s|hz)?", re.IGNORECASE)


@dataclass(frozen=True)
class Preparation:
    """How to read data and turn it into a model's inputs. Each field is one option.

    ``events`` pairs each event to keep with its label. ``window`` is in seconds from the event, and
    ``filter`` and ``resample`` are in Hz. ``sfreq``, ``unit``, ``labels`` and ``bits`` state what a
    file does not. ``signal`` and ``markers`` name a stream, a variable or a column within a file.
    """

    events: tuple[tuple[str, str], ...] = ()
    window: tuple[float, float] | None = None
    filter: tuple[float, float] | None = None
    resample: float | None = None
    pick: tuple[str, ...] = ()
    scaling: str | None = None
    sfreq: float | None = None
    unit: str | None = None
    labels: Any = None
    signal: str | None = None
    markers: str | None = None
    bits: int | None = None

    @property
    def changes_signals(self) -> bool:
        return any((self.events, self.window, self.filter, self.resample, self.pick, self.scaling))

    @property
    def is_for_eeg(self) -> bool:
        return self.changes_signals or any((self.sfreq, self.unit, self.signal, self.markers))


OPTIONS = tuple(field.name for field in fields(Preparation))


def plain_name(name: str) -> str:
    """Return a name in lower case, without the dots and spaces that files pad it with."""
    return re.sub(r"\s", "", name).strip(".").casefold()


def span(option: str, value: Any, example: str) -> tuple[float, float]:
    """Return two finite, rising numbers, from ``"8-30"``, ``"-0.2..0.8"`` or a pair."""
    try:
        match = (
            _SPAN.fullmatch(value.strip().replace("..", ":")) if isinstance(value, str) else None
        )
        low, high = map(float, match.groups() if match else [] if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot read --{option} {value!r}. Write it in {example}.") from error
    if not -math.inf < low < high < math.inf:
        raise InputError(f"--{option} must rise from its first number to its second, not {value}.")
    return low, high


def band(option: str, value: Any) -> tuple[float, float]:
    """Return the edges of a frequency band in Hz."""
    low, high = span(option, value, "Hz, such as 8-30")
    if low < 0:
        raise InputError(f"--{option} must not start below 0 Hz, as {value} does.")
    return low, high


def positive(option: str, value: Any) -> float:
    """Return the value if it is a finite number above zero."""
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InputError(f"--{option} must be a number above zero, not {value!r}.")
    return float(value)


def names(value: Any) -> tuple[str, ...]:
    """Return the names in a list, or in a text that separates them with commas."""
    items = value.split(",") if isinstance(value, str) else value
    return tuple(name for item in items if (name := label_text(item).strip()))


def _events(value: Any) -> tuple[tuple[str, str], ...]:
    if isinstance(value, Mapping):
        return tuple((label_text(event), label_text(label)) for event, label in value.items())
    pairs = (item.partition("=") for item in names(value))
    return tuple((event.strip(), label.strip() or event.strip()) for event, _, label in pairs)


def _unit(option: str, value: Any, *others: str) -> str:
    unit = str(value).lower() if str(value).lower() in others else standard_unit(str(value))
    if unit not in (choices := [*VOLTS_PER_UNIT, *others]):
        raise InputError(f"--{option} must be one of {', '.join(choices)}, not {value!r}.")
    return unit


def _bits(value: Any) -> int:
    if value not in range(8, 17):
        raise InputError(f"--bits must be a whole number from 8 to 16, not {value!r}.")
    return int(value)


_READERS: dict[str, Any] = {
    "events": _events,
    "window": lambda v: span("window", v, "seconds from each event, such as -0.2..0.8"),
    "filter": lambda v: band("filter", v),
    "resample": lambda v: positive("resample", v),
    "pick": names,
    "scaling": lambda v: _unit("scaling", v, "zscore"),
    "sfreq": lambda v: positive("sfreq", v),
    "unit": lambda v: _unit("unit", v),
    "labels": lambda v: v,
    "signal": str,
    "markers": str,
    "bits": _bits,
}


def take_preparation(given: dict[str, Any]) -> Preparation:
    """Remove these options from a dict of keywords, and parse them. None means the default."""
    stated = {name: value for name in OPTIONS if (value := given.pop(name, None)) is not None}
    return Preparation(**{name: _READERS[name](value) for name, value in stated.items()})
