"""Read the spellings of ``--eps``. Nothing here needs the data, or loads torch."""

import math
import re

from foolmeter.core.domain import VOLTS_PER_UNIT, standard_unit
from foolmeter.core.errors import InputError

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_SPELLING = re.compile(rf"({_NUMBER})(?:\s*/\s*({_NUMBER}))?\s*(%|[^\W\d]*)", re.IGNORECASE)


def parse_eps(text: str) -> tuple[float, str]:
    """Return the amount and its unit: ``""``, ``"sd"``, ``"%"`` or a voltage."""
    match = _SPELLING.fullmatch(text.strip())
    unit = standard_unit(match[3].lower()) if match else None
    if match is None or unit not in {"", "sd", "%", *VOLTS_PER_UNIT}:
        raise InputError(
            f"Cannot read --eps {text!r}. Write a positive number in the data's units (0.5, "
            "8/255), a multiple of its standard deviation (0.1sd), a voltage (1uV), or a share of "
            "each input's norm (5%)."
        )
    numerator, denominator = float(match[1]), float(match[2] or 1)
    if not (0 < numerator < math.inf and 0 < denominator < math.inf):
        raise InputError(f"--eps must be above zero and finite, not {text}.")
    return numerator / denominator, unit or ""
