"""The stored steps of one run: learn once, attack batch by batch, and judge the curves."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import PurePosixPath

import numpy as np
import torch

from foolmeter.attacks import Search
from foolmeter.attacks.registry import is_built_in
from foolmeter.attacks.resources import Snapshot
from foolmeter.attacks.transfer import Transfer
from foolmeter.auditing.attacker import Attacker, Show
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.identity import keep_sample
from foolmeter.auditing.learning import Learnt, learn
from foolmeter.auditing.plan import Run
from foolmeter.core.files import read_outcomes
from foolmeter.core.keys import key_of
from foolmeter.core.oracle import Oracle
from foolmeter.core.records import FAILED, Arrays, Rows
from foolmeter.core.samples import to_tensor
from foolmeter.evaluation.untested import UNTESTED
from foolmeter.runtime.journal import Journal
from foolmeter.runtime.store import Finished

EPS_SWEEP = (0.25, 0.5, 2.0)


@dataclass
class FinishedRun:
    """All that a run has left in the store.

    Attributes:
        run: The attack and its constraint.
        learnt: What its one-off queries gave.
        shards: For each batch, the adversarial inputs and their outcomes.
        by_queries: The predictions on the curves' inputs, for each smaller one-off budget.
        by_eps: The same for each multiple of eps.
        failure: Why the attack tested no input at all, if so.
    """

    run: Run
    learnt: Learnt
    shards: list[Finished] = field(default_factory=list)
    by_queries: dict[int, Rows] = field(default_factory=dict)
    by_eps: dict[float, Rows] = field(default_factory=dict)
    failure: str | None = None

    def column(self, name: str) -> np.ndarray:
        """Return one outcome for every audited input, in the order of their rows in the data."""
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


class StoredRun:
    """A run on one model. Each of its steps is done only if the store lacks it.

    A run that replays another behind a defence is given that one as its ``original``.
    """

    def __init__(self, model: AuditedModel, run: Run, original: "StoredRun | None" = None) -> None:
        self.model, self.run, self.original = model, run, original

    @cached_property
    def learnt(self) -> Learnt:
        """The substitute. Runs with equal learners and budgets share one."""
        model, learner, queries = self.model, self.run.learner, self.run.queries
        if self.original is not None or learner is None:
            return self.original.learnt if self.original else Learnt()
        resources, access, seed = model.resources, model.options.access, model.options.seed
        assert resources.pool is not None
        surrogates = [one.key for one in resources.surrogates]
        key = key_of(model.key, learner, resources.pool.key, surrogates, queries, seed)

        def work(journal: Journal) -> Arrays:
            oracle = Oracle(model.meter(journal), access or "labels", queries)
            return learn(learner, resources, oracle, seed)

        return Learnt.read(model.task(f"tasks/substitute-{key}", work))

    @property
    def failure(self) -> str | None:
        """Why the attack cannot be mounted. A search can do without its substitute."""
        return None if isinstance(self.run.attack, Search) else self.learnt.failure

    def shard(self, number: int, show: Show = lambda share: None) -> Finished:
        """Attack one batch, or judge the original's adversarial inputs again."""
        model, make = self.model, partial(self._attack, number, show)
        if self.original is None:
            key = key_of(self._key, model.data.y)
        else:
            source = self.original.shard(number)
            key = key_of(model.key, str(PurePosixPath(source.name).parent))
            make = partial(self._replay, number, source)

        def work(journal: Journal) -> Arrays:
            shard = make(journal)
            if number == 0:
                keep_sample(model.store, model.checked, key, shard)
            return shard

        return model.task(f"runs/{self.run.file_name}-{key}/{number:04d}", work)

    def curves(self) -> tuple[dict[int, Rows], dict[float, Rows]]:
        """Return the predictions at smaller one-off budgets, and at multiples of eps."""
        run, learnt = self.run, self.learnt
        if run.searches or run.replayed or run.minimises:
            return {}, {}
        snapshots = learnt.snapshots[:-1] if run.illustrated else []
        resized = {
            factor: replace(run, constraint=run.constraint.scaled(factor))
            for factor in (EPS_SWEEP if run.sweeps_eps else ())
        }
        return (
            {snapshot.queries: self._point(run, snapshot) for snapshot in snapshots},
            {factor: self._point(one, learnt.last) for factor, one in resized.items()},
        )

    @cached_property
    def finished(self) -> FinishedRun:
        """Everything that the run made, after any steps that were still missing."""
        failure = self.original.finished.failure if self.original else self.failure
        if failure:
            return FinishedRun(self.run, self.learnt, failure=failure)
        shards = [self.shard(number) for number in range(len(self.model.batches))]
        done = FinishedRun(self.run, self.learnt, shards, *self.curves())
        done.failure = None if self.original else _dead_end(done)
        return done

    @cached_property
    def _attacker(self) -> Attacker:
        return Attacker(self.model, self.run, self.learnt.last, self.learnt.with_errors)

    @cached_property
    def _key(self) -> str:
        return self._key_of(self.model, self.run, self.learnt.last)

    def _key_of(self, model: AuditedModel, run: Run, snapshot: Snapshot | None) -> str:
        """Return a key of all that an attack's perturbations depend on."""
        resources, options = model.resources, model.options
        uses_all = run.searches or not is_built_in(run.attack)
        means: list[object] = [self.learnt.key, snapshot and snapshot.queries]
        if uses_all or "surrogate" in run.attack.needs:
            means.append([one.key for one in resources.surrogates])
        if uses_all or "generator" in run.attack.needs or isinstance(run.attack, Transfer):
            means.append(resources.generator and resources.generator.key)
        if uses_all:
            means += [run.per_input, options.access, resources.pool and resources.pool.key]
        settings = (
            run.attack_key,
            run.minimises,
            run.constraint,
            model.target,
            run.asks_label,
            options.seed,
        )
        return key_of(model.key, means, *settings)

    def _attack(self, number: int, show: Show, journal: Journal) -> Arrays:
        """Attack a batch. What a search remembers is stored for the next before this one ends."""
        store, name, attack = self.model.store, f"tasks/memory-{self._key}", self.run.attack
        remembers = isinstance(attack, Search) and attack.remembers
        kept = store.get(f"{name}-{number - 1}") if remembers else {}
        memory = {
            key: torch.from_numpy(one).to(self.model.setup.device) for key, one in kept.items()
        }
        shard = self._attacker.shard(number, journal, memory, show)
        if remembers:
            store.put(f"{name}-{number}", {key: one.cpu().numpy() for key, one in memory.items()})
        return shard

    def _replay(self, number: int, source: Finished, journal: Journal) -> Arrays:
        model, stored = self.model, source.read()
        x, clean = model.read(number), model.clean_labels(number)
        adversarial = to_tensor(stored["X"]).to(x.device)
        rows = model.judge(journal).rule(x, adversarial, self.run.constraint, clean)
        doubts = {reason: stored["untested"] == reason for reason in UNTESTED}
        return model.conclude(number, rows | {"queries": stored["queries"]}, doubts)

    def _point(self, run: Run, snapshot: Snapshot | None) -> Rows:
        model = self.model.for_curves

        def work(journal: Journal) -> Arrays:
            predictions: Callable[[int], np.ndarray]
            predictions = partial(Attacker(model, run, snapshot).predictions, journal)
            return {"after": model.collect(f"{run.name}, for its curves", predictions)}

        return model.task(f"tasks/point-{self._key_of(model, run, snapshot)}", work).read()["after"]


def _dead_end(done: FinishedRun) -> str | None:
    """Say why the attack tested no input at all, if so. The model's errors are reported apart."""
    reasons = Counter(done.column("untested").tolist())
    del reasons["model_error"]
    return UNTESTED[reasons.most_common(1)[0][0]] if reasons and "" not in reasons else None


def stored_runs(models: list[AuditedModel]) -> list[StoredRun]:
    """Return every run of an audit: those on the model as it was given, and then each defence's."""
    runs: list[StoredRun] = []
    for model in models:
        for run in model.setup.runs:
            runs.append(StoredRun(model, run, None if run.replays is None else runs[run.replays]))
    return runs
