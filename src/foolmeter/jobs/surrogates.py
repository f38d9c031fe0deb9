"""Load the models that the attacker owns. Asking them costs no queries."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from foolmeter.attacks.base import Kit, Surrogate
from foolmeter.core.errors import InputError, ModelError
from foolmeter.core.journal import Journal
from foolmeter.core.keys import key_of
from foolmeter.core.records import Rows
from foolmeter.core.resizing import Resizing
from foolmeter.core.samples import Classes, Samples
from foolmeter.evaluation.checks import Examined, examine, probe_positions, require_gradients
from foolmeter.evaluation.diagnosis import MOST_CLASSES, best_matching
from foolmeter.jobs.models import open_model
from foolmeter.targets.classes import find, index_of
from foolmeter.targets.loading import Loading
from foolmeter.targets.reading import Reading

INPUTS_AT_ONCE = 16


def read_surrogate(spec: Any, data: Samples, loading: Loading) -> Examined:
    """Load a model, and check that it is differentiable and takes ``data``."""
    model = open_model(spec, loading.for_another())
    if model.network is None:
        raise InputError(f"A surrogate must be a torch module, and {model.name} is not one.")
    model.adapt_to(data)
    unlabelled = replace(data, y=None, classes=None)
    try:
        examined = examine(model, unlabelled, (), Journal(), batch_size=64)
    except ModelError as error:
        raise InputError(f"The surrogate cannot take this data. {error}") from error
    if model.key is None:
        require_gradients(examined.reading, data.read([0]), "A surrogate")
    return examined


def as_surrogate(examined: Examined, classes: Classes | None) -> Surrogate:
    """Put the columns in the order of ``classes``, where they are the same classes."""
    reading = examined.reading
    network = reading.model.network
    assert network is not None
    columns = _columns(reading, classes)

    def read(output: Tensor) -> Tensor:
        values = reading.log_probabilities(output)
        return values if columns is None else values[:, columns]

    inner = network.module
    unresized = (inner.body, inner.sides) if isinstance(inner, Resizing) else None
    same = columns is not None
    return Surrogate(reading.model.name, examined.key, network, read, same, unresized)


@torch.no_grad()
def matched_to(surrogate: Surrogate, kit: Kit, labels: Rows) -> Surrogate:
    """Reorder a surrogate's columns, if the model's ``labels`` on the clean inputs call for it."""
    if not surrogate.same_classes or kit.n_classes > MOST_CLASSES:
        return surrogate
    rows = np.unique(probe_positions(kit.audited))
    parts = kit.audited.read(rows).to(kit.device).split(INPUTS_AT_ONCE)
    own = torch.cat([surrogate.scores(part).argmax(1) for part in parts]).cpu().numpy()
    if (order := best_matching(own, labels[rows], kit.n_classes)) is None:
        return surrogate
    columns = order.argsort().tolist()
    return replace(
        surrogate,
        key=key_of(surrogate.key, columns),
        read=lambda output: surrogate.read(output)[:, columns],
    )


def _columns(reading: Reading, classes: Classes | None) -> list[int] | None:
    """The surrogate's column for each class. One that names none is taken to share the order."""
    if classes is None:
        return None
    own = reading.model.classes
    if own is None or own == classes:
        return list(range(len(classes))) if len(reading.classes) == len(classes) else None
    index = index_of(own, reading.model.aliases)
    spellings = [classes.names] if len(own) != len(classes) else [classes.names, classes.labels]
    for spelling in spellings:
        found = [column for name in spelling if (column := find(index, name)) is not None]
        numbers_only = len(own) != len(classes) and all(name.isdecimal() for name in spelling)
        if len(set(found)) == len(classes) and not numbers_only:
            return found
    return None
