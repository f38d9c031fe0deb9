"""Store what a report shows of each run besides its figures: examples, maps and the substitute."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch

from foolmeter.attacks.ascent import Goal
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.runs import StoredRun
from foolmeter.core.constraints import Constraint
from foolmeter.core.errors import ModelError
from foolmeter.core.keys import key_of
from foolmeter.core.records import Arrays
from foolmeter.evaluation.checks import probe_positions
from foolmeter.evaluation.exhibits import INPUTS_THROUGH_LAYERS, exhibit, gather
from foolmeter.evaluation.results import Sensitivity
from foolmeter.evaluation.sensitivity import MOST_INPUTS, sensitivity
from foolmeter.models.classifier import Classifier
from foolmeter.runtime.journal import Journal


def most_exhibit_queries(model: AuditedModel) -> int:
    """Return the most rows that one run's figures pass through an image model's layers."""
    return model.data.domain.is_image * (2 * min(len(model.data), INPUTS_THROUGH_LAYERS) + 1)


def store_exhibit(one: StoredRun) -> str | None:
    """Store the arrays behind a run's pictures, and return the name of their file."""
    model, done = one.model, one.finished
    if done.failure:
        return None
    inspected = model.setup.model.network if model.data.domain.is_image else None

    def work(journal: Journal) -> Arrays:
        best = np.argmax([(part["status"] == "fooled").sum() for part in done.outcomes])
        x, adversarial, outcomes = gather([done.shards[best].read()], model.data)
        if inspected is None:
            return exhibit(x, adversarial, outcomes, None)

        def count(_: Any, inputs: Any) -> None:
            journal.enter(phase="figures", rows=len(inputs[0]))

        with inspected.register_forward_pre_hook(count):
            return exhibit(x, adversarial, outcomes, inspected)

    return model.store.task(f"tasks/exhibit-{key_of(done.shards[0].name)}", work).name


def save_substitute(one: StoredRun) -> str | None:
    """Write a run's substitute as a model file, to audit or to give as a ``--surrogate``."""
    learner, snapshot = one.run.learner, one.learnt.last
    if learner is None or snapshot is None:
        return None
    if not isinstance(substitute := learner.restore(snapshot, one.model.resources), Classifier):
        return None
    name = f"substitutes/{one.run.file_name}-{key_of(one.learnt.key)[:8]}.safetensors"
    substitute.save(one.model.store.root / name)
    return name


def has_sensitivity(model: AuditedModel) -> bool:
    """Return whether the report shows where a model is weak. That needs epochs and gradients."""
    return not model.data.domain.is_image and any(not run.black_box for run in model.setup.runs)


def most_sensitivity_queries(model: AuditedModel) -> int:
    return model.gradients.most_queries(2 * min(len(model.data), MOST_INPUTS))


def sensitivity_of(model: AuditedModel) -> Sensitivity | None:
    """Measure on a sample of the clean epochs where the model's gradient lies, unless it fails."""

    def work(journal: Journal) -> Arrays:
        rows = np.unique(probe_positions(model.data, MOST_INPUTS))
        x, labels = (
            model.data.read(rows).to(model.setup.device),
            torch.from_numpy(model.before[rows]),
        )
        goal = Goal(model.gradients.scorer(journal), labels.to(x.device), model.target)
        with suppress(ModelError):
            return sensitivity(goal, x, Constraint(model.data.domain, "linf", 1))
        return {}

    arrays = model.task(f"tasks/sensitivity-{key_of(model.key, model.target)}", work).read()
    if not arrays:
        return None
    return Sensitivity(
        **{name: np.round(values.tolist(), 6).tolist() for name, values in arrays.items()}
    )
