"""Have workers do an audit's tasks. They fill the store, from which the audit then only reads."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from foolmeter.attacks.search.attack import Search
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.options import Options
from foolmeter.auditing.plan import Run
from foolmeter.auditing.runner import Execution
from foolmeter.auditing.setup import Findings, open_case, read_setup
from foolmeter.auditing.trials import open_trial, replay_shard
from foolmeter.runtime.graph import Job
from foolmeter.runtime.pools import run_jobs
from foolmeter.runtime.store import Store
from foolmeter.runtime.worker_config import WorkerConfig

# A bench's number, 0 being the model as given, and a run's number on it.
Place = tuple[int, int]


def delegate(benches: list[AuditedModel], worker_config: WorkerConfig) -> None:
    setup, root = benches[0].case.setup, benches[0].store.root
    findings = [Findings.of(bench.case) for bench in benches]
    opener = partial(_Workplace, setup.given, setup.options, root.resolve(), findings)
    # A server is promised one request at a time, at --rate-limit.
    singly = any(bench.case.setup.model.served for bench in benches)
    endings = run_jobs(
        _jobs(benches), opener, worker_config, setup.device, root, go_on=False, singly=singly
    )
    for ending in endings.values():
        for bench, error in zip(benches, ending.value, strict=True):
            bench.case.checked.reading.last_error = error or bench.case.checked.reading.last_error


def _jobs(benches: list[AuditedModel]) -> list[Job]:
    """Learning comes first, as it takes longest and the most waits for it."""
    first: dict[object, Job] = {}
    jobs: list[Job] = []

    def job(step: str, place: Place, number: int, *after: str) -> Job:
        return Job(f"{step} {place} {number}", partial(_take, step, place, number), after)

    for b, bench in enumerate(benches):
        clean = first[b] = job("clean", (b, 0), 0)
        for r, run in enumerate(bench.case.runs):
            needs = [clean.name]
            if run.attack.learner is not None and not run.replayed:
                needs.append(
                    first.setdefault((b, run.attack.learner), job("learn", (b, r), 0)).name
                )
            for n in range(len(bench.batches)):
                earlier = []
                if run.replayed:
                    earlier = [job("shard", (0, _original(benches[0], r)), n).name]
                elif n and _in_order(run):
                    earlier = [jobs[-1].name]
                jobs.append(job("shard", (b, r), n, *needs, *earlier))
            if not (run.replayed or run.searches):
                jobs.append(job("curves", (b, r), 0, *needs))
    return [*first.values(), *jobs]


def _in_order(run: Run) -> bool:
    return isinstance(run.attack, Search) and run.attack.remembers


def _original(plain: AuditedModel, replay: int) -> int:
    """A trial's runs begin with one replay for each run that was asked for."""
    return [number for number, run in enumerate(plain.case.runs) if not run.comparison][replay]


class _Workplace:
    """A worker's own copy of the audit."""

    def __init__(
        self, given: tuple[Any, Any], options: Options, root: Path, findings: list[Findings]
    ) -> None:
        setup, store = read_setup(*given, options), Store(root, shared=True)
        case = open_case(setup, store, findings[0])
        self.benches = [AuditedModel(case)] + [
            open_trial(case, shield, known).bench
            for shield, known in zip(setup.shields, findings[1:], strict=True)
        ]
        self.execution = lru_cache(2)(self._execution)

    def _execution(self, bench: int, run: int) -> Execution:
        return Execution(self.benches[bench], self.benches[bench].case.runs[run])


def _take(step: str, place: Place, number: int, at: _Workplace) -> list[str | None]:
    """Do one step, and return each model's last error, for the report."""
    bench = at.benches[place[0]]
    if step == "clean":
        bench.clean_labels(0)
    elif (run := bench.case.runs[place[1]]).replayed:
        if not (original := at.execution(0, _original(at.benches[0], place[1]))).failure:
            replay_shard(bench, run, number, original.shard(number))
    elif not (execution := at.execution(*place)).failure:
        if step == "shard":
            execution.shard(number)
        elif step == "curves":
            execution.curves()
    return [one.case.checked.reading.last_error for one in at.benches]
