"""Success against queries, and against eps."""

from collections import defaultdict
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from foolmeter.evaluation.figures import CurvePoint
from foolmeter.evaluation.results import (
    AuditResults,
)
from foolmeter.report.drawing import Picture, embedded
from foolmeter.report.wording import all_runs, eps_axis, size

QUERY_CURVES = {
    "by_queries": (
        "Success against one-off queries",
        "One-off queries",
        "Each point attacks with the substitute as it stood after that many labels of the one run.",
    ),
    "by_queries_per_input": (
        "Success against queries per input",
        "Queries per input",
        "The share fooled within that many queries, the one for the clean label included. "
        "Dashed lines are attacks that do not search.",
    ),
}


def _plot(axes: Axes, name: str, points: list[CurvePoint], along: str, colour: str) -> None:
    at = [point[along] for point in points]
    low, high = zip(*(point.flip_rate_interval or (0, 0) for point in points), strict=True)
    style = "--" if name in ("noise", "white-box") else "-"
    rates = [point.flip_rate or 0 for point in points]
    axes.plot(at, rates, style, marker="o", markersize=3.5, color=colour, label=name, clip_on=False)
    axes.fill_between(at, low, high, color=colour, alpha=0.1, linewidth=0)


def _finish(figure: Figure, axes: Axes, label: str, ticks: dict[float, str]) -> str:
    axes.set(xscale="log", xlabel=label, ylabel="Flip rate", ylim=(0, 1))
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", alpha=0.25)
    figure.legend(loc="outside upper center", ncols=4, columnspacing=1.2, handlelength=1.6)
    return embedded(figure)


def _measured(points: Sequence[CurvePoint]) -> list[CurvePoint]:
    return [point for point in points if point.flip_rate is not None]


def _bands(results: AuditResults, sampled: bool = True) -> str:
    if not sampled or (count := results.inputs_on_curves) == results.clean.n:
        return "Bands are 95% intervals."
    return f"Bands are 95% intervals. Points that are not in the table rest on {count:,} inputs."


def by_queries(results: AuditResults, colours: dict[str, str], curve: str) -> Picture | None:
    """Draw success against one kind of query. ``curve`` is a key of `QUERY_CURVES`."""
    title, label, meaning = QUERY_CURVES[curve]
    largest = results.undefended_runs[-1]
    runs = [
        r for r in all_runs(results) if (r.eps_text, r.limits) == (largest.eps_text, largest.limits)
    ]
    curves = {run.attack: _measured(getattr(run, curve)) for run in runs}
    if not any(curves.values()):
        return None
    figure = Figure((4.6, 3.3))
    axes = figure.subplots()
    for run in runs:
        name = run.attack
        if curves[name]:
            _plot(axes, name, curves[name], "queries", colours[name])
        elif run.flip_rate is not None and not run.stops:
            axes.axhline(run.flip_rate, linestyle="--", color=colours[name], label=name)
    budgets = sorted({point.queries for points in curves.values() for point in points})
    ticks: dict[float, str] = {
        n: f"{n:,}"
        for n, after in zip(budgets, [*budgets[1:], 1e99], strict=True)
        if after > 1.2 * n
    }
    caption = f"At {size(largest, results)}. {meaning} {_bands(results, curve == 'by_queries')}"
    return Picture(title, caption, _finish(figure, axes, label, ticks))


def by_eps(results: AuditResults, colours: dict[str, str]) -> Picture | None:
    largest = results.undefended_runs[-1]
    curves: dict[str, list[CurvePoint]] = defaultdict(list)
    for run in all_runs(results):
        if (run.relative, run.limits) == (largest.relative, largest.limits):
            curves[run.attack] += _measured(run.by_eps)
    sizes = sorted({point.eps for curve in curves.values() for point in curve})
    if len(sizes) < 2:
        return None
    figure = Figure((4.6, 3.3))
    axes = figure.subplots()
    for name, points in curves.items():
        if points:
            _plot(axes, name, points, "eps", colours[name])
    scale, label = eps_axis(largest, results)
    ticks = {eps: f"{scale * eps:.3g}" for eps in sizes}
    caption = f"Each attack at its full budget, made afresh for each size. {_bands(results)}"
    return Picture("Success against eps", caption, _finish(figure, axes, label, ticks))
