"""One run's entry in ``results.json``."""

from typing import Any

import numpy as np

from foolmeter.attacks.search.attack import Search
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.limits import describe
from foolmeter.auditing.plan import Run
from foolmeter.auditing.runner import Result
from foolmeter.auditing.setup import Case
from foolmeter.auditing.verdicts import doubt_record, scorecard
from foolmeter.core.distortion import summarise
from foolmeter.core.records import Record, Rows
from foolmeter.evaluation import searches
from foolmeter.evaluation.metrics import queries_to_halve

CURVE_FIGURES = ("flip_rate", "flip_rate_interval", "robust_balanced_accuracy")


def size_record(run: Run) -> Record:
    return {
        "norm": run.constraint.norm,
        "eps": run.constraint.eps,
        "eps_text": run.eps_text,
        "relative": run.constraint.relative,
        "limits": describe(run.constraint),
    }


def run_record(result: Result, bench: AuditedModel, clean: Record) -> Record:
    run, learnt, case, card = result.run, result.learnt, bench.case, scorecard(bench)
    spent = result.column("queries") if result.shards else np.zeros(1)
    if result.failure:
        figures: Record = dict.fromkeys(card.run(card.before))
    else:
        figures = card.run(result.after, result.untested) | {
            "distortion": _distortion(result, case)
        }
        figures |= _curves(result, figures, bench, clean)
    figures |= doubt_record([result], np.zeros(len(card.before), dtype=bool))
    if run.searches:
        figures |= searches.outcome(result.column)
    queries = {
        "setup": learnt.queries,
        "per_input_total": int(spent.sum()),
        "per_input_median": float(np.median(spent)),
        "per_input_mean": float(spent.mean()),
    }
    return {
        "attack": run.name,
        "defence": run.defence,
        "aware": None if run.defence is None else not run.replayed,
        **size_record(run),
        "black_box": run.black_box,
        "failure": result.failure,
        **figures,
        "queries": queries | (learnt.snapshots[-1].counts if learnt.snapshots else {}),
        "seconds": learnt.seconds * (not run.replayed)
        + sum(shard.journal.seconds for shard in result.shards),
        "adversarial": [shard.name for shard in result.shards],
    }


def _distortion(result: Result, case: Case) -> Record:
    """Means over the inputs, as measured on what the judge sent."""
    names = ["linf", "l2", "rms", "relative_l2"]
    names += ["ssim"] if case.audited.domain.is_image else []
    names += ["leak"] if result.run.constraint.subspaces else []
    return summarise({name: result.column(name) for name in names})


def _curves(result: Result, final: Record, bench: AuditedModel, clean: Record) -> Record:
    """A search's curves follow from its one run, and so cover every input."""
    card = scorecard(bench if result.run.searches else bench.for_curves)
    budget, untested = bench.options.queries_per_input, result.untested
    untested = untested if result.run.searches else untested[bench.curve_positions]

    def curve(axis: str, afters: dict[Any, Rows], end: float) -> list[Record]:
        points = {at: card.run(after, untested) for at, after in afters.items()} | {end: final}
        return [{axis: at} | {k: points[at][k] for k in CURVE_FIGURES} for at in sorted(points)]

    attack, eps, by_eps = result.run.attack, result.run.constraint.eps, result.by_eps
    column = result.column
    if isinstance(attack, Search) and attack.minimise and result.run.sweeps_eps:
        by_eps = searches.afters_by_eps(column)
    curves: Record = {"by_eps": curve("eps", {f * eps: a for f, a in by_eps.items()}, eps)}
    if result.run.searches:
        afters = searches.afters_by_budget(column, budget)
        curves["by_queries_per_input"] = curve("queries", afters, budget)
    elif result.learnt.snapshots and result.run.illustrated:
        curves["by_queries"] = curve("queries", result.by_queries, result.learnt.queries)
        accuracy, chance = clean["balanced_accuracy"], clean["chance"]
        if accuracy is not None and accuracy > chance:
            curves["queries_to_halve"] = queries_to_halve(curves["by_queries"], accuracy, chance)
    return curves
