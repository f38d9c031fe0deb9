"""The papers' figures, drawn from a reproduction's results."""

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
    """By the paper's number. One whose cell failed is left out."""
    with drawing.house_style():
        return dict((_eeg if results["paper"] == "eeg" else _images)(results, folder))


def _eeg(results: Record, folder: Path) -> Iterator[tuple[str, Picture]]:
    yield "1", _curves(results["curves"])
    sets = {one["name"]: one for one in results["data"]}
    for number, paradigm, draw in (
        ("2", "ern", signal_figures.overlay),
        ("3", "mi", signal_figures.spectrograms),
    ):
        # The paper shows DeepCNN on that paradigm. Failing that, the nearest thing to it will do.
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
    figure, colours = (
        Figure((9.2, 0.5 + 2.2 * len(sets))),
        drawing.colours(["synthesis", "jacobian"]),
    )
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
    for exhibit in results["exhibits"]:
        images = read_arrays(folder / exhibit["file"])["X"].transpose(0, 1, 3, 4, 2) / 255
        answers = [
            [shorten(name, 20, placeholder="…") for name in row] for row in exhibit["answers"]
        ]
        caption = "Under each image is the surrogate's answer behind ComDefend."
        yield (
            "4",
            Picture(
                "Fig. 4: Adversarial examples",
                caption,
                _sheet(exhibit["methods"], images, answers),
                True,
            ),
        )
        changes, gains = zip(*(residual(images[0], one) for one in images[1:]), strict=True)
        labels = [[""] * len(images[0]), *([f"×{gain}"] * len(images[0]) for gain in gains)]
        sheet = _sheet(exhibit["methods"], np.stack([images[0], *changes]), labels)
        caption = (
            "Each is the adversarial image less the original, about grey, magnified as marked."
        )
        yield "5", Picture("Fig. 5: Residuals", caption, sheet, True)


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
