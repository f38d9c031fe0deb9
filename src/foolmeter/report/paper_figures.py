"""Draw the papers' figures from a reproduction's results."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from textwrap import shorten

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from foolmeter.core.files import read_arrays
from foolmeter.core.records import Record
from foolmeter.evaluation.results import Described
from foolmeter.report import drawing, signal_figures
from foolmeter.report.drawing import Picture, embedded
from foolmeter.report.image_figures import residual

STYLES = {"accuracy": ("RCA", "--"), "balanced_accuracy": ("BCA", "-")}


def paper_figures(results: Record, folder: Path) -> dict[str, Picture]:
    """Return the figures by their numbers in the paper. One whose cell failed is left out."""
    with drawing.house_style():
        return dict((_eeg if results["paper"] == "eeg" else _images)(results, folder))


def _eeg(results: Record, folder: Path) -> Iterator[tuple[str, Picture]]:
    yield "1", _curves(results["curves"])
    sets = {one["name"]: one for one in results["data"]}
    for number, paradigm, draw in (
        ("2", "ern", signal_figures.overlay),
        ("3", "mi", signal_figures.spectrograms),
    ):
        # The paper shows DeepCNN on that paradigm. If that was not run, show the closest match.
        ranked = sorted(
            results["exhibits"],
            key=lambda one: (sets[one["data"]]["paradigm"] != paradigm, one["target"] != "DeepCNN"),
        )
        for chosen in ranked[:1]:
            arrays = read_arrays(folder / chosen["file"])
            picture = draw(Described(**sets[chosen["data"]]), "synthesis", arrays)
            assert picture is not None
            caption = (
                f"{chosen['data']}, with {chosen['target']} as target and substitute. "
                f"{picture.caption}"
            )
            yield number, replace(picture, title=f"Fig. {number}: {picture.title}", caption=caption)


def _curves(curves: list[Record]) -> Picture:
    sets, networks = (list(dict.fromkeys(one[key] for one in curves)) for key in ("data", "target"))
    figure = Figure((9.2, 0.5 + 2.2 * len(sets)))
    colours = drawing.colours(["synthesis", "jacobian"])
    panels, lines = figure.subplots(len(sets), len(networks), squeeze=False, sharey="row"), {}
    for curve in curves:
        axes = panels[sets.index(curve["data"]), networks.index(curve["target"])]
        axes.set_title(f"{curve['data']}, {curve['target']}" + ": failed" * (not curve["points"]))
        if not (queries := [point["queries"] for point in curve["points"]]):
            continue
        for name, (label, style) in STYLES.items():
            rates, colour = [point[name] for point in curve["points"]], colours[curve["method"]]
            lines[f"{curve['method']}, {label}"] = axes.plot(
                queries, rates, style, marker="o", markersize=3, color=colour
            )[0]
        axes.set_xscale("log")
        axes.set_xticks(queries, [f"{count:,.0f}" for count in queries])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.supxlabel("Queries after S0", fontsize=9)
    if lines:
        figure.legend(list(lines.values()), list(lines), loc="outside upper center", ncols=4)
    caption = (
        "Accuracy after the attack, where the substitute has the target's architecture. Lower "
        "is stronger."
    )
    return Picture("Fig. 1: Accuracy against queries", caption, embedded(figure), wide=True)


def _images(results: Record, folder: Path) -> Iterator[tuple[str, Picture]]:
    if "distortion_plot" in results:
        yield "distortion", _by_distortion(results["distortion_plot"], results["measurements"])
    for exhibit in results["exhibits"]:
        images = read_arrays(folder / exhibit["file"])["X"].transpose(0, 1, 3, 4, 2) / 255
        answers = [
            [shorten(name, 20, placeholder="…") for name in row] for row in exhibit["answers"]
        ]
        caption = "Under each image is the surrogate's answer behind ComDefend."
        sheet = _sheet(exhibit["methods"], images, answers)
        yield "4", Picture("Fig. 4: Adversarial examples", caption, sheet, True)
        changes, gains = zip(*(residual(images[0], one) for one in images[1:]), strict=True)
        labels = [[""] * len(images[0]), *([f"×{gain}"] * len(images[0]) for gain in gains)]
        sheet = _sheet(exhibit["methods"], np.stack([images[0], *changes]), labels)
        caption = (
            "Each is the adversarial image less the original, about grey, magnified as marked."
        )
        yield "5", Picture("Fig. 5: Residuals", caption, sheet, True)


def _by_distortion(plot: Record, measurements: list[Record]) -> Picture:
    """Plot the fooling ratio against the measured relative L2, with a panel for each model."""
    found = {(one["method"], one["target"]): one for one in measurements if not one["failed"]}
    models, curves = plot["models"], {k.partition(",")[0]: v for k, v in plot["curves"].items()}
    colours = drawing.colours(list(curves)) | {"Noise": drawing.GREY, "fast": drawing.INK}
    # The rows of Table 1 take the colour of the line that differs from them only in its budget.
    families = defaultdict(list)
    for row in plot["points"]:
        families[re.sub(r"ε\d", "ε1", row)].append(row)
    rows = math.ceil(len(models) / 2)
    figure = Figure((9.2, 0.7 + 3.1 * rows))
    panels = figure.subplots(rows, 2, sharex=True, sharey=True, squeeze=False).ravel()

    def points(names: list[str], model: str) -> tuple[list[float], list[float]]:
        own = [found[name, model] for name in names if (name, model) in found]
        return [one["distortion"]["relative_l2"] for one in own], [one["flip_rate"] for one in own]

    for axes, model in zip(panels, models, strict=False):
        for name, names in curves.items():
            style = "o-" if name.startswith(("WGAP", "fast")) else "s--"
            axes.plot(*points(names, model), style, color=colours[name], markersize=3, label=name)
        for name, names in families.items():
            marker, colour = (
                "o" if name.startswith("WGAP") else "s",
                colours.get(name, drawing.GREY),
            )
            axes.scatter(*points(names, model), s=45, c="none", marker=marker, edgecolors=colour)
        axes.set(title=model, ylim=(0, 1))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1, decimals=0))
    panels[0].set_xlim(left=0)
    for unused in panels[len(models) :]:
        unused.set_visible(False)
    figure.supxlabel("Measured distortion, as relative L2", fontsize=9)
    figure.supylabel("Fooling ratio", fontsize=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=7)
    caption = (
        "Circles are wavelet methods, and squares work on pixels. A line is one generator, with "
        "its output rescaled. A hollow mark is a row of Table 1 as it was trained, at any of its "
        "budgets. Higher and further left is stronger."
    )
    return Picture("Fooling against distortion", caption, embedded(figure), wide=True)


def _sheet(methods: list[str], images: np.ndarray, labels: list[list[str]]) -> str:
    columns, rows = images.shape[:2]
    figure = Figure((9.2, 0.25 + rows * (9.2 / columns + 0.2)))
    for (row, column), axes in np.ndenumerate(figure.subplots(rows, columns, squeeze=False)):
        axes.imshow(images[column, row])
        axes.set(
            xticks=[],
            yticks=[],
            title="" if row else methods[column],
            xlabel=labels[column][row],
            frame_on=False,
        )
    return embedded(figure)
