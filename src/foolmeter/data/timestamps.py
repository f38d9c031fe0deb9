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
# Bursts this far apart mostly have no loss between them.
BURSTS_APART = 3
# A loss of fewer samples than this cannot be told from a slip of the clock.
SHORTEST_GAP = 2.5


@dataclass(frozen=True)
class Timing:
    """What timestamps show. ``period`` is the time between samples, in the timestamps' unit.

    ``gaps`` are the samples that follow lost data or a reset of the clock. ``is_steady`` says that
    the steps differ by little more than rounding, so that the period can be trusted as it is.
    ``is_doubtful`` says that jitter may hide losses, or that there are too few samples to tell.
    """

    period: float
    gaps: Rows
    is_steady: bool
    is_doubtful: bool


def timing_of(stamps: np.ndarray) -> Timing | None:
    """Analyse ``(samples,)`` timestamps. Return None unless they are finite and rise."""
    if len(stamps) < 2 or not np.isfinite(stamps).all():
        return None
    steps = np.diff(stamps)
    slope = _median_slope(stamps, np.arange(len(stamps)), 4 * CATCH_UP)
    some = steps[: 100 * CATCH_UP]
    ordinary = some[np.abs(some - slope) < 0.6 * slope]
    is_even = len(ordinary) > 0.75 * len(some)
    # Only the first sample of each burst tells the time. With even steps, that is every sample.
    firsts = np.flatnonzero(steps > (0.4 if is_even else 1.25) * slope) + 1
    if not slope > 0 or len(firsts) < 2:
        return None
    burst = len(steps) // len(firsts)
    period = ordinary.mean() if is_even else _median_slope(stamps, firsts, BURSTS_APART)
    # The last burst may be cut short, so it is not looked at.
    reach, (start, end) = max(CATCH_UP, 4 * burst), firsts[[0, -1]]
    odd = np.flatnonzero((steps > 1.6 * period) | (steps < -reach * period))
    odd = odd[odd < end - 1]
    for _ in range(3):
        lost = _lost_time(stamps, odd, period, reach, burst) if len(odd) else np.zeros(0)
        period = (stamps[end] - stamps[start] - lost[odd >= start].sum()) / (end - start)
    if not period > 0:
        return None
    uneven = np.count_nonzero(np.abs(steps - period) > 0.75 * period)
    gaps = odd[np.abs(lost) > SHORTEST_GAP * period] + 1
    few = len(steps) / 100
    is_jittery = uneven - np.count_nonzero(lost[steps[odd] - lost < 2 * period]) > few
    is_lossy = np.abs(lost).sum() > period * few / 2 or len(steps) < 2 * reach
    return Timing(float(period), gaps, bool(uneven <= few), bool(is_jittery and is_lossy))


def _median_slope(stamps: np.ndarray, rows: Rows, most_apart: int) -> float:
    """Return the median time for each sample, between pairs of ``rows`` that lie well apart."""
    lag, stride = max(1, min(most_apart, len(rows) // 8)), max(1, len(rows) // 10_000)
    earlier, later = rows[:-lag:stride], rows[lag::stride]
    return float(np.median((stamps[later] - stamps[earlier]) / (later - earlier)))


def _lost_time(stamps: np.ndarray, odd: Rows, period: float, reach: int, burst: int) -> np.ndarray:
    """Return, for each of the ``odd`` steps, the delay that ``reach`` samples do not make up."""
    from scipy.ndimage import minimum_filter1d

    delay = stamps - stamps[0] - period * np.arange(len(stamps))
    least_ahead = minimum_filter1d(delay, reach, mode="nearest", origin=-(reach // 2))
    excess, lasting = delay[odd + 1] - delay[odd], least_ahead[odd + 1] - least_ahead[odd]
    # A difference of less than half a period is rounding, and a small part of a burst is jitter.
    is_whole, is_part = lasting > excess - period / 2, lasting > max(0.5, 0.4 * burst) * period
    return np.select([is_whole, is_part], [excess, lasting], 0)


def nominal_rate(measured: float, timing: Timing, device_rates: Sequence[float]) -> float | None:
    """Return the rate in Hz that a ``measured`` one supports, or None if it supports none.

    That is one of the device's rates or a usual one, within a clock's error. Steady timestamps may
    also show any other rate.
    """

    def nearest(rates: Sequence[float], error: float) -> float | None:
        close = [rate for rate in rates if abs(measured / rate - 1) <= error]
        return float(min(close, key=lambda rate: abs(rate - measured))) if close else None

    if rate := nearest(device_rates, CLOCK_ERROR):
        return rate
    if not timing.is_steady:
        return None if device_rates or timing.is_doubtful else nearest(USUAL_RATES, CLOCK_ERROR)
    whole = [max(1, round(measured))]
    exact = nearest(USUAL_RATES, 3e-3) or (None if len(timing.gaps) else nearest(whole, 2e-4))
    return exact or nearest(USUAL_RATES, CLOCK_ERROR) or nearest(whole, 1e-3) or round(measured, 2)
