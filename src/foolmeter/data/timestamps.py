"""Work out a recording's sampling rate, and where it lost data, from its timestamps.

Timestamps of wireless headsets are rounded, repeated, and late in bursts. Neither their median step
nor the number of rows over the duration gives the rate. A late sample is followed by early ones,
whereas lost samples delay every later one, and that is how the two are told apart here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foolmeter.core.records import Rows

USUAL_RATES = (100, 125, 128, 160, 200, 220, 250, 256, 300, 500, 512, 600, 1000, 1024, 2000, 2048)
# A clock may be this far from its nominal rate. 250 and 256 Hz are 2.4% apart.
CLOCK_ERROR = 0.008
# A delay that is not made up within this many samples is a loss.
CATCH_UP = 256
# A loss of fewer samples than this cannot be told from a slip of the clock.
SHORTEST_GAP = 2.5


@dataclass(frozen=True)
class Timing:
    """What timestamps show. ``period`` is the time between samples, in the timestamps' unit.

    ``gaps`` are the samples that follow lost data or a reset of the clock. ``is_steady`` says that
    the other steps differ by little more than rounding, so that the period can be trusted as it is.
    """

    period: float
    gaps: Rows
    is_steady: bool


def timing_of(stamps: np.ndarray) -> Timing | None:
    """Analyse ``(samples,)`` timestamps. Return None if they do not rise."""
    if len(stamps) < 2 or not np.isfinite(stamps).all():
        return None
    stamps = stamps - stamps[0]
    steps = np.diff(stamps)
    if not (period := _rough_period(stamps, steps)) > 0:
        return None
    # The search for a catch-up must be longer than the bursts in which samples arrive.
    reach = max(CATCH_UP, 4 * len(steps) // max(1, np.count_nonzero(steps > period / 2)))
    odd = np.flatnonzero((steps > 1.6 * period) | (steps < -reach * period))
    lost = np.zeros(len(odd))
    for _ in range(2 if len(odd) else 0):
        lost = _lost_time(stamps, odd, period, reach)
        period = (stamps[-1] - lost.sum()) / len(steps)
    if not (period := (stamps[-1] - lost.sum()) / len(steps)) > 0:
        return None
    uneven = np.count_nonzero(np.abs(steps - period) > 0.75 * period) - np.count_nonzero(lost)
    gaps = odd[np.abs(lost) > SHORTEST_GAP * period] + 1
    return Timing(float(period), gaps, uneven <= len(steps) / 100)


def _rough_period(stamps: np.ndarray, steps: np.ndarray) -> float:
    """Return the mean of the ordinary steps, or if samples come in bursts, the median slope."""
    lag, stride = max(1, min(4 * CATCH_UP, len(steps) // 8)), max(1, len(steps) // 10_000)
    slope = float(np.median(stamps[lag::stride] - stamps[:-lag:stride])) / lag
    some = steps[: 100 * CATCH_UP]
    ordinary = some[np.abs(some - slope) < 0.6 * slope]
    return float(ordinary.mean()) if len(ordinary) > 0.75 * len(some) else slope


def _lost_time(stamps: np.ndarray, odd: Rows, period: float, reach: int) -> np.ndarray:
    """Return, for each of the ``odd`` steps, the delay that the next samples do not make up."""
    from scipy.ndimage import minimum_filter1d

    delay = stamps - period * np.arange(len(stamps))
    least_ahead = minimum_filter1d(delay, reach, mode="nearest", origin=-(reach // 2))
    excess, lasting = delay[odd + 1] - delay[odd], least_ahead[odd + 1] - least_ahead[odd]
    lasting = np.where(lasting > period / 2, np.minimum(lasting, excess), 0)
    return np.where(excess < 0, excess, lasting)


def nominal_rate(measured: float, is_steady: bool, device_rates: Sequence[float]) -> float | None:
    """Return the rate in Hz that a ``measured`` one supports, or None if it supports none.

    That is one of the device's rates or a usual one, within a clock's error. Steady timestamps may
    also show any other rate.
    """

    def nearest(rates: Sequence[float], error: float) -> float | None:
        close = [rate for rate in rates if abs(measured / rate - 1) <= error]
        return float(min(close, key=lambda rate: abs(rate - measured))) if close else None

    if rate := nearest(device_rates, CLOCK_ERROR):
        return rate
    if not is_steady:
        return None if device_rates else nearest(USUAL_RATES, CLOCK_ERROR)
    whole = [max(1, round(measured))]
    exact = nearest(USUAL_RATES, 1e-3) or nearest(whole, 2e-4)
    return exact or nearest(USUAL_RATES, CLOCK_ERROR) or nearest(whole, 1e-3) or round(measured, 2)
