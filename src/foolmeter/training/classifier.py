"""``foolmeter train``: fit one of our networks, setting aside what a later audit needs."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from foolmeter.auditing.arguments import whole_number
from foolmeter.core import progress
from foolmeter.core.errors import InputError
from foolmeter.core.files import check_destination
from foolmeter.core.samples import Samples
from foolmeter.core.streams import seeded, stream
from foolmeter.data.load import load_data
from foolmeter.data.splits import POOL_SHARE, TEST_SHARE, split_pool, split_share
from foolmeter.evaluation.metrics import Metrics
from foolmeter.models.classifier import Card, Classifier
from foolmeter.models.fitting import BATCH, Schedule, fit, predict
from foolmeter.runtime.devices import choose_device

VALIDATION_SHARE = 0.15
MOST_PASSES = 200
FEWEST_INPUTS = 4


def train(
    architecture: str,
    data: Any,
    out: str | Path | None = None,
    *,
    pool_share: float = POOL_SHARE,
    test_share: float = TEST_SHARE,
    epochs: int = MOST_PASSES,
    seed: int = 0,
    device: str | None = None,
    quiet: bool = False,
) -> Classifier:
    """Train ``eegnet``, ``deep``, ``shallow`` or ``cnn``, and save it if ``out`` is given.

    The attacker's pool and a test share are set aside and recorded in the model by content.
    ``epochs`` is the most passes over the training inputs; early stopping usually ends it sooner.
    """
    passes, place = whole_number("epochs", epochs, 1), choose_device(device)
    for option, share in {"pool-share": pool_share, "test-share": test_share}.items():
        if not 0 <= share < 1:
            raise InputError(f"--{option} must be at least 0 and under 1, not {share}.")
    samples = load_data(data)
    if out is not None:
        check_destination(Path(out), inputs=samples.files)
    if samples.y is None or len(np.unique(samples.y)) < 2:
        raise InputError(
            f"Training needs labels of at least two classes, and {samples.name} lacks them."
        )
    rng = stream(seed, "train")
    with seeded(rng):
        model = Classifier(Card.for_data(architecture, samples)).to(place)
    rest, pool = split_pool(samples, pool_share, rng)
    used, test = split_share(rest, test_share, rng)
    if len(used) < FEWEST_INPUTS:
        raise InputError(
            f"Only {len(used)} of {len(samples)} inputs are left to train on. Give more."
        )
    learning, validation = (
        _tensors(part, model) for part in split_share(used, VALIDATION_SHARE, rng)
    )
    model.set_scaling(learning[0])
    schedule = Schedule(passes * math.ceil(len(learning[0]) / BATCH), rate=2e-3, patience=25)
    with progress.muted(quiet):
        done = fit(model, learning, schedule, rng, validation, f"Training {architecture}")
        model.parts = {"train": used.marks, "pool": pool.marks, "test": test.marks}
        model.history = {"seed": seed, "steps": done.steps, "test": _scores(model, test)}
        if out is not None:
            model.save(out)
    return model


def _tensors(part: Samples, model: Classifier) -> tuple[Tensor, Tensor]:
    x = part.read(np.arange(len(part)), model.card.shape[1:] if part.domain.is_image else None)
    return x.to(model.std.device), torch.as_tensor(part.y).to(model.std.device)


def _scores(model: Classifier, test: Samples) -> dict[str, Any] | None:
    if len(test) == 0:
        return None
    guesses = predict(model, _tensors(test, model)[0]).argmax(1).cpu().numpy()
    return Metrics(guesses, test.y, test.subjects).clean()
