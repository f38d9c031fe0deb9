"""Draw the figures of an image audit: examples, energy by wavelet level, and change by layer."""

from textwrap import shorten

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from foolmeter.evaluation.results import (
    AuditResults,
    RunResult,
)
from foolmeter.report.drawing import Picture, embedded
from foolmeter.report.wording import class_name

Exhibit = dict[str, np.ndarray]


def residual(clean: np.ndarray, adversarial: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the perturbation as an image around mid-grey, and the gain that was applied to it.

    Both images are on a scale of 0 to 1. The gain makes the perturbation fill that range.
    """
    gain = max(1, round(0.5 / max(np.quantile(np.abs(adversarial - clean), 0.995), 1 / 255)))
    return (0.5 + gain * (adversarial - clean)).clip(0, 1), gain


def panels(results: AuditResults, run: RunResult, exhibit: Exhibit) -> Picture:
    """Draw each example as a row of its original, its adversarial image and their difference."""
    clean, adversarial = (
        exhibit[name].transpose(0, 2, 3, 1) / 255 for name in ("clean", "adversarial")
    )
    changes, gain = residual(clean, adversarial)
    figure = Figure((4.6, 1.72 * len(clean)))
    for row, cells in enumerate(figure.subplots(len(clean), 3, squeeze=False)):
        before, after = (class_name(results, exhibit[when][row]) for when in ("before", "after"))
        contents = (
            (clean[row], before),
            (adversarial[row], after),
            (changes[row], f"residual ×{gain}"),
        )
        for axes, (image, title) in zip(cells, contents, strict=True):
            axes.imshow(image, cmap="gray", vmin=0, vmax=1)
            axes.set_title(
                title if len(title) < 24 else shorten(title, 23, placeholder="…"), fontsize=8
            )
            axes.set_axis_off()
    caption = (
        "Original, adversarial and their difference, with the model's answers. Images that were "
        f"fooled come first: rows {', '.join(map(str, exhibit['index']))} of the data."
    )
    return Picture(f"Examples: {run.attack}", caption, embedded(figure))


def energy(exhibits: dict[str, Exhibit], colours: dict[str, str]) -> Picture | None:
    """Draw each attack's share of energy at each wavelet level, or return None if none is known."""
    shares = {name: exhibit["energy"] for name, exhibit in exhibits.items() if "energy" in exhibit}
    if not shares:
        return None
    figure = Figure((4.6, 3.3))
    axes, width = figure.subplots(), 0.8 / len(shares)
    levels = min(len(values) for values in shares.values()) - 1
    for number, (name, values) in enumerate(shares.items()):
        places = np.arange(levels + 1) + (number + 0.5) * width - 0.4
        axes.bar(
            places,
            [*values[:levels], values[levels:].sum()],
            width,
            color=colours[name],
            label=name,
        )
    axes.set_xticks(range(levels + 1), [*(str(j + 1) for j in range(levels)), "coarser"])
    axes.set(xlabel="Wavelet level (1 is the finest)", ylabel="Share of the energy")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside upper center", ncols=4)
    caption = "Where each attack puts its perturbation, by db2 detail level."
    return Picture("Energy by wavelet level", caption, embedded(figure))


def layers(exhibits: dict[str, Exhibit], colours: dict[str, str]) -> Picture | None:
    """Draw how much each attack changes each layer's output, or return None if unknown."""
    probed = {name: exhibit for name, exhibit in exhibits.items() if "layers" in exhibit}
    if not probed:
        return None
    figure = Figure((4.6, 3.3))
    axes = figure.subplots()
    for name, exhibit in probed.items():
        axes.plot(
            exhibit["layer_change"], marker="o", markersize=3, color=colours[name], label=name
        )
    paths = [str(path).split(".") for path in exhibit["layers"]]
    shared = next(
        (i for i, parts in enumerate(zip(*paths, strict=False)) if len(set(parts)) > 1), 0
    )
    ticks = range(0, len(paths), -(-len(paths) // 12))
    axes.set_xticks(
        ticks, [".".join(paths[i][shared:]) for i in ticks], rotation=45, ha="right", fontsize=7
    )
    axes.set(ylabel="Relative change of the features", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside upper center", ncols=4)
    caption = (
        "The L2 change of each block's output over its clean norm, on a few images. An attack that "
        "works by disrupting early layers stands well above noise on the left."
    )
    return Picture("Feature change by layer", caption, embedded(figure))
