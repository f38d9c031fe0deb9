"""Draw what needs white box: accuracy over the whole range of eps, and where a model is weak."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from foolmeter.evaluation.figures import CurvePoint
from foolmeter.evaluation.results import AuditResults, WorstCaseAtEps
from foolmeter.report.drawing import ALERT, GREY, INK, Picture, embedded
from foolmeter.report.verdict import half_fall
from foolmeter.report.wording import eps_axis

FEWEST_ON_SCALP, MOST_NAMED_ON_SCALP, MOST_BARS = 8, 8, 32
# MNE 1.13 renamed its montage of the 10-05 system.
MONTAGES = "colin27_1005", "standard_1005"


def by_distance(results: AuditResults) -> Picture | None:
    """Draw robust accuracy against eps, with the attacker who can only query beside it."""
    if (run := results.ceiling) is None or len(run.by_distance) < 2:
        return None
    labelled, (scale, label) = results.clean.accuracy is not None, eps_axis(run, results)
    name = "Robust balanced accuracy" if labelled else "Predictions that hold"
    figure = Figure((4.6, 3.3))
    axes = figure.subplots()
    queried = [
        w for w in results.worst_case if w.relative == run.relative and run.attack not in w.attacks
    ]

    def plot(points: Sequence[CurvePoint | WorstCaseAtEps], **style: Any) -> None:
        held = [p.robust_balanced_accuracy if labelled else 1 - (p.flip_rate or 0) for p in points]
        axes.plot([scale * p.eps for p in points], np.array(held, float), clip_on=False, **style)

    plot(run.by_distance, color=INK, label="white box")
    if queried:
        plot(queried, color=ALERT, label="queries alone", marker="o", linestyle="")
    axes.axvline(scale * run.eps, color=GREY, linestyle=":", label="audited eps")
    axes.set(xscale="log", xlabel=label, ylabel=name, ylim=(0, 1))
    decades = np.log10(run.by_distance[-1].eps / run.by_distance[0].eps)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=3)
    caption = (
        "From each input's distance: the smallest perturbation that gradients found to flip it, as "
        f"confirmed on the model. {half_fall(results)}"
    )
    return Picture(f"{name} against eps", caption, embedded(figure))


def weak_spots(results: AuditResults) -> Picture | None:
    """Draw the gradient's share at each electrode and at each frequency."""
    if (found := results.sensitivity) is None or not any(found.by_channel):
        return None
    shares, rate = np.array(found.by_channel), results.data.sfreq
    names = list(results.data.ch_names) or [str(number) for number in range(len(shares))]
    figure = Figure((9.2, 3.0))
    left, right = figure.subplots(1, 2, width_ratios=(2, 3))
    if not _scalp_map(left, names, shares):
        shown = np.sort(np.argsort(-shares)[:MOST_BARS])
        left.bar(range(len(shown)), shares[shown], color=ALERT)
        left.set_xticks(
            range(len(shown)), [names[n] for n in shown], rotation=90 * (len(shown) > 8)
        )
        left.set(xlabel="Channel", ylabel="Share of the gradient")
        left.yaxis.set_major_formatter(PercentFormatter(1))
    frequencies = np.array(found.cycles_per_sample) * (rate or 1)
    right.fill_between(frequencies, found.by_frequency, color=ALERT, linewidth=0)
    right.set(xlabel="Frequency (Hz)" if rate else "Cycles per sample", ylabel="Share of its power")
    right.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    right.margins(x=0)
    right.set_ylim(bottom=0)
    strongest = ", ".join(names[number] for number in np.argsort(-shares)[:3])
    caption = (
        "Where a small change moves the model's scores most, from its gradient on clean epochs. "
        f"The most sensitive channels are {strongest}."
    )
    return Picture("Where the model is weak", caption, embedded(figure), wide=True)


def _scalp_map(axes: Axes, names: list[str], shares: np.ndarray) -> bool:
    """Draw the shares on a head, and return whether the 10-05 system knows enough of the names."""
    import mne

    montage = mne.channels.make_standard_montage(
        next(name for name in MONTAGES if name in mne.channels.get_builtin_montages())
    )
    known = {name.casefold(): name for name in montage.ch_names}
    found = [
        known.get(name.casefold().strip(". ").removeprefix("eeg ").removesuffix("-ref"))
        for name in names
    ]
    if None in found or len(set(found)) < max(len(found), FEWEST_ON_SCALP):
        return False
    info = mne.create_info(found, 1, "eeg").set_montage(montage, verbose="error")
    least = np.sort(shares)[-MOST_NAMED_ON_SCALP] if len(names) > 3 * MOST_NAMED_ON_SCALP else 0
    labels = [name if share >= least else "" for name, share in zip(found, shares, strict=True)]
    try:
        image, _ = mne.viz.plot_topomap(
            shares,
            info,
            axes=axes,
            names=labels,
            cmap="Oranges",
            vlim=(0, None),
            contours=0,
            show=False,
        )
    except ValueError:  # two names stand for one place, such as T3 and T7
        return False
    axes.figure.colorbar(image, ax=axes, label="Share of the gradient", format=PercentFormatter(1))
    return True
