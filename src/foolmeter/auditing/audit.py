"""An audit, from the user's model, data and options to its results."""

import json
from typing import Any

import numpy as np

from foolmeter.attacks.substitute.loop import Extraction
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.delegation import delegate
from foolmeter.auditing.forecast import most_in_all
from foolmeter.auditing.hints import hints
from foolmeter.auditing.results import compile_results
from foolmeter.auditing.runner import Result, execute
from foolmeter.auditing.setup import AuditSetup, Case, open_case
from foolmeter.auditing.trials import Trial, open_trial, run_trial
from foolmeter.core import progress
from foolmeter.core.errors import listed
from foolmeter.core.keys import key_of
from foolmeter.core.records import Arrays, Record
from foolmeter.evaluation import gate
from foolmeter.evaluation.exhibits import exhibit, gather
from foolmeter.models.classifier import Classifier
from foolmeter.runtime.journal import Journal
from foolmeter.runtime.store import Store


def run_audit(setup: AuditSetup, store: Store) -> Record:
    """Do whatever the store lacks, and return the contents of ``results.json``."""
    case = open_case(setup, store)
    progress.say(setup.division.account)
    bench, store = AuditedModel(case), case.store
    trials = [open_trial(case, shield) for shield in setup.shields]
    most = most_in_all(bench, trials)
    names = listed(dict.fromkeys(run.name for run in case.runs), most=40)
    progress.say(f"Running {names}. The audit will send at most {most:,} queries.")
    causes = hints(bench)
    for cause in causes:
        progress.say(cause)
    if (worker_config := setup.options.worker_config) is not None:
        delegate([bench, *(trial.bench for trial in trials)], worker_config)
    results = [execute(bench, run) for run in case.runs]
    exhibits = [_exhibit(result, case, store) for result in results]
    for trial in trials:
        run_trial(trial, results)
    record = compile_results(Trial("", bench, results), trials)
    asked = [pair for pair in zip(results, exhibits, strict=True) if not pair[0].run.comparison]
    for run, (result, name) in zip(record["runs"], asked, strict=False):
        run |= {"exhibit": name, "substitute": _save_substitute(result, case, store)}
    every = results + [result for trial in trials for result in trial.results]
    tasks = [[result.learnt.key, *(shard.name for shard in result.shards)] for result in every]
    record |= {"most_queries": most, "hints": causes}
    record |= {"inconclusive": gate.why_inconclusive(record), "passed": gate.passed(record)}
    record["id"] = key_of(tasks, record["threat"], record["worst_case"], case.audited.subjects)
    if store.reused:
        progress.say(f"Reused {store.reused} finished tasks from {store.root}.")
    return json.loads(json.dumps(record, allow_nan=False))


def _save_substitute(result: Result, case: Case, store: Store) -> str | None:
    """Write a learnt substitute as a model file, to audit or to give as a ``--surrogate``."""
    learner, snapshots = result.run.attack.learner, result.learnt.snapshots
    if not isinstance(learner, Extraction) or not snapshots:
        return None
    model = learner.restore(snapshots[-1], case.resources)
    if not isinstance(model, Classifier):
        return None
    name = f"substitutes/{result.run.name}-{key_of(result.learnt.key)[:8]}.safetensors"
    model.save(store.root / name)
    return name


def _exhibit(result: Result, case: Case, store: Store) -> str | None:
    """Store what the figures need. The rows that pass through an image model's layers count."""
    if not result.run.illustrated or result.failure:
        return None
    model = case.setup.model
    inspected = model.network if case.audited.domain.is_image else None

    def work(journal: Journal) -> Arrays:
        best = np.argmax([(part["status"] == "fooled").sum() for part in result.outcomes])
        x, adversarial, outcomes = gather([result.shards[best].read()], case.audited)
        if inspected is None:
            return exhibit(x, adversarial, outcomes, None)

        def count(_: Any, inputs: Any) -> None:
            journal.enter(phase="figures", rows=len(inputs[0]))

        with inspected.register_forward_pre_hook(count):
            return exhibit(x, adversarial, outcomes, inspected)

    return store.task(f"tasks/exhibit-{key_of(result.shards[0].name)}", work).name
