"""Carry out an audit's runs as stored tasks: learn once, then propose and judge batch by batch."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from foolmeter import __version__
from foolmeter.attacks.base import Learner, Proposer, Stage
from foolmeter.core import progress
from foolmeter.core.errors import ModelError
from foolmeter.core.journal import Journal
from foolmeter.core.keys import key_of, stream
from foolmeter.core.oracle import FAILED, Meter, Oracle
from foolmeter.core.samples import Rows
from foolmeter.evaluation.judge import VOTES_IF_RANDOM, Judge
from foolmeter.jobs.case import Case
from foolmeter.jobs.learning import Learnt, learn
from foolmeter.jobs.plan import Run
from foolmeter.jobs.store import Arrays, Finished, Store

EPS_SWEEP = (0.25, 0.5, 2.0)


@dataclass
class Result:
    """A run's shards, and the predictions after it at smaller budgets and at multiples of eps."""

    run: Run
    learnt: Learnt
    shards: list[Finished] = field(default_factory=list)
    by_queries: dict[int, Rows] = field(default_factory=dict)
    by_eps: dict[float, Rows] = field(default_factory=dict)

    def column(self, name: str) -> np.ndarray:
        """One outcome for every audited input, in the order of their rows in the data."""
        parts = [shard.read("index", name) for shard in self.shards]
        order = np.concatenate([part["index"] for part in parts]).argsort()
        return np.concatenate([part[name] for part in parts])[order]


class Runner:
    """Seeds follow from ``--seed`` and a task's place in the plan, never from the model or unit."""

    def __init__(self, case: Case, store: Store) -> None:
        self.case, self.store, self.options = case, store, case.brief.options
        self.votes = VOTES_IF_RANDOM if case.examined.unsteady else 1
        self.batches = list(case.audited.batches())
        self.key = key_of(__version__, case.examined.key, case.audited.key, self.votes)

    def meter(self, journal: Journal) -> Meter:
        return Meter(self.case.examined.reading, journal, self.options.batch_size)

    def read(self, number: int) -> Tensor:
        return self.case.audited.read(self.batches[number]).to(self.case.kit.device)

    @cached_property
    def before(self) -> Rows:
        """The model's prediction for each clean input."""

        def work(journal: Journal) -> Arrays:
            judge = Judge(self.meter(journal), self.votes)
            labels = self._collect(
                "Clean inputs", lambda n: judge.predict(self.read(n)).cpu().numpy()
            )
            if (labels == FAILED).all():
                reason = self.case.examined.reading.last_error
                raise ModelError(f"The model failed on every clean input. {reason}")
            return {"before": labels}

        return self.store.task(f"tasks/clean-{self.key}", work).read()["before"]

    def execute(self, run: Run, sweep_eps: bool = False) -> Result:
        learner = run.attack.learner
        result = Result(run, Learnt() if learner is None else self._learn(learner))
        if result.learnt.failure:
            return result
        stages = result.learnt.stages
        attempt = _Attempt(self, run, result.learnt.key, stages[-1] if stages else None)
        folder = f"runs/{run.name}-{key_of(attempt.key, self.case.audited.y)}"
        with progress.bar(f"{run.name} at {run.eps_text}") as show:
            for number in range(len(self.batches)):
                work = partial(attempt.shard, number)
                result.shards.append(self.store.task(f"{folder}/{number:04d}", work))
                show((number + 1) / len(self.batches))
        for stage in () if run.comparison else stages[:-1]:
            result.by_queries[stage.queries] = self._point(replace(attempt, stage=stage))
        for factor in EPS_SWEEP if sweep_eps else ():
            resized = replace(run, constraint=run.constraint.scaled(factor))
            result.by_eps[factor] = self._point(replace(attempt, run=resized))
        return result

    def _collect(self, title: str, labels_of: Callable[[int], np.ndarray]) -> Rows:
        labels = np.empty(len(self.case.audited), dtype=np.int64)
        with progress.bar(title) as show:
            for number, positions in enumerate(self.batches):
                labels[positions] = labels_of(number)
                show((number + 1) / len(self.batches))
        return labels

    def _learn(self, learner: Learner) -> Learnt:
        kit, options = self.case.kit, self.options
        assert kit.pool is not None
        surrogates = [one.key for one in kit.surrogates]
        key = key_of(self.key, learner, kit.pool.key, surrogates, options.queries, options.seed)

        def work(journal: Journal) -> Arrays:
            oracle = Oracle(self.meter(journal), options.access, options.queries)
            return learn(learner, kit, oracle, options.seed)

        return Learnt.read(self.store.task(f"tasks/substitute-{key}", work))

    def _point(self, attempt: "_Attempt") -> Rows:
        def work(journal: Journal) -> Arrays:
            title = f"{attempt.run.name}, for its curves"
            return {"after": self._collect(title, partial(attempt.after, journal))}

        return self.store.task(f"tasks/point-{attempt.key}", work).read()["after"]


@dataclass
class _Attempt:
    """One attack, from one stage of its learning, under one constraint."""

    runner: Runner
    run: Run
    learnt_key: str
    stage: Stage | None

    @property
    def asks_label(self) -> bool:
        return self.run.attack.asks_label and self.runner.options.queries_per_input > 0

    @cached_property
    def key(self) -> str:
        runner, run, kit = self.runner, self.run, self.runner.case.kit
        means: object = [self.learnt_key, self.stage and self.stage.queries]
        if run.attack.needs == "surrogate":
            means = [one.key for one in kit.surrogates]
        elif run.attack.needs == "generator":
            means = kit.generator and kit.generator.key
        settings = run.attack, run.constraint, kit.target, self.asks_label, runner.options.seed
        return key_of(runner.key, means, *settings)

    def shard(self, number: int, journal: Journal) -> Arrays:
        """One batch's adversarial inputs and outcomes."""
        runner, positions = self.runner, self.runner.batches[number]
        x, options, audited = runner.read(number), runner.options, runner.case.audited
        meter = runner.meter(journal)
        oracle = Oracle(meter, options.access, 0, options.queries_per_input, len(x))
        told = oracle.labels(x, torch.arange(len(x))) if self.asks_label else None
        rows = self._judged(number, x, told, journal)
        rows |= {"index": audited.rows[positions], "queries": oracle.spent_by_input.numpy()}
        if audited.y is not None:
            y = audited.y[positions]
            rows |= {"y": y, "wrong_already": (rows["before"] != y) & (rows["before"] != FAILED)}
        return rows

    def after(self, journal: Journal, number: int) -> np.ndarray:
        """One batch's share of a point on a curve. It reuses the labels that its run paid for."""
        x = self.runner.read(number)
        told = self._clean(number, x) if self.asks_label else None
        return self._judged(number, x, told, journal)["after"]

    def _clean(self, number: int, x: Tensor) -> Tensor:
        return torch.from_numpy(self.runner.before[self.runner.batches[number]]).to(x.device)

    def _judged(self, number: int, x: Tensor, told: Tensor | None, journal: Journal) -> Arrays:
        runner, clean = self.runner, self._clean(number, x)
        rng = stream(runner.options.seed, "batch", number)
        if self.run.attack.needs == "gradients":
            change = self._white_box(journal)(x, clean, rng)
        else:
            change = self._proposer(
                x, torch.full_like(clean, FAILED) if told is None else told, rng
            )
        judge = Judge(runner.meter(journal), runner.votes)
        return judge.decide(x, change, self.run.constraint, clean, rng)

    @cached_property
    def _proposer(self) -> Proposer:
        rng = stream(self.runner.options.seed, "prepare")
        return self.run.attack.prepare(self.runner.case.kit, self.stage, self.run.constraint, rng)

    def _white_box(self, journal: Journal) -> Proposer:
        """The one attack that is handed the model itself. Its rows are counted all the same."""
        case = self.runner.case
        reading = case.examined.reading

        def scores(x: Tensor) -> Tensor:
            assert reading.model.network is not None
            journal.enter(phase="white_box", rows=len(x))
            return reading.log_probabilities(reading.model.network(x))

        kit = replace(case.kit, white_box=scores)
        return self.run.attack.prepare(kit, None, self.run.constraint, stream())
