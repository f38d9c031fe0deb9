"""Signs that a model is being given its inputs or its labels otherwise than it expects."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from foolmeter.core.meter import Meter
from foolmeter.core.records import FAILED, Rows
from foolmeter.core.samples import Samples
from foolmeter.evaluation.metrics import Metrics, at_chance
from foolmeter.runtime.journal import Journal
from foolmeter.targets.reading import Reading
from foolmeter.targets.scaling import scaled

SCALES = {"epochs": ("1e6", "1e-6"), "images": ("imagenet", "symmetric", "255")}
SURE, SUSPECTED, LEAST_GAIN = 0.005, 0.15, 0.1
MOST_CLASSES = 50


@dataclass(frozen=True)
class Sample:
    """Some clean inputs, their true labels, and the model's answers."""

    x: Tensor
    y: Rows
    answers: Rows


def _doubt(other: Rows, answers: Rows, y: Rows) -> float:
    """Return a sign test's p-value that ``other`` is better, or 1 without a clear gain in BCA."""
    from scipy.stats import binomtest  # slow to import, and most audits never get here

    won, lost = ((a == y) & (b != y) for a, b in ((other, answers), (answers, other)))
    gain = np.mean([won[y == label].mean() - lost[y == label].mean() for label in np.unique(y)])
    trials = int(won.sum() + lost.sum())
    if gain <= LEAST_GAIN:
        return 1.0
    return float(binomtest(int(won.sum()), trials, alternative="greater").pvalue)


def better_scale(
    reading: Reading, data: Samples, sample: Sample, journal: Journal, batch_size: int
) -> tuple[str, bool]:
    """Try the usual other scalings. Name any that the model prefers, and say if that is sure."""
    found = {}
    for scale in SCALES[data.domain.noun]:
        if scale != "imagenet" or data.domain.channels == 3:
            other = replace(reading, model=scaled(reading.model, scale))
            found[scale] = (
                Meter(other, journal, batch_size).decisions(sample.x, "checks").labels.cpu().numpy()
            )
    scale = max(found, key=lambda one: (found[one] == sample.y).mean())
    if (doubt := _doubt(found[scale], sample.answers, sample.y)) >= SUSPECTED:
        return "", False
    now, then = ((answers == sample.y).mean() for answers in (sample.answers, found[scale]))
    return (
        f"With --input-scale {scale}, it gets {then:.0%} of {len(sample.y)} inputs right instead "
        f"of {now:.0%}."
    ), doubt < SURE


def best_matching(answers: Rows, truth: Rows, count: int) -> Rows | None:
    """Return the true class that each of ``count`` classes stands for among ``answers``.

    It is None unless reading the answers in that way is surely better than taking them as they are.
    """
    if count > MOST_CLASSES:
        return None
    answered = (answers != FAILED) & (truth != FAILED)
    answers, truth = answers[answered], truth[answered]
    table = np.zeros((count, count))
    np.add.at(table, (answers, truth), 1 / np.bincount(truth)[truth])
    if table.trace() >= table.max(1).sum():
        return None
    from scipy.optimize import linear_sum_assignment

    order = linear_sum_assignment(table, maximize=True)[1]
    matched = order[answers]
    if at_chance(Metrics(matched, truth).clean()) or _doubt(matched, answers, truth) >= SURE:
        return None
    return order


def better_order(answers: Rows, data: Samples) -> str | None:
    """Return a hint if the answers would be far more often right as other labels."""
    assert data.classes is not None and data.y is not None
    if (order := best_matching(answers, data.y, len(data.classes))) is None:
        return None
    right = (order[answers] == data.y)[answers != FAILED].mean()
    names = ",".join(data.classes.names[number] for number in order)
    return f"Its answers would be right {right:.0%} of the time with --classes {names}."
