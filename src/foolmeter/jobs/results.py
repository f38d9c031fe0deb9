"""From the finished tasks to the contents of ``results.json``."""

import platform
from collections import Counter
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from foolmeter import __version__
from foolmeter.core.distortion import summarise
from foolmeter.core.files import FORMAT
from foolmeter.core.samples import Rows
from foolmeter.evaluation.metrics import Scorecard, queries_to_halve
from foolmeter.jobs.case import Case
from foolmeter.jobs.limits import describe
from foolmeter.jobs.runner import Result

Record = dict[str, Any]
PHASES = ("checks", "clean", "setup", "per_input", "judging", "white_box", "figures")
CURVE_FIGURES = ("flip_rate", "flip_rate_interval", "robust_balanced_accuracy")


def compile_results(
    case: Case, before: Rows, results: list[Result], ledger: Counter[str]
) -> Record:
    audited, options = case.audited, case.brief.options
    card = Scorecard(before, audited.y, audited.subjects, case.kit.target)
    clean = card.clean()
    clean["chance"] = None if audited.y is None else 1 / len(np.unique(audited.y))
    asked = [result for result in results if not result.run.comparison]
    by_eps: dict[str, list[Result]] = {result.run.eps_text: [] for result in asked}
    for result in asked:
        if result.run.attack.needs != "gradients":
            by_eps[result.run.eps_text].append(result)
    largest = list(by_eps.values())[-1]
    return {
        "format": FORMAT,
        "clean": clean,
        "runs": [_run(result, card, clean, case) for result in asked],
        "comparisons": [_run(r, card, clean, case) for r in results if r.run.comparison],
        "worst_case": [_worst_case(group, card) for group in by_eps.values() if group],
        "subjects": _subjects(largest, card),
        "queries_sent": ledger.total(),
        "ledger": {phase: ledger[phase] for phase in PHASES},
        **_setting(case),
        "fail_under": options.fail_under,
        "seed": options.seed,
        "versions": {"foolmeter": __version__, "python": platform.python_version()}
        | {name: version(name) for name in ("torch", "numpy", "scipy")},
        "device": f"{case.kit.device}, {torch.get_num_threads()} threads",
    }


def _setting(case: Case) -> Record:
    brief, audited, kit = case.brief, case.audited, case.kit
    options, domain, classes = brief.options, audited.domain, audited.classes
    assert classes is not None
    sizes = {shape[1:] for shape in audited.shapes}
    return {
        "model": {
            "name": brief.model.name,
            "key": case.examined.key,
            "input_size": brief.model.resizes_to,
            "resizes": None
            if brief.model.resizes_to is None
            else sizes != {brief.model.resizes_to},
            "unsteady": case.examined.unsteady,
            "last_error": case.examined.reading.last_error,
        },
        "data": {
            "name": audited.name,
            "key": audited.key,
            "kind": domain.noun,
            "shape": audited.shape,
            "sizes": len(sizes),
            "std": None if domain.is_image else brief.data.std,
            "unit": domain.unit,
            "sfreq": domain.sfreq,
            "ch_names": domain.ch_names,
            "simulated": audited.simulated,
            "division": brief.division.account,
            "trained_on": brief.division.trained_on,
        },
        "classes": {"labels": classes.labels, "names": classes.names},
        "threat": {
            "access": options.access,
            "queries": options.queries,
            "queries_per_input": options.queries_per_input,
            "surrogates": [one.name for one in kit.surrogates],
            "generator": kit.generator and kit.generator.training,
            "target": None if kit.target is None else classes.names[kit.target],
        },
    }


def _size(result: Result) -> Record:
    run = result.run
    return {
        "norm": run.constraint.norm,
        "eps": run.constraint.eps,
        "eps_text": run.eps_text,
        "relative": run.constraint.relative,
        "limits": describe(run.constraint),
    }


def _run(result: Result, card: Scorecard, clean: Record, case: Case) -> Record:
    run, learnt = result.run, result.learnt
    if learnt.failure:
        figures: Record = dict.fromkeys(card.run(card.before))
        spent = np.zeros(1)
    else:
        figures = card.run(result.column("after")) | {"distortion": _distortion(result, case)}
        figures |= _curves(result, figures, card, clean)
        spent = result.column("queries")
    queries = {
        "setup": learnt.queries,
        "per_input_total": int(spent.sum()),
        "per_input_median": float(np.median(spent)),
    }
    return {
        "attack": run.name,
        "defence": None,
        **_size(result),
        "black_box": run.attack.needs != "gradients",
        "failure": learnt.failure,
        **figures,
        "queries": queries | (learnt.stages[-1].counts if learnt.stages else {}),
        "seconds": learnt.seconds + sum(shard.journal.seconds for shard in result.shards),
        "adversarial": [shard.name for shard in result.shards],
    }


def _distortion(result: Result, case: Case) -> Record:
    """Means over the inputs, as measured on what the judge sent."""
    names = ["linf", "l2", "rms", "relative_l2"]
    names += ["ssim"] if case.audited.domain.is_image else []
    names += ["leak"] if result.run.constraint.subspaces else []
    return summarise({name: result.column(name) for name in names})


def _curves(result: Result, final: Record, card: Scorecard, clean: Record) -> Record:
    def curve(axis: str, afters: dict[Any, Rows], end: float) -> list[Record]:
        points = {at: card.run(after) for at, after in afters.items()} | {end: final}
        return [{axis: at} | {k: points[at][k] for k in CURVE_FIGURES} for at in sorted(points)]

    eps = result.run.constraint.eps
    curves: Record = {"by_eps": curve("eps", {f * eps: a for f, a in result.by_eps.items()}, eps)}
    if result.learnt.stages:
        curves["by_queries"] = curve("queries", result.by_queries, result.learnt.queries)
        accuracy, chance = clean["balanced_accuracy"], clean["chance"]
        if accuracy is not None and accuracy > chance:
            curves["queries_to_halve"] = queries_to_halve(curves["by_queries"], accuracy, chance)
    return curves


def _afters(group: list[Result]) -> list[Rows]:
    """No predictions at all where an attack failed: the rest alone would give false comfort."""
    return [] if any(r.learnt.failure for r in group) else [r.column("after") for r in group]


def _worst_case(group: list[Result], card: Scorecard) -> Record:
    afters = _afters(group)
    figures = card.worst_case(afters) if afters else dict.fromkeys(card.worst_case([card.before]))
    return _size(group[0]) | {"attacks": [result.run.name for result in group]} | figures


def _subjects(group: list[Result], card: Scorecard) -> list[Record]:
    afters = _afters(group)
    if card.subjects is None or not afters:
        return []
    rows = []
    for subject in sorted(set(card.subjects.tolist()), key=lambda name: (len(name), name)):
        mask = card.subjects == subject
        own = card.only(mask)
        rows.append({"subject": subject} | own.clean() | own.worst_case([a[mask] for a in afters]))
    return rows
