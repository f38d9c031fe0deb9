"""Share an audit's tasks among workers. They fill the store, which the audit then only reads."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.opening import CheckSummary, open_models
from foolmeter.auditing.runs import stored_runs
from foolmeter.auditing.setup import read_setup
from foolmeter.auditing.tasks import Task, list_tasks
from foolmeter.options.audit import CheckOptions
from foolmeter.runtime.graph import Job
from foolmeter.runtime.pools import run_jobs
from foolmeter.runtime.store import Store
from foolmeter.runtime.worker_config import WorkerConfig
from foolmeter.targets.twins.registry import REGISTERED, UsersTwin


def share(tasks: list[Task], models: list[AuditedModel], workers: WorkerConfig) -> None:
    """Have the workers do these tasks, each on its own copy of the audit."""
    setup, root = models[0].setup, models[0].store.root
    summaries = [CheckSummary.of(model) for model in models]
    keys = {run.name: run.attack_key for run in setup.runs}
    keys |= {defence.name: defence.key for defence in setup.defences}
    opener = partial(_WorkersCopy, setup.options, root.resolve(), summaries, keys, REGISTERED)
    jobs = [Job(task.name, partial(_do, number), task.after) for number, task in enumerate(tasks)]
    # A server is promised one request at a time, at --rate-limit.
    singly = any(model.setup.model.served for model in models)
    endings = run_jobs(jobs, opener, workers, setup.device, root, go_on=False, singly=singly)
    for ending in endings.values():
        for model, error in zip(models, ending.value, strict=True):
            model.checked.reading.last_error = error or model.checked.reading.last_error


class _WorkersCopy:
    """A worker's own copy of the audit.

    It takes the ``keys`` of the attacks and defences from the process that started the audit,
    since the user's code does not look the same once it has been sent to another process.
    """

    def __init__(
        self,
        options: CheckOptions,
        root: Path,
        summaries: list[CheckSummary],
        keys: dict[str, str],
        twins: dict[Any, UsersTwin],
    ) -> None:
        REGISTERED.update(twins)
        setup = read_setup(options)
        runs = [replace(run, attack_key=keys.get(run.name, "")) for run in setup.runs]
        defences = [replace(one, key=keys[one.name]) for one in setup.defences]
        setup = replace(setup, runs=runs, defences=defences)
        self.models = open_models(setup, Store(root, shared=True), summaries)
        self.tasks = list_tasks(self.models, stored_runs(self.models))


def _do(number: int, audit: _WorkersCopy) -> list[str | None]:
    """Do one task, and return each model's last error for the report."""
    audit.tasks[number].do(lambda share: None)
    return [model.checked.reading.last_error for model in audit.models]
