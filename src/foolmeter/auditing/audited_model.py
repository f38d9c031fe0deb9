"""A model under attack whose work is kept in an audit's folder."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from foolmeter import __version__
from foolmeter.attacks.resources import AttackerResources
from foolmeter.auditing.gradients import Gradients
from foolmeter.auditing.setup import AuditSetup
from foolmeter.auditing.under_attack import ModelUnderAttack
from foolmeter.core.constraints import Constraint
from foolmeter.core.keys import key_of
from foolmeter.core.records import Arrays, Rows
from foolmeter.core.samples import Samples
from foolmeter.core.streams import seeded, stream
from foolmeter.data.splits import spread_over_classes
from foolmeter.defences.defended import Front, aware
from foolmeter.evaluation.figures import Clean
from foolmeter.evaluation.judge import Judge
from foolmeter.evaluation.metrics import Metrics
from foolmeter.runtime.devices import full_precision
from foolmeter.runtime.journal import Journal
from foolmeter.runtime.store import Finished, Store

MOST_ON_CURVES = 1000


class AuditedModel(ModelUnderAttack):
    """The model as it was given, or behind one defence, with the store of its tasks.

    Attributes:
        store: Where its tasks are kept.
        defence: The name of the defence, or None for the model as it was given.
        front: What the defence puts in front of the model, which the attacker knows of.
        key: A key of the model and the inputs, which every task's key includes.
        seconds_per_input: The model's own time for one input, in its fastest call so far.
    """

    def __init__(
        self,
        setup: AuditSetup,
        gradients: Gradients,
        store: Store,
        defence: str | None = None,
        front: Front | None = None,
        data: Samples | None = None,
    ) -> None:
        super().__init__(setup, gradients, data)
        self.store, self.defence, self.front = store, defence, front
        draws = [self.votes, self.options.seed] if self.votes > 1 else None
        self.key = key_of(__version__, self.checked.key, self.data.key, draws)
        self.seconds_per_input = math.inf
        self._unit_radii: dict[Constraint, np.ndarray] = {}

    def task(self, name: str, work: Callable[[Journal], Arrays]) -> Finished:
        """Do a task, unless the store has it. A random model's draws are seeded meanwhile.

        The seed follows from ``--seed`` and the name without its key, and so never from the model.
        """
        place = re.sub(r"-[0-9a-f]{16}", "", name)
        with seeded(stream(self.options.seed, place)), full_precision():
            finished = self.store.task(name, work)
        self.seconds_per_input = min(self.seconds_per_input, finished.journal.pace)
        return finished

    def judge(self, journal: Journal) -> Judge:
        return Judge(self.meter(journal), self.votes)

    @cached_property
    def before(self) -> Rows:
        def work(journal: Journal) -> Arrays:
            return {"before": self.predict_clean(self.judge(journal))}

        return self.task(f"tasks/clean-{self.key}", work).read()["before"]

    @cached_property
    def single_answers(self) -> Rows:
        """One more answer to each clean input, as a random defence gives it without any votes."""

        def work(journal: Journal) -> Arrays:
            return {"after": self.predict_clean(replace(self.judge(journal), votes=1))}

        return self.task(f"tasks/single-{self.key}", work).read()["after"]

    @cached_property
    def metrics(self) -> Metrics:
        return Metrics(self.before, self.data.y, self.data.subjects, self.target)

    @cached_property
    def clean(self) -> Clean:
        return self.metrics.clean()

    def on_sample(self, positions: Rows) -> "AuditedModel":
        """Return the same model with only some of the inputs."""
        some = self.data.take(positions)
        return AuditedModel(self.setup, self.gradients, self.store, self.defence, self.front, some)

    @cached_property
    def curve_positions(self) -> Rows:
        """The inputs that curves are judged on. Each point costs as much as a whole run on them."""
        total, rng = len(self.data), stream(self.options.seed, "curves")
        return spread_over_classes(self.data.y, total, min(total, MOST_ON_CURVES), rng)

    @cached_property
    def for_curves(self) -> "AuditedModel":
        """The same model with only the inputs of the curves."""
        if len(self.curve_positions) == len(self.data):
            return self
        some = self.on_sample(self.curve_positions)
        some.before, some.resources = self.before[self.curve_positions], self.resources
        return some

    def radii(self, constraint: Constraint) -> np.ndarray:
        """Return each input's bound under a constraint."""
        if not constraint.relative and constraint.quoted_for is None:
            return np.full(len(self.data), constraint.eps)
        unit = replace(constraint, eps=1.0, subspaces=(), jitter=0)
        if unit not in self._unit_radii:
            radii = self._unit_radii[unit] = np.empty(len(self.data))
            for number, positions in enumerate(self.batches):
                radii[positions] = unit.radius(self.read(number)).flatten().cpu().numpy()
        return constraint.eps * self._unit_radii[unit]

    def _given_resources(self) -> AttackerResources:
        resources, front = super()._given_resources(), self.front
        if front is None:
            return resources
        return replace(resources, surrogates=tuple(aware(s, front) for s in resources.surrogates))
