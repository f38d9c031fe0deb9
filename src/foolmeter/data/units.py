"""Check a signal's stated unit against its amplitude, and let ``--unit`` correct it."""

import math

import numpy as np

from foolmeter.core import progress
from foolmeter.core.domain import VOLTS_PER_UNIT, unit_factor
from foolmeter.core.errors import InputError

# The standard deviation of one channel of EEG over about a second, in volts.
LEAST_VOLTS, USUAL_VOLTS, MOST_VOLTS = 1e-7, 2e-5, 2e-3
PIECES_LOOKED_AT = 32


def amplitude(pieces: np.ndarray) -> float | None:
    """Return the median standard deviation over time in ``(pieces, channels, times)``.

    Offsets, artefacts and flat channels do not move it. It is None if every channel is flat.
    """
    some = pieces[:: max(1, len(pieces) // PIECES_LOOKED_AT)].astype(np.float64)
    with np.errstate(invalid="ignore"):
        spreads = (some - some[..., :1]).std(-1)
    return float(np.median(spreads[spreads > 0])) if (spreads > 0).any() else None


def _is_plausible(spread: float, unit: str) -> bool:
    return LEAST_VOLTS <= spread * VOLTS_PER_UNIT[unit] <= MOST_VOLTS


def _decades_off(spread: float, unit: str) -> float:
    return abs(math.log10(spread * VOLTS_PER_UNIT[unit] / USUAL_VOLTS))


def settle_unit(
    name: str,
    spread: float | None,
    stated: str | None,
    given: str | None,
    stored: str | None = None,
) -> tuple[float, str | None]:
    """Return a factor for a signal's values, and their unit after it is applied.

    ``spread`` is the signal's `amplitude` in its ``stated`` unit, and ``given`` is ``--unit``.
    MNE converts to volts from the unit that a file's numbers are ``stored`` in. A correction may
    therefore be meant for the numbers before or after that, and the likelier of the two is taken.
    A stated unit that the amplitude rules out becomes unknown, so that no eps is scaled by it.
    """
    if spread is None or stated not in VOLTS_PER_UNIT:
        return 1.0, given or stated
    factors = (1.0, unit_factor(stated, stored))
    if given is None:
        if _is_plausible(spread, stated):
            return 1.0, stated
        units = [unit for unit in VOLTS_PER_UNIT if _is_plausible(spread * factors[1], unit)]
        units += [unit for unit in VOLTS_PER_UNIT if _is_plausible(spread, unit)]
        progress.warn(
            f"The amplitude of {name} is about {spread:.3g} {stated}, and EEG lies between 0.1 uV "
            "and 2 mV, so its unit is taken as unknown. State the true unit with --unit"
            + (f", such as --unit {units[0]}." if units else ".")
        )
        return 1.0, None
    if given == stated and _is_plausible(spread, stated):
        return 1.0, stated
    factor = min(factors, key=lambda one: _decades_off(spread * one, given))
    if _is_plausible(spread, stated) and not _is_plausible(spread * factor, given):
        raise InputError(
            f"{name} gives its unit as {stored or stated}, which suits its amplitude of about "
            f"{spread:.3g} {stated}, and --unit {given} does not. To convert the data, use "
            f"--scaling {given}."
        )
    return factor, given
