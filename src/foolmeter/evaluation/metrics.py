"""Rates with 95% intervals, from the judge's rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foolmeter.core.records import FAILED, Record, Rows
from foolmeter.evaluation.figures import Attacked, Clean, CurvePoint, Robustness

RESAMPLES = 2000
Z = 1.959964
Interval = list[float]


def wilson(rate: float, count: float) -> Interval:
    centre = (rate + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * np.sqrt(rate * (1 - rate) / count + Z**2 / (4 * count**2)) / (1 + Z**2 / count)
    return [max(0.0, min(rate, float(centre - half))), min(1.0, max(rate, float(centre + half)))]


def mean_rate(
    hits: np.ndarray, strata: Rows, subjects: np.ndarray | None
) -> tuple[float, Interval]:
    """Return the mean over strata of the share of hits, with its interval.

    That is Wilson's interval, widened to hold the one from resampling whole subjects. A bootstrap
    alone is too narrow with few subjects, and empty at 0% and 100%.
    """
    strata = np.unique(strata, return_inverse=True)[1]
    people = (
        np.zeros_like(strata) if subjects is None else np.unique(subjects, return_inverse=True)[1]
    )
    counts, wins = np.zeros((2, people.max() + 1, strata.max() + 1))
    np.add.at(counts, (people, strata), 1)
    np.add.at(wins, (people, strata), hits)
    sizes = counts.sum(0)
    rate = float((wins.sum(0) / sizes).mean())
    low, high = wilson(rate, len(sizes) ** 2 / (1 / sizes).sum())
    if (n := len(counts)) > 1:
        draws = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES)
        with np.errstate(invalid="ignore"):
            resampled = np.nanmean((draws @ wins) / (draws @ counts), axis=1)
        lower, upper = np.quantile(resampled, [0.025, 0.975])
        low, high = min(low, float(lower)), max(high, float(upper))
    return rate, [low, high]


@dataclass(frozen=True)
class Metrics:
    """The clean predictions, the true labels and the subjects that a run is measured against."""

    before: Rows
    y: Rows | None = None
    subjects: np.ndarray | None = None
    target: int | None = None

    def only(self, mask: np.ndarray) -> "Metrics":
        return Metrics(
            self.before[mask], None if self.y is None else self.y[mask], None, self.target
        )

    def clean(self) -> Clean:
        """Return the figures of the clean predictions."""
        answered = self.before != FAILED
        chance = None if self.y is None else 1 / len(np.unique(self.y))
        counts: Record = {"n": len(answered), "errors": int((~answered).sum()), "chance": chance}
        return Clean(**counts, **self._accuracies(self.before == self.y, answered))

    def run(self, after: Rows, untested: np.ndarray | bool = False) -> Attacked:
        """Return one attack's figures.

        Inputs on which the model failed are left out of the flip rate. Neither those nor the
        ``untested`` ones are robust.
        """
        answered = (self.before != FAILED) & (after != FAILED)
        figures: Record = {"errors": int((~answered).sum())}
        figures |= self._rate("flip_rate", after != self.before, answered)
        figures |= self._accuracies(after == self.y, answered)
        robust = (after == self.y) & (self.before == self.y) & ~np.asarray(untested)
        figures |= self._accuracies(robust, np.ones_like(answered), "robust_")
        if self.target is not None:
            others = answered & (self.before != self.target)
            figures |= self._rate("target_rate", after == self.target, others)
        return Attacked(**figures)

    def worst_case(
        self,
        afters: Sequence[Rows],
        others: Sequence[Rows] = (),
        untested: np.ndarray | bool = False,
    ) -> Robustness:
        """Take each input's worst outcome. A robust one is right before and after every attack.

        Args:
            afters: Each attack's predictions, with `FAILED` where the model failed.
            others: Further predictions, whose flips count but which need not cover every input.
            untested: Whether some attack did not really run on each input.
        """
        flipped, everyone = self.flipped([*afters, *others]), np.ones(len(self.before), dtype=bool)
        answered = (self.before != FAILED) & (np.stack(afters) != FAILED).all(0)
        figures = self._rate("flip_rate", flipped, flipped | answered)
        if self.target is not None:
            reached = (np.stack([*afters, *others]) == self.target).any(0)
            among = (reached | answered) & ~np.isin(self.before, [self.target, FAILED])
            figures |= self._rate("target_rate", reached, among)
        standing = ((self.before == self.y) | (self.before == FAILED)) & ~flipped
        at_most = self._accuracies(standing, everyone)["balanced_accuracy"]
        figures |= self._accuracies(
            standing & answered & ~np.asarray(untested), everyone, "robust_"
        )
        return Robustness(**figures, robust_balanced_accuracy_at_most=at_most)

    def flipped(self, afters: Sequence[Rows]) -> np.ndarray:
        """Return whether any of these predictions differs from each input's clean one."""
        stacked = np.stack(afters)
        return ((stacked != self.before) & (stacked != FAILED)).any(0) & (self.before != FAILED)

    def _accuracies(self, right: np.ndarray, among: np.ndarray, prefix: str = "") -> Record:
        among = among & (self.y is not None)
        plain = self._rate(f"{prefix}accuracy", right, among)
        return plain | self._rate(f"{prefix}balanced_accuracy", right, among, self.y)

    def _rate(
        self, name: str, hits: np.ndarray, among: np.ndarray, strata: Rows | None = None
    ) -> Record:
        if not among.any():
            return {name: None, f"{name}_interval": None}
        strata = np.zeros(len(among), dtype=np.int64) if strata is None else strata
        subjects = None if self.subjects is None else self.subjects[among]
        rate, interval = mean_rate(hits[among], strata[among], subjects)
        return {name: rate, f"{name}_interval": interval}


def at_chance(clean: Clean) -> bool:
    """Return whether the model's clean figures cannot be told from those of guessing."""
    bounds = clean.balanced_accuracy_interval
    return bounds is not None and clean.chance is not None and bounds[0] <= clean.chance < 1


def queries_to_halve(curve: Sequence[CurvePoint], clean: float, chance: float) -> int | None:
    """Return the first measured budget that leaves at most half of the margin over chance."""
    halfway = (clean + chance) / 2
    return next((p.queries for p in curve if (p.robust_balanced_accuracy or 0) <= halfway), None)
