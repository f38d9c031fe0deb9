"""Compile one run's entry in the results."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from foolmeter.attacks.registry import settings
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.illustrations import save_substitute, store_exhibit
from foolmeter.auditing.limits import describe
from foolmeter.auditing.plan import Run
from foolmeter.auditing.runs import EPS_SWEEP, FinishedRun, StoredRun
from foolmeter.auditing.verdicts import count_doubts
from foolmeter.core.distortion import TINY, summarise
from foolmeter.core.entries import Entry
from foolmeter.core.records import Rows
from foolmeter.evaluation import searches
from foolmeter.evaluation.distances import afters_at, whole_range
from foolmeter.evaluation.figures import Attacked, CurvePoint
from foolmeter.evaluation.metrics import queries_to_halve
from foolmeter.evaluation.results import Distortion, Queries, RunResult, Size


def size_of(run: Run) -> Size:
    constraint = run.constraint
    return Size(
        norm=constraint.norm,
        eps=constraint.eps,
        eps_text=run.eps_text,
        relative=constraint.relative,
        limits=describe(constraint),
    )


def run_result(stored: StoredRun) -> RunResult:
    """Measure a finished run. One that could not be mounted has None for every rate."""
    model, run, done, metrics = stored.model, stored.run, stored.finished, stored.model.metrics
    found: dict[str, Any] = dict.fromkeys(metrics.run(metrics.before))
    if not done.failure:
        figures = metrics.run(done.after, done.untested)
        found = {**figures, "distortion": _distortion(done), **_curves(done, figures, model)}
    found["errors"], found["untested"] = count_doubts([done], np.zeros(len(model.data), dtype=bool))
    if run.searches:
        found["stops"] = dict(Counter(done.column("stop").tolist()))
        found["smallest"] = searches.smallest(done.column)
    elif _has_distances(done):
        found["smallest"] = searches.smallest(done.column).replace(half_fall_at=_half(done, model))
    if run.illustrated:
        found |= {"exhibit": store_exhibit(stored), "substitute": save_substitute(stored)}
    learning_seconds = 0 if run.replayed else done.learnt.seconds
    return RunResult(
        attack=run.name,
        settings=Entry(**settings(run.attack)),
        defence=run.defence,
        aware=None if run.defence is None else not run.replayed,
        **size_of(run),
        black_box=run.black_box,
        failure=done.failure,
        **found,
        queries=_queries(done),
        seconds=learning_seconds + sum(shard.journal.seconds for shard in done.shards),
        adversarial=[shard.name for shard in done.shards],
    )


def _queries(done: FinishedRun) -> Queries:
    spent = done.column("queries") if done.shards else np.zeros(1)
    return Queries(
        setup=done.learnt.queries,
        per_input_total=int(spent.sum()),
        per_input_median=float(np.median(spent)),
        per_input_mean=float(spent.mean()),
        **(done.learnt.last.counts if done.learnt.last else {}),
    )


def _distortion(done: FinishedRun) -> Distortion:
    names = [name for name in Distortion.__annotations__ if name in done.outcomes[0]]
    return Distortion(**summarise({name: done.column(name) for name in names}))


def _has_distances(done: FinishedRun) -> bool:
    """Return whether white box has measured the distances on every batch."""
    if done.run.searches or done.failure or "radius" not in done.outcomes[0]:
        return False
    return not np.isnan(done.column("radius")).any()


def _shares(done: FinishedRun) -> np.ndarray:
    """Return each input's distance as a multiple of its eps."""
    return done.column("smallest") / np.maximum(done.column("radius"), TINY)


def _half(done: FinishedRun, model: AuditedModel) -> float | None:
    """Return the least eps at which half of the right answers have fallen, if there is one."""
    shares, y = _shares(done), model.data.y
    shares = np.sort(
        shares[~np.isnan(shares) & ~done.untested & (True if y is None else model.before == y)]
    )
    share = float(shares[(len(shares) - 1) // 2]) if len(shares) else np.inf
    return share * done.run.constraint.eps if np.isfinite(share) else None


def _curves(done: FinishedRun, final: Attacked, model: AuditedModel) -> dict[str, Any]:
    """Return a run's curves by name. A search's, and those of distances, cover every input."""
    run, eps = done.run, done.run.constraint.eps
    on_all = run.searches or run.minimises
    metrics = (model if on_all else model.for_curves).metrics
    untested = done.untested if on_all else done.untested[model.curve_positions]

    def curve(axis: str, afters: dict[Any, Rows], end: float) -> list[CurvePoint]:
        points = {at: metrics.run(after, untested) for at, after in afters.items()} | {end: final}
        names = ("flip_rate", "flip_rate_interval", "robust_balanced_accuracy")
        return [
            CurvePoint(**dict[str, Any]({axis: at}, **{name: points[at][name] for name in names}))
            for at in sorted(points)
        ]

    by_eps: dict[float, Rows] = done.by_eps
    curves: dict[str, Any] = {}
    if run.searches and run.minimises and run.sweeps_eps:
        by_eps = searches.afters_by_eps(done.column)
    elif _has_distances(done):
        after = partial(afters_at, shares=_shares(done), before=model.before, target=model.target)
        by_eps = {factor: after(factor) for factor in EPS_SWEEP if run.sweeps_eps}
        whole = {factor * eps: after(factor) for factor in whole_range(_shares(done))}
        curves["by_distance"] = curve("eps", whole, eps)
    curves["by_eps"] = curve("eps", {factor * eps: one for factor, one in by_eps.items()}, eps)
    if run.searches:
        afters = searches.afters_by_budget(done.column, run.per_input)
        curves["by_queries_per_input"] = curve("queries", afters, run.per_input)
    elif done.learnt.snapshots and run.illustrated:
        curves["by_queries"] = curve("queries", done.by_queries, done.learnt.queries)
        accuracy, chance = model.clean.balanced_accuracy, model.clean.chance
        if accuracy is not None and chance is not None and accuracy > chance:
            curves["queries_to_halve"] = queries_to_halve(curves["by_queries"], accuracy, chance)
    return curves
