"""A model with the audited inputs in batches, and its clean predictions: what all runs share."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from foolmeter import __version__
from foolmeter.attacks.base import AttackerResources
from foolmeter.auditing.identity import keep_sample
from foolmeter.auditing.setup import Case
from foolmeter.core import progress
from foolmeter.core.constraints import Constraint
from foolmeter.core.errors import ModelError
from foolmeter.core.keys import key_of
from foolmeter.core.meter import Meter
from foolmeter.core.records import FAILED, Arrays, Rows
from foolmeter.core.streams import seeded, stream
from foolmeter.data.splits import spread_over_classes
from foolmeter.evaluation.judge import VOTES_IF_RANDOM, Judge
from foolmeter.evaluation.surrogates import matched_to
from foolmeter.evaluation.untested import Doubts, statuses
from foolmeter.runtime.devices import full_precision
from foolmeter.runtime.journal import Journal
from foolmeter.runtime.store import Finished

MOST_CHANGED = 0.1
MOST_ON_CURVES = 1000


class AuditedModel:
    """Seeds follow from ``--seed`` and a task's place in the plan, never from the model or unit."""

    def __init__(self, case: Case) -> None:
        self.case, self.store, self.options = case, case.store, case.setup.options
        self.votes = VOTES_IF_RANDOM if case.resources.answers_at_random else 1
        self.batch_size = case.checked.batch_size or self.options.batch_size
        self.seconds_per_input = math.inf
        self.batches = list(case.audited.batches())
        self._unit_radii: dict[Constraint, np.ndarray] = {}
        draws = [self.votes, self.options.seed] if self.votes > 1 else None
        self.key = key_of(__version__, case.checked.key, case.audited.key, draws)

    def meter(self, journal: Journal) -> Meter:
        return self.case.checked.meter(journal, self.batch_size)

    def judge(self, journal: Journal) -> Judge:
        return Judge(self.meter(journal), self.votes)

    def read(self, number: int) -> Tensor:
        return self.case.audited.read(self.batches[number]).to(self.case.resources.device)

    def task(self, name: str, work: Callable[[Journal], Arrays]) -> Finished:
        """A stored task, in which a random defence's or module's draws are seeded too.

        The seed follows from the name without its content key.
        """
        with (
            seeded(stream(self.options.seed, re.sub(r"-[0-9a-f]{16}", "", name))),
            full_precision(),
        ):
            finished = self.store.task(name, work)
        self.seconds_per_input = min(self.seconds_per_input, finished.journal.pace)
        return finished

    def clean_labels(self, number: int) -> Tensor:
        return torch.from_numpy(self.before[self.batches[number]]).to(self.case.resources.device)

    def confirm(self, number: int, labels: Tensor) -> None:
        """Refuse a model that has changed. An attack has paid for these clean labels anyway."""
        clean = self.clean_labels(number)
        changed = int(((labels != clean) & (labels != FAILED) & (clean != FAILED)).sum())
        steady = self.votes == 1 and not self.case.checked.steadiness.depends_on_others
        if steady and changed > max(2, MOST_CHANGED * len(clean)):
            raise ModelError(
                f"{self.case.setup.model.name} now answers {changed} of {len(clean)} clean inputs "
                "otherwise than before. It must stay the same throughout, and on every worker."
            )

    def conclude(self, number: int, rows: Arrays, doubts: Doubts, run_key: str) -> Arrays:
        """Make a batch's shard: add each input's status, its row in the data and its true label."""
        checked = self.case.checked
        dependent = np.full(len(rows["after"]), checked.steadiness.depends_on_others)
        rows = rows | statuses(
            rows["before"], rows["after"], doubts | {"depends_on_others": dependent}
        )
        if number == 0:
            keep_sample(self.store, checked, key_of(run_key), rows)
        audited, positions = self.case.audited, self.batches[number]
        rows = rows | {"index": audited.rows[positions]}
        if audited.y is not None:
            y = audited.y[positions]
            rows |= {"y": y, "wrong_already": (rows["before"] != y) & (rows["before"] != FAILED)}
        return rows

    @cached_property
    def before(self) -> Rows:
        """The model's prediction for each clean input."""

        def work(journal: Journal) -> Arrays:
            judge = self.judge(journal)
            labels = self.collect(
                "Clean inputs", lambda n: judge.predict(self.read(n)).cpu().numpy()
            )
            if (labels == FAILED).all():
                reason = self.case.checked.reading.last_error
                raise ModelError(f"The model failed on every clean input. {reason}")
            return {"before": labels}

        return self.task(f"tasks/clean-{self.key}", work).read()["before"]

    @cached_property
    def resources(self) -> AttackerResources:
        """What the attacker holds, with each surrogate's columns in the order of the model's."""
        resources = self.case.resources
        if not resources.surrogates:
            return resources
        with seeded(stream(self.options.seed, "surrogates")):
            matched = tuple(matched_to(one, resources, self.before) for one in resources.surrogates)
        return replace(resources, surrogates=matched)

    @cached_property
    def curve_positions(self) -> Rows:
        """Each point of a curve costs as much as its run, so it is judged on a sample."""
        total = len(audited := self.case.audited)
        rng = stream(self.options.seed, "curves")
        return spread_over_classes(audited.y, total, min(total, MOST_ON_CURVES), rng)

    @cached_property
    def for_curves(self) -> "AuditedModel":
        if len(self.curve_positions) == len(self.case.audited):
            return self
        some = AuditedModel(
            replace(self.case, audited=self.case.audited.take(self.curve_positions))
        )
        some.before, some.resources = self.before[self.curve_positions], self.resources
        return some

    def radii(self, constraint: Constraint) -> np.ndarray:
        """Each audited input's bound under a constraint."""
        if not constraint.relative and constraint.quoted_for is None:
            return np.full(len(self.case.audited), constraint.eps)
        unit = replace(constraint, eps=1.0, subspaces=(), jitter=0)
        if unit not in self._unit_radii:
            radii = self._unit_radii[unit] = np.empty(len(self.case.audited))
            for number, positions in enumerate(self.batches):
                radii[positions] = unit.radius(self.read(number)).flatten().cpu().numpy()
        return constraint.eps * self._unit_radii[unit]

    def collect(self, title: str, labels_of: Callable[[int], np.ndarray]) -> Rows:
        """One label for each audited input, from a function of the batch's number."""
        labels = np.empty(len(self.case.audited), dtype=np.int64)
        with progress.bar(title) as show:
            for number, positions in enumerate(self.batches):
                labels[positions] = labels_of(number)
                show((number + 1) / len(self.batches))
        return labels
