"""A checked model with the inputs that are attacked, and all that the runs on it share."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from foolmeter.attacks import WhiteBox
from foolmeter.attacks.registry import is_built_in
from foolmeter.attacks.resources import AttackerResources
from foolmeter.auditing.attacks import blaming
from foolmeter.auditing.gradients import Gradients
from foolmeter.auditing.setup import AuditSetup
from foolmeter.core import progress
from foolmeter.core.errors import InputError, ModelError
from foolmeter.core.meter import Meter
from foolmeter.core.records import FAILED, Arrays, Rows
from foolmeter.core.samples import Samples
from foolmeter.core.streams import seeded, stream
from foolmeter.evaluation.judge import VOTES_IF_RANDOM, Judge
from foolmeter.evaluation.surrogates import as_surrogate, matched_to
from foolmeter.evaluation.untested import Doubts, statuses
from foolmeter.runtime.journal import Journal
from foolmeter.targets.classes import align, class_named

MOST_CHANGED = 0.1


class ModelUnderAttack:
    """A model that has passed its checks, with its inputs in batches. It stores nothing.

    Attributes:
        setup: The options, and what was loaded for them.
        checked: The model, and what the checks found.
        gradients: The way to its gradients, for white box.
        data: The inputs that are attacked. Their labels are the model's class numbers.
        batches: The positions in ``data`` of each batch.
        votes: How often the judge asks about each input.
    """

    def __init__(
        self, setup: AuditSetup, gradients: Gradients, data: Samples | None = None
    ) -> None:
        self.setup, self.gradients, self.options = setup, gradients, setup.options
        self.checked = checked = gradients.checked
        if self.options.access == "scores" and checked.reading.form == "labels":
            raise InputError(
                f"{setup.model.name} returns labels only, so there are no scores for --access "
                "scores. Leave that option out, or return probabilities or logits."
            )
        classes, aliases = checked.reading.classes, setup.model.aliases
        self.data = align(setup.split.audited, classes, aliases) if data is None else data
        assert self.data.classes is not None
        self.classes, target = self.data.classes, self.options.target
        self.target = None if target is None else class_named(target, self.classes, aliases)
        self.batches = list(self.data.batches())
        self.batch_size = checked.batch_size or self.options.batch_size
        self.votes = VOTES_IF_RANDOM if checked.random else 1

    def check_attacks(self) -> None:
        """Refuse any attack that cannot run on this model, before the first of them has started."""
        resources = self._given_resources()
        for run in {run.attack_key: run for run in self.setup.runs}.values():
            with blaming(run.name, not is_built_in(run.attack)):
                run.attack.check(resources)
        for learner in {run.learner for run in self.setup.runs if run.learner is not None}:
            learner.check(resources)

    @cached_property
    def resources(self) -> AttackerResources:
        """What the attacker holds, with each surrogate's columns in the order of the model's."""
        resources = self._given_resources()
        if not resources.surrogates:
            return resources
        with seeded(stream(self.options.seed, "surrogates")):
            matched = tuple(matched_to(one, resources, self.before) for one in resources.surrogates)
        return replace(resources, surrogates=matched)

    @cached_property
    def before(self) -> Rows:
        """The model's prediction for each clean input."""
        return self.predict_clean(self.judge(Journal()))

    def adapted(self, attack: WhiteBox) -> WhiteBox:
        """Return white box with the settings that this model's way of answering calls for."""
        attack = attack.against_random() if self.votes > 1 else attack
        return attack if self.checked.scores_agree else attack.against_threshold()

    def meter(self, journal: Journal) -> Meter:
        """Return a way to the model that counts its rows in ``journal``."""
        return self.checked.meter(journal, self.batch_size)

    def judge(self, journal: Journal) -> Judge:
        return Judge(self.meter(journal), self.votes, with_ssim=False)

    def read(self, number: int) -> Tensor:
        """Return the clean inputs of one batch."""
        return self.data.read(self.batches[number]).to(self.setup.device)

    def clean_labels(self, number: int) -> Tensor:
        """Return the model's predictions for the clean inputs of one batch."""
        return torch.from_numpy(self.before[self.batches[number]]).to(self.setup.device)

    def predict_clean(self, judge: Judge) -> Rows:
        """Ask the model about every clean input."""
        labels = self.collect("Clean inputs", lambda n: judge.predict(self.read(n)).cpu().numpy())
        if (labels == FAILED).all():
            reason = self.checked.reading.last_error
            raise ModelError(f"The model failed on every clean input. {reason}")
        return labels

    def collect(self, title: str, labels_of: Callable[[int], np.ndarray]) -> Rows:
        """Gather one label for each input from a function of a batch's number, under a bar."""
        labels = np.empty(len(self.data), dtype=np.int64)
        with progress.bar(title) as show:
            for number, positions in enumerate(self.batches):
                labels[positions] = labels_of(number)
                show((number + 1) / len(self.batches))
        return labels

    def confirm(self, number: int, labels: Tensor) -> None:
        """Refuse a model that has changed. An attack has paid for these clean labels anyway."""
        clean = self.clean_labels(number)
        changed = int(((labels != clean) & (labels != FAILED) & (clean != FAILED)).sum())
        steady = self.votes == 1 and not self.checked.steadiness.depends_on_others
        if steady and changed > max(2, MOST_CHANGED * len(clean)):
            raise ModelError(
                f"{self.setup.model.name} now answers {changed} of {len(clean)} clean inputs "
                "otherwise than before. It must stay the same throughout, and on every worker."
            )

    def conclude(self, number: int, rows: Arrays, doubts: Doubts) -> Arrays:
        """Make a batch's shard: add each input's status, its row in the data and its true label."""
        dependent = np.full(len(rows["after"]), self.checked.steadiness.depends_on_others)
        doubts, positions = doubts | {"depends_on_others": dependent}, self.batches[number]
        rows = rows | statuses(rows["before"], rows["after"], doubts)
        rows["index"] = self.data.rows[positions]
        if self.data.y is not None:
            y = self.data.y[positions]
            rows |= {"y": y, "wrong_already": (rows["before"] != y) & (rows["before"] != FAILED)}
        return rows

    def _given_resources(self) -> AttackerResources:
        setup, pool = self.setup, self.setup.split.pool
        return AttackerResources(
            audited=replace(self.data, y=None),
            device=setup.device,
            pool=None if pool is None else replace(pool, y=None),
            surrogates=tuple(as_surrogate(one, self.classes) for one in setup.surrogates),
            generator=setup.generator,
            target=self.target,
            answers_at_random=self.checked.random,
        )
