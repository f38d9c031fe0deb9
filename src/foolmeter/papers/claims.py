"""Judge a claim by the 95% interval of paired differences."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from foolmeter.core.records import Record

NOT_LEVELLED = "training had not levelled off"
CELL_FAILED = "a cell that it needs failed"
SMOKE = "a smoke run only shows that everything works"
Values = Sequence[float] | np.ndarray


def mean_interval(values: Values, binary: bool = False) -> list[float] | None:
    """Return Student's 95% interval for the mean, or None if there are fewer than two values.

    Differences of ``binary`` outcomes often have no spread at all, so for those half an observation
    is added at each extreme, as Agresti and Min (2005) do.
    """
    if (count := len(values)) < 2:
        return None
    variance = (np.var(values) * count + binary) / (count - 1)
    low, high = _interval(float(np.mean(values)), variance / count, count - 1)
    return [max(-1.0, low), min(1.0, high)] if binary else [low, high]


def stratified_interval(values: Values, strata: Sequence[Hashable]) -> list[float] | None:
    """Return the 95% interval for the mean of values that were drawn in fixed ``strata``.

    Only the spread within a stratum is chance, and Welch and Satterthwaite's formula gives the
    degrees of freedom. If a stratum has one value alone, this is `mean_interval`.
    """
    groups = defaultdict(list)
    for stratum, value in zip(strata, values, strict=True):
        groups[stratum].append(value)
    counts = np.array([len(group) for group in groups.values()])
    if not groups or counts.min() < 2:
        return mean_interval(values)
    shares = np.array([np.var(one, ddof=1) for one in groups.values()]) * counts / len(values) ** 2
    if not shares.any():
        return mean_interval(values)
    freedom = shares.sum() ** 2 / (shares**2 / (counts - 1)).sum()
    return _interval(float(np.mean(values)), shares.sum(), freedom)


def _interval(mean: float, variance: float, freedom: float) -> list[float]:
    from scipy.stats import t

    half = float(t.ppf(0.975, freedom) * np.sqrt(variance))
    return [mean - half, mean + half]


@dataclass(frozen=True)
class Hypothesis:
    """A claim before it is judged.

    Attributes:
        text: The claim, in a few words.
        measure: What is measured to test it.
        published: The paper's figure for that measure, if it has one.
        bound: The claim holds if the measure's whole interval lies above this.
        below: Whether the interval must lie under ``bound`` instead.
        ours: Whether it is a question that the paper does not ask.
    """

    text: str
    measure: str
    published: str = ""
    bound: float = 0.0
    below: bool = False
    ours: bool = False

    def judged(
        self,
        values: Values,
        obstacle: str | None = None,
        binary: bool = False,
        strata: Sequence[Hashable] | None = None,
    ) -> Record:
        """Return the verdict on ``values``, which are shares, one for each independent unit.

        An ``obstacle`` is a reason why no verdict can be given, whatever the values are.
        """
        interval = stratified_interval(values, strata) if strata else mean_interval(values, binary)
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
