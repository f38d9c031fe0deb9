"""Carry out an audit, from its options to its results."""

from foolmeter.auditing.hints import hints
from foolmeter.auditing.opening import open_models
from foolmeter.auditing.results import compile_results
from foolmeter.auditing.runs import stored_runs
from foolmeter.auditing.setup import read_setup
from foolmeter.auditing.sharing import share
from foolmeter.auditing.tasks import Forecast, list_tasks, run_here
from foolmeter.core import progress
from foolmeter.core.errors import listed
from foolmeter.evaluation.results import AuditResults
from foolmeter.options.audit import AuditOptions
from foolmeter.runtime.store import Store
from foolmeter.runtime.worker_config import WorkerConfig


def run_audit(options: AuditOptions, store: Store) -> AuditResults:
    """Do whatever the store lacks, and return the results."""
    workers = WorkerConfig.of(options) if options.wants_workers else None
    setup = read_setup(options)
    models = open_models(setup, store)
    plain, runs = models[0], stored_runs(models)
    tasks = list_tasks(models, runs)
    most, names = Forecast.of(tasks, plain), dict.fromkeys(run.name for run in plain.setup.runs)
    progress.say(setup.split.account)
    progress.say(f"Running {listed(names, most=40)}. The audit will send {most}.")
    run_here(tasks[:1])
    for cause in (causes := hints(plain)):
        progress.say(cause)
    if workers is None:
        run_here(tasks[1:])
    else:
        share(tasks, models, workers)
    results = compile_results(models, runs, most.total, causes)
    if plain.store.reused:
        progress.say(f"Reused {plain.store.reused} finished tasks from {store.root}.")
    return results
