"""Check and convert the values of options. Each parser takes a flag's name and its value."""

import math
import re
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from foolmeter.core.domain import VOLTS_PER_UNIT, standard_unit
from foolmeter.core.eps_spelling import parse_eps
from foolmeter.core.errors import InputError, look_up
from foolmeter.core.labels import label_text

Parser = Callable[[str, Any], Any]
MOST_CLASSES = 100_000
_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*"
_SPAN = re.compile(rf"{_NUMBER}(?:-|–|:|,|to){_NUMBER}(?:s|hz)?", re.IGNORECASE)


def text(flag: str, value: Any) -> str:
    return str(value).strip()


def lower(flag: str, value: Any) -> str:
    return str(value).strip().lower()


def label(flag: str, value: Any) -> str:
    return label_text(value)


def path(flag: str, value: Any) -> Path:
    return Path(value).expanduser()


def several(flag: str, value: Any) -> tuple[Any, ...]:
    """Parse a repeatable option, which is given once or as a list."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def eps_texts(flag: str, value: Any) -> tuple[str, ...]:
    """Parse one eps or several. Each is kept once, as it was written."""
    found = tuple(dict.fromkeys(text(flag, one) for one in several(flag, value)))
    for one in found:
        parse_eps(one)
    return found


def one_of(*choices: str) -> Parser:
    """Return a parser of one of these words, in any letter case."""
    table = {choice: choice for choice in choices}
    return lambda flag, value: look_up(table, str(value), flag.replace("-", " "))


def whole_number(least: int, most: float = math.inf) -> Parser:
    def parse(flag: str, value: Any) -> int:
        if not isinstance(value, Integral) or not least <= int(value) <= most:
            wanted = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
            raise InputError(f"--{flag} must be a whole number {wanted}, not {value!r}.")
        return int(value)

    return parse


def number(is_valid: Callable[[float], bool], wanted: str) -> Parser:
    """Return a parser of numbers that pass a test, which ``wanted`` describes for the error."""

    def parse(flag: str, value: Any) -> float:
        if not isinstance(value, Real) or not is_valid(float(value)):
            raise InputError(f"--{flag} must be {wanted}, not {value!r}.")
        return float(value)

    return parse


positive = number(lambda value: 0 < value < math.inf, "a number above zero")
share = number(lambda value: 0 <= value < 1, "at least 0 and under 1")


def span(flag: str, value: Any, example: str) -> tuple[float, float]:
    """Return two finite, rising numbers, from ``"8-30"``, ``"-0.2..0.8"`` or a pair."""
    try:
        is_text = isinstance(value, str)
        match = _SPAN.fullmatch(value.strip().replace("..", ":")) if is_text else None
        low, high = map(float, match.groups() if match else [] if is_text else value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot read --{flag} {value!r}. Write it in {example}.") from error
    if not -math.inf < low < high < math.inf:
        raise InputError(f"--{flag} must rise from its first number to its second, not {value}.")
    return low, high


def window(flag: str, value: Any) -> tuple[float, float]:
    return span(flag, value, "seconds from each event, such as -0.2..0.8")


def band(flag: str, value: Any) -> tuple[float, float]:
    """Return the edges of a frequency band in Hz."""
    low, high = span(flag, value, "Hz, such as 8-30")
    if low < 0:
        raise InputError(f"--{flag} must not start below 0 Hz, as {value} does.")
    return low, high


def names(flag: str, value: Any) -> tuple[str, ...]:
    """Return the names in a list, or in a text that separates them with commas."""
    items = value.split(",") if isinstance(value, str) else value
    return tuple(name for item in items if (name := label_text(item).strip()))


def names_or_range(flag: str, value: Any) -> tuple[str, ...]:
    """Return names as `names` does, or the numbers of a range such as ``"0..999"``."""
    if not (isinstance(value, str) and (ends := re.fullmatch(r"\s*(\d+)\.\.(\d+)\s*", value))):
        return names(flag, value)
    first, last = int(ends[1]), int(ends[2])
    if not 0 < last - first < MOST_CLASSES:
        raise InputError(f"The range {value} must rise, and hold under {MOST_CLASSES:,} numbers.")
    return tuple(map(str, range(first, last + 1)))


def events(flag: str, value: Any) -> tuple[tuple[str, str], ...]:
    """Pair each event to keep with its label, from ``"T1=left,T2"``, a list or a dict."""
    if isinstance(value, Mapping):
        return tuple((label_text(event), label_text(new)) for event, new in value.items())
    pairs = (item.partition("=") for item in names(flag, value))
    return tuple((event.strip(), new.strip() or event.strip()) for event, _, new in pairs)


def unit(*others: str) -> Parser:
    """Return a parser of a voltage unit in any spelling, or of one of the ``others``."""

    def parse(flag: str, value: Any) -> str:
        found = lower(flag, value) if lower(flag, value) in others else standard_unit(str(value))
        if found not in (choices := [*VOLTS_PER_UNIT, *others]):
            raise InputError(f"--{flag} must be one of {', '.join(choices)}, not {value!r}.")
        return found

    return parse


count = whole_number(1)
query_budget = whole_number(0, 10**9)
not_negative = number(lambda value: 0 <= value < math.inf, "a number of at least zero")
architecture = one_of("eegnet", "deep", "shallow", "cnn")
synthesis_noise = one_of("white", "band", "literal")
