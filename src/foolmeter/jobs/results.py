"""From the finished tasks to the contents of ``results.json``."""

import platform
from importlib.metadata import version

import torch

from foolmeter import __version__
from foolmeter.core.files import FORMAT
from foolmeter.core.records import Record
from foolmeter.evaluation.metrics import Scorecard
from foolmeter.jobs.case import Case
from foolmeter.jobs.run_record import run_record, size_record
from foolmeter.jobs.runner import Result
from foolmeter.jobs.trials import Trial
from foolmeter.jobs.verdicts import afters, defence_record, masked_by, scorecard, worst_case

PHASES = ("checks", "clean", "setup", "per_input", "judging", "white_box", "figures", "retries")


def compile_results(plain: Trial, trials: list[Trial]) -> Record:
    """``plain`` is the model as given, and ``trials`` its defences."""
    case, card = plain.bench.case, scorecard(plain.bench)
    options, clean = case.brief.options, card.clean()
    threads = options.crew.threads if options.crew else torch.get_num_threads()
    by_eps: dict[str, list[Result]] = {}
    for result in plain.results:
        by_eps.setdefault(result.run.eps_text, []).append(result)
    runs = [
        (result.run.comparison, run_record(result, trial.bench, clean))
        for trial in (plain, *trials)
        for result in trial.results
    ]
    ledger = plain.bench.store.ledger()  # only now has every stored task been met
    return {
        "format": FORMAT,
        "clean": clean,
        "runs": [record for comparison, record in runs if not comparison],
        "comparisons": [record for comparison, record in runs if comparison],
        "worst_case": [
            size_record(group[0].run)
            | worst_case(counted, card)
            | {"masked_by": masked_by(group, card)}
            for group in by_eps.values()
            if (counted := _in_verdict(group))
        ],
        "defences": [defence_record(trial) for trial in (plain, *trials) if trials],
        "inputs_on_curves": len(plain.bench.curve_positions),
        "subjects": _subjects(_in_verdict(list(by_eps.values())[-1]), card),
        "queries_sent": ledger.total(),
        "ledger": {phase: ledger[phase] for phase in PHASES},
        **_setting(case),
        "fail_under": options.fail_under,
        "seed": options.seed,
        "versions": versions(),
        "device": f"{case.kit.device}, {threads} threads",
    }


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "scipy")}
    return {"foolmeter": __version__, "python": platform.python_version(), **libraries}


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
            "input_scale": brief.model.input_scale,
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
            "minimise": options.minimise,
            "surrogates": [one.name for one in kit.surrogates],
            "generator": kit.generator and kit.generator.training,
            "target": None if kit.target is None else classes.names[kit.target],
        },
    }


def _in_verdict(group: list[Result]) -> list[Result]:
    return [result for result in group if result.run.black_box and not result.run.comparison]


def _subjects(group: list[Result], card: Scorecard) -> list[Record]:
    found = afters(group)
    if card.subjects is None or not found:
        return []
    rows = []
    for subject in sorted(set(card.subjects.tolist()), key=lambda name: (len(name), name)):
        mask = card.subjects == subject
        own = card.only(mask)
        rows.append({"subject": subject} | own.clean() | own.worst_case([a[mask] for a in found]))
    return rows
