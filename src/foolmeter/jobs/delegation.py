"""Have workers do an audit's tasks. They fill the store, from which the audit then only reads."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from foolmeter.attacks.search.attack import Search
from foolmeter.jobs.bench import Bench
from foolmeter.jobs.case import Findings, open_case, read_brief
from foolmeter.jobs.options import Options
from foolmeter.jobs.plan import Run
from foolmeter.jobs.runner import Execution
from foolmeter.jobs.store import Store
from foolmeter.jobs.trials import open_trial, replay_shard
from foolmeter.workers.crew import Crew
from foolmeter.workers.graph import Job
from foolmeter.workers.run import run_jobs

# A bench's number, 0 being the model as given, and a run's number on it.
Place = tuple[int, int]


def delegate(benches: list[Bench], crew: Crew) -> None:
    brief, root = benches[0].case.brief, benches[0].store.root
    findings = [Findings.of(bench.case) for bench in benches]
    opener = partial(_Workplace, brief.given, brief.options, root.resolve(), findings)
    # A server is promised one request at a time, at --rate-limit.
    singly = any(bench.case.brief.model.served for bench in benches)
    endings = run_jobs(_jobs(benches), opener, crew, brief.device, root, go_on=False, singly=singly)
    for ending in endings.values():
        for bench, error in zip(benches, ending.value, strict=True):
            bench.case.examined.reading.last_error = error or bench.case.examined.reading.last_error


def _jobs(benches: list[Bench]) -> list[Job]:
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


def _original(plain: Bench, replay: int) -> int:
    """A trial's runs begin with one replay for each run that was asked for."""
    return [number for number, run in enumerate(plain.case.runs) if not run.comparison][replay]


class _Workplace:
    """A worker's own copy of the audit."""

    def __init__(
        self, given: tuple[Any, Any], options: Options, root: Path, findings: list[Findings]
    ) -> None:
        brief, store = read_brief(*given, options), Store(root, shared=True)
        case = open_case(brief, store, findings[0])
        self.benches = [Bench(case)] + [
            open_trial(case, shield, known).bench
            for shield, known in zip(brief.shields, findings[1:], strict=True)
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
    return [one.case.examined.reading.last_error for one in at.benches]
