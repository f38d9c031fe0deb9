"""Compile an audit's results from its finished runs."""

import platform
from functools import cache
from importlib.metadata import version

import torch

from foolmeter import __version__
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.illustrations import has_sensitivity, sensitivity_of
from foolmeter.auditing.plan import Run, why_no_ceiling
from foolmeter.auditing.run_record import run_result, size_of
from foolmeter.auditing.runs import StoredRun
from foolmeter.auditing.verdicts import WorstOutcomes, defence_result, masked_by
from foolmeter.core.entries import Counts
from foolmeter.core.files import FORMAT
from foolmeter.core.keys import key_of
from foolmeter.evaluation import gate
from foolmeter.evaluation.results import (
    AuditResults,
    ClassNames,
    DataDescription,
    ModelDescription,
    ThreatModel,
    WorstCaseAtEps,
)

PHASES = (
    "checks",
    "clean",
    "setup",
    "per_input",
    "decisions",
    "judging",
    "white_box",
    "figures",
    "retries",
)


def compile_results(
    models: list[AuditedModel],
    runs: list[StoredRun],
    most_queries: int,
    hints: list[str],
) -> AuditResults:
    """Measure every run, and give the verdicts. The first model is the one without a defence."""
    plain, by_model = models[0], {m: [r.finished for r in runs if r.model is m] for m in models}
    options, asked = plain.options, [done for done in by_model[plain] if not done.run.comparison]
    outcomes = [
        WorstOutcomes(asked, text, plain) for text in dict.fromkeys(r.run.eps_text for r in asked)
    ]
    worst_cases = [
        WorstCaseAtEps(
            **size_of(one.at_eps[0].run),
            **one.overall(),
            masked_by=masked_by(by_model[plain], one.eps_text),
        )
        for one in outcomes
    ]
    measured = [(one.run.comparison, run_result(one)) for one in runs]
    defences = [defence_result(model, done) for model, done in by_model.items() if models[1:]]
    threat, ledger = _threat(plain, [done.run for done in asked]), plain.store.ledger()
    tasks = [[one.learnt.key, *(shard.name for shard in one.finished.shards)] for one in runs]
    threads = options.threads or 1 if options.wants_workers else torch.get_num_threads()
    results = AuditResults(
        format=FORMAT,
        clean=plain.clean,
        runs=[result for comparison, result in measured if not comparison],
        comparisons=[result for comparison, result in measured if comparison],
        worst_case=worst_cases,
        defences=defences,
        inputs_on_curves=len(plain.curve_positions),
        subjects=list(outcomes[-1].by_subject()),
        queries_sent=ledger.total(),
        ledger=Counts(**{phase: ledger[phase] for phase in PHASES}),
        model=_model(plain),
        data=_data(plain),
        classes=ClassNames(labels=plain.classes.labels, names=plain.classes.names),
        threat=threat,
        fail_under=options.fail_under,
        seed=options.seed,
        versions=versions(),
        device=f"{plain.setup.device}, {threads} threads",
        most_queries=most_queries,
        hints=hints,
        no_ceiling=_no_ceiling(plain),
        sensitivity=sensitivity_of(plain) if has_sensitivity(plain) else None,
        id=key_of(tasks, threat.to_json(), [w.to_json() for w in worst_cases], plain.data.subjects),
    )
    return results.replace(inconclusive=gate.why_inconclusive(results), passed=gate.passed(results))


@cache
def versions() -> dict[str, str]:
    """Return the versions of foolmeter, Python and the libraries that decide the figures."""
    libraries = {name: version(name) for name in ("torch", "numpy", "scipy")}
    return {"foolmeter": __version__, "python": platform.python_version(), **libraries}


def _no_ceiling(model: AuditedModel) -> str | None:
    if any(not run.black_box for run in model.setup.runs):
        return None
    return model.gradients.missing or why_no_ceiling(model.options, model.setup.model, model.data)


def _model(audited: AuditedModel) -> ModelDescription:
    model, checked = audited.setup.model, audited.checked
    sides = {shape[1:] for shape in audited.data.shapes}
    return ModelDescription(
        name=model.name,
        key=checked.key,
        input_size=model.resizes_to,
        resizes=None if model.resizes_to is None else sides != {model.resizes_to},
        crops=model.crops,
        input_scale=model.input_scale,
        unsteady=checked.steadiness.unsteady,
        depends_on_others=checked.steadiness.depends_on_others,
        last_error=checked.reading.last_error,
    )


def _data(model: AuditedModel) -> DataDescription:
    data, domain, split = model.data, model.data.domain, model.setup.split
    return DataDescription(
        name=data.name,
        key=data.key,
        kind=domain.noun,
        shape=data.shape,
        sizes=len({shape[1:] for shape in data.shapes}),
        std=None if domain.is_image else model.setup.data.std,
        unit=domain.unit,
        sfreq=domain.sfreq,
        ch_names=domain.ch_names,
        simulated=data.simulated,
        division=split.account,
        trained_on=split.trained_on,
        lost_classes=split.lost_classes,
    )


def _threat(model: AuditedModel, runs: list[Run]) -> ThreatModel:
    setup, options = model.setup, model.options
    searches = [run for run in runs if run.searches]
    return ThreatModel(
        access=options.access or "labels",
        queries=max((run.queries for run in runs if run.learner), default=options.queries),
        queries_per_input=max((run.per_input for run in searches), default=runs[0].per_input),
        minimise=any(run.minimises for run in searches),
        surrogates=[one.reading.model.name for one in setup.surrogates],
        generator=None if setup.generator is None else setup.generator.training,
        target=None if model.target is None else model.classes.names[model.target],
    )
