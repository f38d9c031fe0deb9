"""Estimators in scikit-learn's style, such as pyriemann's, MNE's and skorch's."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from foolmeter.core.errors import InputError
from foolmeter.core.samples import Classes, label_text
from foolmeter.targets.model import Model


def from_estimator(name: str, estimator: Any, scores: bool) -> Model:
    """Labels come from ``predict``, and scores from ``decision_function`` or ``predict_proba``."""
    if getattr(estimator, "initialized_", True) is False:
        raise InputError(f"{name} has not been fitted or initialised.")
    labels = tuple(label_text(label) for label in getattr(estimator, "classes_", ()))
    classes = Classes(labels, labels) if len(labels) > 1 else None
    # skorch's own loop is slow on small batches, and hides the gradients.
    if hasattr(estimator, "module_") and not getattr(estimator, "cropped", False):
        return Model.of_module(name, estimator.module_, classes=classes)
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    dtype = (
        np.float32
        if hasattr(last, "module_") or not hasattr(estimator, "get_params")
        else np.float64
    )
    offered = [
        m for m in ("decision_function", "predict_proba") if scores and hasattr(estimator, m)
    ]
    method = getattr(estimator, [*offered, "predict"][0])

    def function(x: np.ndarray) -> Any:
        flat = getattr(estimator, "n_features_in_", None) == math.prod(x.shape[1:])
        answer = method((x.reshape(len(x), -1) if flat else x).astype(dtype, copy=False))
        if offered[:1] == ["decision_function"] and answer.ndim == 1:
            return np.stack([-answer / 2, answer / 2], 1)
        return answer

    return Model(name, function, source_key=_content_key(estimator), classes=classes)


def _content_key(estimator: Any) -> str:
    """One that cannot be hashed is told from others by its answers alone, as a function is."""
    with suppress(Exception):
        import joblib

        return str(joblib.hash(estimator)) if hasattr(estimator, "get_params") else ""
    return ""
