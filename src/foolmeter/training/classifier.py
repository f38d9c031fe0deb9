"""Train one of foolmeter's networks, for ``foolmeter train``."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from foolmeter.core import progress
from foolmeter.core.errors import InputError
from foolmeter.core.files import check_destination
from foolmeter.core.samples import Samples
from foolmeter.core.streams import seeded, stream
from foolmeter.data.load import load_data
from foolmeter.data.splits import split_pool, split_share
from foolmeter.evaluation.metrics import Metrics
from foolmeter.models.classifier import Card, Classifier
from foolmeter.models.fitting import BATCH, Schedule, fit, predict
from foolmeter.options.base import keywords_of
from foolmeter.options.training import TrainOptions
from foolmeter.runtime.devices import choose_device

VALIDATION_SHARE = 0.15
FEWEST_INPUTS = 4


@keywords_of(TrainOptions)
def train(options: TrainOptions) -> Classifier:
    """Train one of foolmeter's networks, and save it if ``out`` is given.

    The attacker's pool and a test share are set aside, and are recorded in the model by content, so
    that a later audit of the same data uses only those.
    """
    with progress.muted(options.quiet):
        samples = load_data(options.data, options)
    architecture, out, seed = options.architecture, options.out, options.seed
    place = choose_device(options.device)
    if out is not None:
        check_destination(out, inputs=samples.files)
    if samples.y is None or len(np.unique(samples.y)) < 2:
        raise InputError(
            f"Training needs labels of at least two classes, and {samples.name} lacks them."
        )
    rng = stream(seed, "train")
    with seeded(rng):
        model = Classifier(Card.for_data(architecture, samples)).to(place)
    rest, pool = split_pool(samples, options.pool_share, rng)
    used, test = split_share(rest, options.test_share, rng)
    if len(used) < FEWEST_INPUTS:
        raise InputError(
            f"Only {len(used)} of {len(samples)} inputs are left to train on. Give more."
        )
    learning, validation = (
        _tensors(part, model) for part in split_share(used, VALIDATION_SHARE, rng)
    )
    model.set_scaling(learning[0])
    schedule = Schedule(
        options.epochs * math.ceil(len(learning[0]) / BATCH), rate=2e-3, patience=25
    )
    with progress.muted(options.quiet):
        done = fit(model, learning, schedule, rng, validation, f"Training {architecture}")
        model.parts = {"train": used.marks, "pool": pool.marks, "test": test.marks}
        model.history = {"seed": seed, "steps": done.steps, "test": _scores(model, test)}
        if out is not None:
            model.save(out)
    return model


def _tensors(part: Samples, model: Classifier) -> tuple[Tensor, Tensor]:
    """Return the inputs, at the model's size, and their labels, on the model's device."""
    x = part.read(np.arange(len(part)), model.card.shape[1:] if part.domain.is_image else None)
    return x.to(model.std.device), torch.as_tensor(part.y).to(model.std.device)


def _scores(model: Classifier, test: Samples) -> dict[str, Any] | None:
    """Return the model's accuracy on the test share as JSON, or None if that share is empty."""
    if len(test) == 0:
        return None
    guesses = predict(model, _tensors(test, model)[0]).argmax(1).cpu().numpy()
    return Metrics(guesses, test.y, test.subjects).clean().to_json()
