"""Carry out an audit's runs as stored tasks: learn once, then propose and judge batch by batch."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from foolmeter.attacks.base import Learner
from foolmeter.auditing.attempt import Attempt
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.learning import Learnt, learn
from foolmeter.auditing.plan import Run
from foolmeter.core import progress
from foolmeter.core.files import read_outcomes
from foolmeter.core.keys import key_of
from foolmeter.core.oracle import Oracle
from foolmeter.core.records import FAILED, Arrays, Rows
from foolmeter.evaluation.untested import UNTESTED
from foolmeter.runtime.journal import Journal
from foolmeter.runtime.store import Finished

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
        order = np.concatenate([part["index"] for part in self.outcomes]).argsort()
        return np.concatenate([part[name] for part in self.outcomes])[order]

    @cached_property
    def after(self) -> Rows:
        """Each input's prediction after the attack, or `FAILED` if the model failed about it."""
        return np.where(self.column("status") == "error", FAILED, self.column("after"))

    @cached_property
    def untested(self) -> np.ndarray:
        """Whether each input is neither fooled nor held."""
        return self.column("untested") != ""

    @cached_property
    def outcomes(self) -> list[Arrays]:
        """Each shard, without its inputs."""
        return [read_outcomes(shard.root / shard.name) for shard in self.shards]


class Execution:
    """A run's steps, each a stored task. They are taken here in turn, or shared among workers."""

    def __init__(self, bench: AuditedModel, run: Run) -> None:
        self.bench, self.run, learner = bench, run, run.attack.learner
        self.learnt = learnt = Learnt() if learner is None else _learn(bench, learner)
        # A search can do without its substitute.
        self.failure = None if run.searches else learnt.failure
        snapshot = learnt.snapshots[-1] if learnt.snapshots else None
        self._attempt = Attempt(bench, run, learnt.key, snapshot, learnt.with_errors)

    def shard(self, number: int, show: Callable[[float], None] = lambda share: None) -> Finished:
        folder = f"runs/{self.run.name}-{key_of(self._attempt.key, self.bench.case.audited.y)}"
        return self.bench.task(f"{folder}/{number:04d}", partial(self._attempt.shard, number, show))

    def curves(self) -> tuple[dict[int, Rows], dict[float, Rows]]:
        """The predictions at smaller one-off budgets, and at multiples of eps."""
        run, attempt = self.run, replace(self._attempt, bench=self.bench.for_curves)
        if run.searches:
            return {}, {}
        snapshots = self.learnt.snapshots[:-1] if run.illustrated else []
        resized = {
            factor: replace(run, constraint=run.constraint.scaled(factor))
            for factor in (EPS_SWEEP if run.sweeps_eps else ())
        }
        return (
            {
                snapshot.queries: _point(replace(attempt, snapshot=snapshot))
                for snapshot in snapshots
            },
            {factor: _point(replace(attempt, run=one)) for factor, one in resized.items()},
        )


def execute(bench: AuditedModel, run: Run) -> Result:
    execution = Execution(bench, run)
    if execution.failure:
        return Result(run, execution.learnt, failure=execution.failure)
    shards = []
    with progress.bar(run.title) as show:
        for number in range(len(bench.batches)):
            shards.append(execution.shard(number, show))
            show((number + 1) / len(bench.batches))
    result = Result(run, execution.learnt, shards, *execution.curves())
    return replace(result, failure=_dead_end(result))


def _dead_end(result: Result) -> str | None:
    """Why the attack tested no input at all, if so. The model's errors are reported apart."""
    reasons = Counter(result.column("untested").tolist())
    del reasons["model_error"]
    return UNTESTED[reasons.most_common(1)[0][0]] if reasons and "" not in reasons else None


def _learn(bench: AuditedModel, learner: Learner) -> Learnt:
    resources, options = bench.resources, bench.options
    assert resources.pool is not None
    surrogates = [one.key for one in resources.surrogates]
    key = key_of(bench.key, learner, resources.pool.key, surrogates, options.queries, options.seed)

    def work(journal: Journal) -> Arrays:
        oracle = Oracle(bench.meter(journal), options.access, options.queries)
        return learn(learner, resources, oracle, options.seed)

    return Learnt.read(bench.task(f"tasks/substitute-{key}", work))


def _point(attempt: Attempt) -> Rows:
    def work(journal: Journal) -> Arrays:
        labels_of: Callable[[int], np.ndarray] = partial(attempt.after, journal)
        return {"after": attempt.bench.collect(f"{attempt.run.name}, for its curves", labels_of)}

    return attempt.bench.task(f"tasks/point-{attempt.key}", work).read()["after"]
