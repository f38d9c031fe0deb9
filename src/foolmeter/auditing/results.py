"""From the finished tasks to the contents of ``results.json``."""

import platform
from functools import cache
from importlib.metadata import version

import torch

from foolmeter import __version__
from foolmeter.auditing.run_record import run_record, size_record
from foolmeter.auditing.setup import Case
from foolmeter.auditing.trials import Trial
from foolmeter.auditing.verdicts import WorstCase, defence_record, masked_by, scorecard
from foolmeter.core.files import FORMAT
from foolmeter.core.records import Record
from foolmeter.evaluation.metrics import Metrics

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


def compile_results(plain: Trial, trials: list[Trial]) -> Record:
    """``plain`` is the model as given, and ``trials`` its defences."""
    case, card = plain.bench.case, scorecard(plain.bench)
    options, clean = case.setup.options, card.clean()
    threads = options.worker_config.threads if options.worker_config else torch.get_num_threads()
    counted = [result for result in plain.results if not result.run.comparison]
    sizes = dict.fromkeys(result.run.eps_text for result in counted)
    worst_cases = [WorstCase(counted, text, plain.bench) for text in sizes]
    runs = [
        (result.run.comparison, run_record(result, trial.bench, clean))
        for trial in (plain, *trials)
        for result in trial.results
    ]
    ledger = plain.bench.store.ledger()
    return {
        "format": FORMAT,
        "clean": clean,
        "runs": [record for comparison, record in runs if not comparison],
        "comparisons": [record for comparison, record in runs if comparison],
        "worst_case": [_worst_record(worst, plain) for worst in worst_cases],
        "defences": [defence_record(trial) for trial in (plain, *trials) if trials],
        "inputs_on_curves": len(plain.bench.curve_positions),
        "subjects": _subjects(worst_cases[-1], card),
        "queries_sent": ledger.total(),
        "ledger": {phase: ledger[phase] for phase in PHASES},
        **_setting(case),
        "fail_under": options.fail_under,
        "seed": options.seed,
        "versions": versions(),
        "device": f"{case.resources.device}, {threads} threads",
    }


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "scipy")}
    return {"foolmeter": __version__, "python": platform.python_version(), **libraries}


def _setting(case: Case) -> Record:
    setup, audited, resources = case.setup, case.audited, case.resources
    options, domain, classes = setup.options, audited.domain, audited.classes
    assert classes is not None
    sizes = {shape[1:] for shape in audited.shapes}
    return {
        "model": {
            "name": setup.model.name,
            "key": case.checked.key,
            "input_size": setup.model.resizes_to,
            "resizes": None
            if setup.model.resizes_to is None
            else sizes != {setup.model.resizes_to},
            "input_scale": setup.model.input_scale,
            "unsteady": case.checked.steadiness.unsteady,
            "depends_on_others": case.checked.steadiness.depends_on_others,
            "last_error": case.checked.reading.last_error,
        },
        "data": {
            "name": audited.name,
            "key": audited.key,
            "kind": domain.noun,
            "shape": audited.shape,
            "sizes": len(sizes),
            "std": None if domain.is_image else setup.data.std,
            "unit": domain.unit,
            "sfreq": domain.sfreq,
            "ch_names": domain.ch_names,
            "simulated": audited.simulated,
            "division": setup.division.account,
            "trained_on": setup.division.trained_on,
            "lost_classes": setup.division.lost_classes,
        },
        "classes": {"labels": classes.labels, "names": classes.names},
        "threat": {
            "access": options.access,
            "queries": options.queries,
            "queries_per_input": options.queries_per_input,
            "minimise": options.minimise,
            "surrogates": [one.name for one in resources.surrogates],
            "generator": resources.generator and resources.generator.training,
            "target": None if resources.target is None else classes.names[resources.target],
        },
    }


def _worst_record(worst: WorstCase, plain: Trial) -> Record:
    at_eps = [result for result in plain.results if result.run.eps_text == worst.eps_text]
    masking = {"masked_by": masked_by(at_eps, plain.bench)}
    return size_record(worst.group[0].run) | worst.record() | masking


def _subjects(worst: WorstCase, card: Metrics) -> list[Record]:
    if card.subjects is None:
        return []
    names = sorted(set(card.subjects.tolist()), key=lambda name: (len(name), name))
    return [{"subject": name} | worst.among(card.subjects == name) for name in names]
