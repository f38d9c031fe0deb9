"""Turn what a model returns (labels, probabilities, logits, one sigmoid column) into `Answers`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from foolmeter.core.errors import FoolmeterError, InputError, ModelError, listed, shape_text
from foolmeter.core.oracle import Answers
from foolmeter.core.records import FAILED
from foolmeter.core.samples import Classes, Samples, label_text
from foolmeter.targets import classes as mapping
from foolmeter.targets.model import Model


def call(model: Model, x: Tensor) -> np.ndarray:
    """The model's output as ``(n, columns)``. Whatever goes wrong inside it is a `ModelError`."""
    try:
        raw = model(x)
        if isinstance(raw, Tensor):
            raw = (raw.double() if raw.is_floating_point() else raw).detach().cpu()
        output = np.asarray(raw)
    except FoolmeterError:
        raise
    except Exception as error:
        raise ModelError(
            f"{model.name} raised {type(error).__name__} on a batch of shape "
            f"{shape_text(x.shape)}: {error}"
        ) from error
    if len(x) == 1 and output.ndim < 2:  # a model that squeezes its output drops the batch axis
        output = output.reshape(1, -1)
    if output.shape[:1] != (len(x),) or sum(side > 1 for side in output.shape[1:]) > 1:
        raise ModelError(
            f"For {len(x)} inputs, {model.name} returned {type(raw).__name__} of shape "
            f"{output.shape}. Expected one label or one row of scores for each."
        )
    return output.reshape(len(x), -1)


@dataclass
class Reading:
    """A model with the rule for reading its output. ``last_error`` is its latest failure."""

    model: Model
    classes: Classes
    form: Literal["labels", "probabilities", "logits"]
    index: dict[str, int] = field(default_factory=dict)
    last_error: str | None = None

    def __call__(self, x: Tensor) -> Answers:
        try:
            return self.read(call(self.model, x))
        except ModelError as error:
            self.last_error = str(error)
            raise

    def read(self, output: np.ndarray) -> Answers:
        if self.form == "labels" and output.shape[1] == 1:
            found = [mapping.find(self.index, label_text(value)) for value in output[:, 0]]
            if None in found:
                self.last_error = f"It answered {output[found.index(None), 0]}, which is no class."
            return Answers(torch.tensor([FAILED if i is None else i for i in found]))
        if output.dtype.kind not in "fiub" or max(output.shape[1], 2) != len(self.classes):
            raise ModelError(f"{self.model.name} changed the form of its output.")
        scores = self.log_probabilities(torch.from_numpy(output.astype(np.float64)))
        failed = scores.isnan().any(1)
        if failed.any():
            self.last_error = "It returned NaN."
        return Answers(scores.argmax(1).masked_fill(failed, FAILED), scores.float())

    def log_probabilities(self, output: Tensor) -> Tensor:
        """The same scores, differentiably, whichever form the model gives them in."""
        output = output.reshape(len(output), -1)
        if self.form == "probabilities":
            both = torch.cat([1 - output, output], 1) if output.shape[1] == 1 else output
            output = both.clamp_min(torch.finfo(output.dtype).tiny).log()
        elif output.shape[1] == 1:
            output = torch.cat([torch.zeros_like(output), output], 1)
        return output.log_softmax(1)


def known_reading(model: Model, data: Samples, named: Sequence[str]) -> Reading:
    """Our own files and timm's models give logits for classes that they name."""
    assert model.classes is not None
    return Reading(model, _columns(len(model.classes), model, data, named), "logits")


def infer_reading(model: Model, output: np.ndarray, data: Samples, named: Sequence[str]) -> Reading:
    """Work out the rule from the model's output on clean inputs."""
    if output.dtype.kind == "f":
        output = output[~np.isnan(output).any(1)]
    if len(output) == 0:
        raise ModelError(f"{model.name} returned NaN for every clean input that it was given.")
    if output.shape[1] == 1 and _holds_labels(output, model, data, named):
        return _label_reading(model, {label_text(value) for value in output[:, 0]}, data, named)
    if output.dtype.kind not in "fiub":
        raise ModelError(f"{model.name} returned {output.dtype} where scores were expected.")
    sums_to_one = output.shape[1] == 1 or np.allclose(output.sum(1), 1, atol=0.02 * output.shape[1])
    bounded = output.min() >= 0 and output.max() <= 1
    classes = _columns(max(output.shape[1], 2), model, data, named)
    return Reading(model, classes, "probabilities" if bounded and sums_to_one else "logits")


def _stated(model: Model, data: Samples, named: Sequence[str]) -> Classes | None:
    return mapping.from_option(named, data) if named else model.classes


def _columns(count: int, model: Model, data: Samples, named: Sequence[str]) -> Classes:
    classes = _stated(model, data, named) or mapping.for_columns(count, data)
    if len(classes) != count:
        raise InputError(f"--classes names {len(classes)} classes, but {model.name} has {count}.")
    return classes


def _holds_labels(output: np.ndarray, model: Model, data: Samples, named: Sequence[str]) -> bool:
    """A column of floats holds labels only if they cannot be a saturated sigmoid or a logit."""
    if output.dtype.kind != "f":
        return True
    answers = {label_text(value) for value in output[:, 0]}
    classes = _stated(model, data, named) or data.classes
    if answers <= {"0", "1"}:
        return classes is not None and (len(classes) > 2 or _only_ones_of_one_two(answers, classes))
    return bool((output % 1 == 0).all()) or (classes is not None and answers <= set(classes.labels))


def _only_ones_of_one_two(answers: set[str], classes: Classes) -> bool:
    return answers == {"1"} and classes.labels == ("1", "2")


def _label_reading(model: Model, answers: set[str], data: Samples, named: Sequence[str]) -> Reading:
    classes = _stated(model, data, named) or data.classes
    if classes is None and all(answer.isdecimal() for answer in answers):
        classes = mapping.numbered(max(1, *map(int, answers)) + 1)
    classes = classes or Classes(tuple(sorted(answers)), tuple(sorted(answers)))
    indexes = [mapping.index_of(classes)]
    if named:
        # --classes renames the model's own classes in order, or else its numbers from 0 or 1.
        own = [model.classes.labels] if model.classes else []
        own += [tuple(str(first + n) for n in range(len(classes))) for first in (0, 1)]
        indexes += [mapping.index_of(Classes(one, one)) for one in own if len(one) == len(classes)]
    for index in indexes:
        if len(classes) > 1 and all(mapping.find(index, one) is not None for one in answers):
            return Reading(model, classes, "labels", index)
    raise InputError(
        f"{model.name} answers {listed(sorted(answers))}, and the known labels are "
        f"{listed(classes.labels)}. List all of the model's classes, in its own order, with "
        "--classes (such as left,right or 0..999)."
    )
