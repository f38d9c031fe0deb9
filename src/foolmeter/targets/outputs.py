"""Find the scores and the decision among the outputs of one pass through a model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np
from torch import Tensor

from foolmeter.core.errors import InputError, listed, shape_text

SCORE_WORDS = ("logit", "prob", "score", "softmax", "pred", "class", "label")
FEATURE_WORDS = ("embed", "feat", "hidden", "latent", "attention")


@dataclass(frozen=True)
class OutputChoice:
    """The rule for choosing among a model's outputs.

    ``named`` is the value of ``--output``. ``scores`` is false if labels alone will do.
    ``n_classes`` is the number of classes in the data, which tells scores from features where the
    names of the outputs do not.
    """

    named: str | None = None
    scores: bool = True
    n_classes: int | None = None

    def names(self, outputs: Mapping[str, Any]) -> list[str]:
        """Return the name of the output to read, then that of a label output beside it, if any."""
        if self.named is not None and self.named not in outputs:
            raise InputError(
                f"The model has no output {self.named!r}. Give --output one of: {_menu(outputs)}."
            )
        labels = [name for name, values in outputs.items() if _is_label(values)]
        rest = {name: values for name, values in outputs.items() if name not in labels}
        label, scores = _by_name(labels), self._scores_among(rest)
        chosen = self.named or (scores if rest and (self.scores or not label) else label)
        if chosen is None:
            raise InputError(
                f"The model has several outputs: {_menu(outputs)}. foolmeter cannot tell which "
                "holds the class scores. Name it with --output, or return only that one."
            )
        # The label belongs to the main scores, so it does not apply if the user names others.
        paired = label is not None and chosen in rest and scores in (chosen, None)
        return [chosen, label] if paired and label else [chosen]

    def _scores_among(self, outputs: Mapping[str, Any]) -> str | None:
        names = [name for name in outputs if not any(w in name.lower() for w in FEATURE_WORDS)]
        names = names or list(outputs)
        fitting = [name for name in names if self._has_a_column_per_class(outputs[name].shape)]
        rows = [name for name in names if name in fitting or _is_row(outputs[name].shape)]
        return _by_name(rows or names) or (fitting[0] if len(fitting) == 1 else None)

    def _has_a_column_per_class(self, shape: tuple[int, ...]) -> bool:
        if not _is_row(shape):
            return len(shape) == 3 and shape[1] == self.n_classes
        return max(math.prod(shape[1:]), 2) == self.n_classes


def read_outputs(outputs: Mapping[str, Any], choice: OutputChoice) -> np.ndarray:
    """Return the model's answer as one array with a row for each input. See `with_labels`."""
    return with_labels(*(outputs[name] for name in choice.names(outputs)))


def with_labels(scores: Any, labels: Any = None) -> np.ndarray:
    """Join scores of shape ``(n, ...)`` and the model's own ``n`` labels in one array.

    The result is a record array of length ``n``, so callers can slice and concatenate it as they
    would plain scores. Without labels it is the scores alone. `split_labels` undoes it.
    """
    scores = as_array(scores)
    if labels is None:
        return scores
    labels = as_array(labels).reshape(-1)
    scores = scores.reshape(len(labels), -1)
    both = np.empty(len(labels), [("scores", scores.dtype, scores.shape[1:]), ("label", object)])
    both["scores"], both["label"] = scores, labels
    return both


def split_labels(output: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the scores in an answer, and the labels that `with_labels` put beside them, if any."""
    return (output["scores"], output["label"]) if output.dtype.names else (output, None)


def as_array(values: Any) -> np.ndarray:
    """Convert a tensor on any device, or anything that NumPy can read, to an array."""
    if isinstance(values, Tensor):
        values = values.detach().cpu()  # before widening, as Apple's GPUs have no float64
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values)


def named_outputs(raw: Any, count: int) -> dict[str, Any]:
    """Return by name the arrays that a module or function gave for ``count`` inputs.

    The members of a tuple or list are named ``0``, ``1`` and so on, and nested ones ``1.0``. The
    result is empty if ``raw`` is a single output, such as an array or a list of labels or of rows.
    """
    if isinstance(raw, list) and len(raw) == count and all(map(_is_one_answer, raw)):
        return {}
    if is_dataclass(raw) and not isinstance(raw, Mapping):
        raw = {one.name: getattr(raw, one.name) for one in fields(raw)}
    elif isinstance(raw, tuple | list):
        raw = dict(zip(getattr(raw, "_fields", range(len(raw))), raw, strict=True))
    elif not isinstance(raw, Mapping):
        return {"logits": raw.logits} if hasattr(raw, "logits") else {}
    found: dict[str, Any] = {}
    for name, values in raw.items():
        if inner := named_outputs(values, count):
            found |= {f"{name}.{key}": one for key, one in inner.items()}
        elif isinstance(values, list) and len(values) == count:
            found[str(name)] = np.asarray(values)
        elif hasattr(values, "shape") and (count == 1 or tuple(values.shape[:1]) == (count,)):
            found[str(name)] = values if isinstance(values, Tensor) else np.asarray(values)
    return found


def _is_one_answer(value: Any) -> bool:
    return value is not None and getattr(value, "ndim", 0) < 2 and not isinstance(value, Mapping)


def _is_row(shape: tuple[int, ...]) -> bool:
    return sum(side > 1 for side in shape[1:]) <= 1


def _is_label(values: Any) -> bool:
    floating = (
        values.is_floating_point() if isinstance(values, Tensor) else values.dtype.kind == "f"
    )
    return not floating and math.prod(values.shape[1:]) == 1


def _by_name(names: list[str]) -> str | None:
    """Return the only name, or else the only one that contains a word for scores."""
    for word in ("", *SCORE_WORDS):
        if len(found := [name for name in names if word in name.lower()]) == 1:
            return found[0]
    return None


def _menu(outputs: Mapping[str, Any]) -> str:
    shapes = (shape_text(values.shape[1:]) or "1" for values in outputs.values())
    return f"{listed(outputs)} (of size {listed(shapes)} for each input)"
