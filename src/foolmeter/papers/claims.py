"""A verdict on a claim, from paired differences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foolmeter.core.records import Record

NOT_LEVELLED = "training had not levelled off"
CELL_FAILED = "a cell that it needs failed"
SMOKE = "a smoke run only shows that everything works"


def mean_interval(values: Sequence[float] | np.ndarray, coarse: bool = False) -> list[float] | None:
    """Student's 95% interval. Differences of ``coarse`` outcomes, 0 or 1, often have no spread at
    all, so half an observation is added at each extreme, as Agresti and Min do.
    """
    from scipy.stats import t

    if (count := len(values)) < 2:
        return None
    mean = float(np.mean(values))
    variance = (np.var(values) * count + coarse) / (count - 1)
    half = float(t.ppf(0.975, count - 1) * np.sqrt(variance / count))
    return [max(-1.0, mean - half), min(1.0, mean + half)] if coarse else [mean - half, mean + half]


@dataclass(frozen=True)
class Claim:
    """It holds if ``measure`` is surely above ``bound``, or with ``below`` surely under it."""

    text: str
    measure: str
    published: str = ""
    bound: float = 0.0
    below: bool = False
    ours: bool = False

    def judged(
        self,
        values: Sequence[float] | np.ndarray,
        obstacle: str | None = None,
        coarse: bool = False,
    ) -> Record:
        """``values`` are shares, one for each independent unit. An obstacle forbids a verdict."""
        interval = mean_interval(values, coarse)
        verdict, reason = "inconclusive", obstacle or "there are too few measurements"
        if obstacle is None and interval is not None:
            if interval[0] <= self.bound <= interval[1]:
                reason = "the interval allows both answers"
            else:
                holds = (interval[0] > self.bound) != self.below
                verdict, reason = "holds" if holds else "does not hold", ""
        test = f"{'under' if self.below else 'above'} {100 * self.bound:g}"
        return {
            "claim": self.text,
            "measure": f"{self.measure}; it should be {test}",
            "published": self.published,
            "ours": self.ours,
            "estimate": float(np.mean(values)) if len(values) else None,
            "interval": interval,
            "n": len(values),
            "verdict": verdict,
            "reason": reason,
        }
