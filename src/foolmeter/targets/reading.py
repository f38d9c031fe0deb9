"""Turn what a model returns (labels, probabilities, logits, one sigmoid column) into `Answers`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from foolmeter.core.errors import FoolmeterError, InputError, ModelError, listed, shape_text
from foolmeter.core.labels import label_text
from foolmeter.core.meter import Answers
from foolmeter.core.records import FAILED
from foolmeter.core.samples import Classes, Samples
from foolmeter.targets import classes as mapping
from foolmeter.targets.model import Model
from foolmeter.targets.outputs import as_array, split_labels
from foolmeter.targets.scores import (
    ARRANGEMENTS,
    are_probabilities,
    is_multi_label,
    multi_label_error,
)


def call(model: Model, x: Tensor) -> np.ndarray:
    """Return the model's output with a row for each input, for `infer_reading` or `Reading.read`.

    Its shape is ``(n, columns)``, or it is a record array if the model gives labels beside its
    scores (see `split_labels`). Whatever goes wrong inside the model is raised as a `ModelError`.
    """
    return _rows(model, model.name, x)


def _rows(function: Callable[[Tensor], Any], name: str, x: Tensor) -> np.ndarray:
    try:
        raw = function(x)
        output = as_array(raw)
    except FoolmeterError:
        raise
    except Exception as error:
        raise ModelError(
            f"{name} raised {type(error).__name__} on a batch of shape "
            f"{shape_text(x.shape)}: {error}"
        ) from error
    if output.dtype.names and output.shape == (len(x),):
        return output
    if len(x) == 1 and output.ndim < 2:  # a model that squeezes its output drops the batch axis
        output = output.reshape(1, -1)
    if output.shape[:1] != (len(x),) or sum(side > 1 for side in output.shape[1:]) > 1:
        raise ModelError(
            f"For {len(x)} inputs, {name} returned {type(raw).__name__} of shape "
            f"{output.shape}. Expected one label or one row of scores for each."
        )
    return output.reshape(len(x), -1)


@dataclass
class Reading:
    """A model with the rule for reading its output.

    ``index`` maps each label that the model may answer to a class number. ``arrangement`` names
    the entry of `ARRANGEMENTS` that gives its scores one column for each class. ``last_error``
    describes its latest failure.
    """

    model: Model
    classes: Classes
    form: Literal["labels", "probabilities", "logits"]
    index: dict[str, int] = field(default_factory=dict)
    last_error: str | None = None
    arrangement: str = "as given"

    def __call__(self, x: Tensor) -> Answers:
        """Make one pass through the model.

        The labels are the model's own if that pass gives any, and else those of the largest scores.
        """
        with self._noting_errors():
            return self.read(call(self.model, x))

    @property
    def decide(self) -> Callable[[Tensor], Answers] | None:
        """A function that gives the model's own labels, if they need a call of their own."""
        return None if self.model.predict is None else self._decide

    def _decide(self, x: Tensor) -> Answers:
        with self._noting_errors():
            output = _rows(self.model.decide, self.model.name, x)
            if output.shape[1] != 1:
                raise ModelError(
                    f"The predict method of {self.model.name} returned {output.shape[1]} values "
                    "for each input. Expected one label."
                )
            return Answers(self._numbers(output[:, 0]))

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            self.last_error = str(error)
            raise

    def read(self, output: np.ndarray) -> Answers:
        """Convert the result of `call` to class numbers and log-probabilities."""
        output, own = split_labels(output)
        if self.form == "labels" and output.shape[1] == 1:
            return Answers(self._numbers(output[:, 0]))
        scores = None
        if output.dtype.kind in "fiub":
            scores = self.log_probabilities(torch.from_numpy(output.astype(np.float64)))
        if self.form == "labels" or scores is None or scores.shape[1] != len(self.classes):
            raise ModelError(
                f"{self.model.name} changed the form of its output. It gave {self.form} for "
                f"{len(self.classes)} classes, and now gives {output.shape[1]} columns of "
                f"{output.dtype}."
            )
        failed = scores.isnan().any(1)
        if failed.any():
            self.last_error = "It returned NaN."
        labels = self._numbers(own) if own is not None and self.index else scores.argmax(1)
        return Answers(labels.masked_fill(failed, FAILED), scores.float())

    def _numbers(self, labels: np.ndarray) -> Tensor:
        found = [mapping.find(self.index, label_text(value)) for value in labels]
        if None in found:
            self.last_error = f"It answered {labels[found.index(None)]}, which is no class."
        return torch.tensor([FAILED if number is None else number for number in found])

    def log_probabilities(self, output: Tensor) -> Tensor:
        """Convert the model's scores, differentiably, to log-probabilities ``(n, classes)``."""
        output = output.reshape(len(output), -1)
        if self.form == "probabilities":
            both = torch.cat([1 - output, output], 1) if output.shape[1] == 1 else output
            output = both.clamp_min(torch.finfo(output.dtype).tiny).log()
        elif output.shape[1] == 1:
            output = torch.cat([torch.zeros_like(output), output], 1)
        if (threshold := self.model.threshold) != 0.5 and 0 < threshold < 1:
            # The scores then cross where the decision changes, so a search aims at the right place.
            output = output - output.new_tensor([1 - threshold, threshold]).log()
        return ARRANGEMENTS[self.arrangement](output).log_softmax(1)


def known_reading(model: Model, data: Samples, named: Sequence[str]) -> Reading:
    """Return the reading of one of our files or a hub model, which give logits of named classes."""
    assert model.classes is not None
    return Reading(model, _columns(len(model.classes), model, data, named), "logits")


def infer_reading(model: Model, output: np.ndarray, data: Samples, named: Sequence[str]) -> Reading:
    """Work out how to read a model from what `call` returned for clean inputs.

    ``named`` is the value of ``--classes``.
    """
    if (values := split_labels(output)[0]).dtype.kind == "f":
        output = output[~np.isnan(values).any(1)]
    if len(output) == 0:
        raise ModelError(f"{model.name} returned NaN for every clean input that it was given.")
    output, own = split_labels(output)
    decides = own is not None or model.predict is not None
    if output.shape[1] == 1 and not decides and _holds_labels(output, model, data, named):
        return _label_reading(model, {label_text(value) for value in output[:, 0]}, data, named)
    if output.dtype.kind not in "fiub":
        raise ModelError(f"{model.name} returned {output.dtype} where scores were expected.")
    if not decides and is_multi_label(output):
        raise multi_label_error(model.name, "it gives independent probabilities for its classes")
    unnamed = Reading(
        model, Classes((), ()), "probabilities" if are_probabilities(output) else "logits"
    )
    if own is not None:
        return _paired_reading(unnamed, output, [label_text(one) for one in own], data, named)
    classes = _columns(max(output.shape[1], 2), model, data, named)
    index: dict[str, int] = {}
    if model.predict is not None:
        for one in reversed(_indexes(model, classes)):
            index |= one
    return replace(unnamed, classes=classes, index=index)


def _paired_reading(
    unnamed: Reading, output: np.ndarray, own: list[str], data: Samples, named: Sequence[str]
) -> Reading:
    """Read scores that come with labels, in the arrangement that best agrees with those labels."""
    model, values = unnamed.model, torch.from_numpy(output.astype(np.float64))
    candidates: list[tuple[int, Reading]] = []
    for arrangement in ARRANGEMENTS:
        with suppress(InputError):
            reading = replace(unnamed, arrangement=arrangement)
            scores = reading.log_probabilities(values)
            reading.classes = _columns(scores.shape[1], model, data, named)
            for index in _indexes(model, reading.classes):
                if None not in (found := [mapping.find(index, label) for label in own]):
                    agreed = int((torch.tensor(found) == scores.argmax(1)).sum())
                    candidates.append((agreed, replace(reading, index=index)))
                    break
    # With two classes, a threshold also makes labels disagree with the largest score, so only a
    # near-perfect match overrules the scores as they are given.
    for agreed, reading in candidates:
        if agreed >= 0.95 * len(own) and _is_consistent(reading, values, own):
            return reading
    if candidates:
        binary = len(candidates[0][1].classes) == 2
        return (candidates[0] if binary else max(candidates, key=lambda one: one[0]))[1]
    classes = _columns(max(output.shape[1], 2), model, data, named)
    largest = unnamed.log_probabilities(values).argmax(1).tolist()
    if len(set(zip(own, largest, strict=True))) == len(set(own)) == len(set(largest)):
        return replace(unnamed, classes=classes)  # the labels only name the largest score
    raise _unknown_answers(model, set(own), classes)


def _is_consistent(reading: Reading, values: Tensor, own: list[str]) -> bool:
    """Say whether, of two classes, the second is answered at higher scores than the first."""
    if len(reading.classes) > 2:
        return True
    second = torch.tensor([mapping.find(reading.index, label) == 1 for label in own])
    scores = reading.log_probabilities(values)[:, 1]
    return bool(second.all() or not second.any() or scores[second].mean() > scores[~second].mean())


def _indexes(model: Model, classes: Classes) -> list[dict[str, int]]:
    """List the ways in which a model's labels may stand for its columns, the likeliest first."""
    own = [model.classes] if model.classes and len(model.classes) == len(classes) else []
    return [mapping.index_of(one) for one in (*own, classes, mapping.numbered(len(classes)))]


def _stated(model: Model, data: Samples, named: Sequence[str]) -> Classes | None:
    return mapping.from_option(named, data) if named else model.classes


def _columns(count: int, model: Model, data: Samples, named: Sequence[str]) -> Classes:
    classes = _stated(model, data, named) or mapping.for_columns(count, data)
    if len(classes) != count:
        raise InputError(
            f"{'--classes' if named else model.name} names {len(classes)} classes, but "
            f"{model.name} gives {count} scores. List one class for each score with --classes."
        )
    return classes


def _holds_labels(output: np.ndarray, model: Model, data: Samples, named: Sequence[str]) -> bool:
    """Say whether one column holds labels. Floats do only if they cannot be a sigmoid or logit."""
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
    raise _unknown_answers(model, answers, classes)


def _unknown_answers(model: Model, answers: set[str], classes: Classes) -> InputError:
    return InputError(
        f"{model.name} answers {listed(sorted(answers))}, and the known labels are "
        f"{listed(classes.labels)}. List all of the model's classes, in its own order, with "
        "--classes (such as left,right or 0..999)."
    )
