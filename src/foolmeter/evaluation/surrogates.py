"""Load the models that the attacker owns. Asking them costs no queries."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from foolmeter.attacks.resources import AttackerResources, Surrogate
from foolmeter.core.errors import InputError, ModelError
from foolmeter.core.keys import key_of
from foolmeter.core.records import Rows
from foolmeter.core.resizing import Resizing
from foolmeter.core.samples import Classes, Samples
from foolmeter.evaluation.checks import (
    PROBES,
    CheckedModel,
    check_model,
    probe_positions,
    require_gradients,
)
from foolmeter.evaluation.diagnosis import MOST_CLASSES, best_matching
from foolmeter.evaluation.twins import NoTwinError, checked_twin, may_have_twin
from foolmeter.runtime.journal import Journal
from foolmeter.targets.classes import find, index_of
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model, TorchModel
from foolmeter.targets.onnx_file import load_onnx
from foolmeter.targets.reading import Reading
from foolmeter.targets.twins.sources import OnnxSource

INPUTS_AT_ONCE, TWIN_PROBES = 16, 8
# A sign test on fewer inputs than this could never be sure of another order.
FEWEST_TO_MATCH = 8


def check_surrogate(model: Model, data: Samples) -> CheckedModel:
    """Check that a model takes ``data``, and is differentiable or has a twin that is."""
    if model.network is None and not may_have_twin(model):
        raise InputError(
            "A surrogate must be a torch module, a fitted pipeline or an ONNX file, and "
            f"{model.name} is none of those."
        )
    if isinstance(source := model.source, OnnxSource) and model.input_scale is None:
        # The attacker sees the scores of its own file, whatever its access to the audited model.
        model = load_onnx(source.path, Loading(torch.device("cpu"), False, True, source.output))
    model.adapt_to(data)
    unlabelled = replace(data, y=None, classes=None)
    probes = min(PROBES, len(data))
    try:
        checked = check_model(model, unlabelled, (), Journal(), PROBES, probes, thorough=False)
    except ModelError as error:
        raise InputError(f"The surrogate cannot take this data. {error}") from error
    if model.network is None:
        return _with_twin(checked, data.read(probe_positions(data, TWIN_PROBES)))
    if model.key is None:
        require_gradients(checked.reading, data.read([0]), "A surrogate")
    return checked


def _with_twin(checked: CheckedModel, x: Tensor) -> CheckedModel:
    """Put a surrogate's twin in its place."""
    model = checked.reading.model
    try:
        twin = checked_twin(checked, x, Journal())
    except NoTwinError as error:
        raise InputError(f"{model.name} cannot be a surrogate, because {error}") from error
    differentiable = replace(model, function=TorchModel(twin), predict=None, source=None)
    return replace(checked, reading=Reading(differentiable, checked.reading.classes, "logits"))


def as_surrogate(checked: CheckedModel, classes: Classes | None) -> Surrogate:
    """Put the columns in the order of ``classes``, where they are the same classes."""
    reading = checked.reading
    network = reading.model.network
    assert network is not None
    columns = _columns(reading, classes)

    def read(output: Tensor) -> Tensor:
        values = reading.log_probabilities(output)
        return values if columns is None else values[:, columns]

    inner = network.module
    unresized = (inner.body, inner.sides) if isinstance(inner, Resizing) else None
    same = columns is not None
    return Surrogate(reading.model.name, checked.key, network, read, same, unresized)


@torch.no_grad()
def matched_to(surrogate: Surrogate, resources: AttackerResources, labels: Rows) -> Surrogate:
    """Reorder a surrogate's columns, if the model's ``labels`` on the clean inputs call for it."""
    if (
        not surrogate.same_classes
        or resources.n_classes > MOST_CLASSES
        or len(labels) < FEWEST_TO_MATCH
    ):
        return surrogate
    rows = np.unique(probe_positions(resources.audited))
    parts = resources.audited.read(rows).to(resources.device).split(INPUTS_AT_ONCE)
    own = torch.cat([surrogate.scores(part).argmax(1) for part in parts]).cpu().numpy()
    if (order := best_matching(own, labels[rows], resources.n_classes)) is None:
        return surrogate
    columns = order.argsort().tolist()
    return replace(
        surrogate,
        key=key_of(surrogate.key, columns),
        read=lambda output: surrogate.read(output)[:, columns],
    )


def _columns(reading: Reading, classes: Classes | None) -> list[int] | None:
    """Return the surrogate's column for each class. One that names none keeps its order."""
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
