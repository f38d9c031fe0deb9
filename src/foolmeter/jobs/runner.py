"""Carry out an audit's runs as stored tasks: learn once, then propose and judge batch by batch."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from foolmeter.attacks.base import Learner
from foolmeter.core import progress
from foolmeter.core.journal import Journal
from foolmeter.core.keys import key_of
from foolmeter.core.oracle import Oracle
from foolmeter.core.samples import Arrays, Rows
from foolmeter.jobs.attempt import Attempt
from foolmeter.jobs.bench import Bench
from foolmeter.jobs.learning import Learnt, learn
from foolmeter.jobs.plan import Run
from foolmeter.jobs.store import Finished

EPS_SWEEP = (0.25, 0.5, 2.0)


@dataclass
class Result:
    """A run's shards, and the predictions after it at smaller budgets and at multiples of eps."""

    run: Run
    learnt: Learnt
    shards: list[Finished] = field(default_factory=list)
    by_queries: dict[int, Rows] = field(default_factory=dict)
    by_eps: dict[float, Rows] = field(default_factory=dict)
    failure: str | None = None

    def column(self, name: str) -> np.ndarray:
        """One outcome for every audited input, in the order of their rows in the data."""
        parts = [shard.read("index", name) for shard in self.shards]
        order = np.concatenate([part["index"] for part in parts]).argsort()
        return np.concatenate([part[name] for part in parts])[order]


def execute(bench: Bench, run: Run) -> Result:
    learner = run.attack.learner
    result = Result(run, Learnt() if learner is None else _learn(bench, learner))
    # A search can do without its substitute.
    if result.learnt.failure and not run.searches:
        return replace(result, failure=result.learnt.failure)
    stages = result.learnt.stages
    attempt = Attempt(bench, run, result.learnt.key, stages[-1] if stages else None)
    folder = f"runs/{run.name}-{key_of(attempt.key, bench.case.audited.y)}"
    with progress.bar(run.title) as show:
        for number in range(len(bench.batches)):
            work = partial(attempt.shard, number, show)
            result.shards.append(bench.task(f"{folder}/{number:04d}", work))
            show((number + 1) / len(bench.batches))
    if run.searches:
        return replace(result, failure=_dead_end(result))
    for stage in stages[:-1] if run.illustrated else ():
        result.by_queries[stage.queries] = _point(replace(attempt, stage=stage))
    for factor in EPS_SWEEP if run.sweeps_eps else ():
        resized = replace(run, constraint=run.constraint.scaled(factor))
        result.by_eps[factor] = _point(replace(attempt, run=resized))
    return result


def _dead_end(result: Result) -> str | None:
    """Why a search got nowhere on any input, if so. That must not read as robustness."""
    stops = set(result.column("stop")) - {"model_error"}
    if not stops or not stops <= {"flat_scores", "no_start"}:
        return None
    if "flat_scores" in stops:
        return "the model's scores carried no signal, being constant or coarsely rounded"
    return "no input of another class was found to start from"


def _learn(bench: Bench, learner: Learner) -> Learnt:
    kit, options = bench.case.kit, bench.options
    assert kit.pool is not None
    surrogates = [one.key for one in kit.surrogates]
    key = key_of(bench.key, learner, kit.pool.key, surrogates, options.queries, options.seed)

    def work(journal: Journal) -> Arrays:
        oracle = Oracle(bench.meter(journal), options.access, options.queries)
        return learn(learner, kit, oracle, options.seed)

    return Learnt.read(bench.task(f"tasks/substitute-{key}", work))


def _point(attempt: Attempt) -> Rows:
    def work(journal: Journal) -> Arrays:
        labels_of: Callable[[int], np.ndarray] = partial(attempt.after, journal)
        return {"after": attempt.bench.collect(f"{attempt.run.name}, for its curves", labels_of)}

    return attempt.bench.task(f"tasks/point-{attempt.key}", work).read()["after"]
