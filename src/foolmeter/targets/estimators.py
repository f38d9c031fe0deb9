"""Estimators in scikit-learn's style, such as pyriemann's, MNE's, skorch's and braindecode's."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.special import logit

from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of
from foolmeter.core.labels import label_text
from foolmeter.core.samples import Classes
from foolmeter.targets.fingerprint import fingerprint
from foolmeter.targets.model import Model
from foolmeter.targets.scores import multi_label_error, one_vs_rest
from foolmeter.targets.twins.sources import EstimatorSource

LIBRARIES = ("sklearn", "pyriemann", "skorch", "braindecode", "imblearn")
# The classes whose `predict` is the class with the largest score, so that one call gives both.
LARGEST_SCORE_WINS = {
    *("LinearClassifierMixin", "_RidgeClassifierMixin", "DiscriminantAnalysisPredictionMixin"),
    *("QuadraticDiscriminantAnalysis", "_BaseNB", "MLPClassifier", "CalibratedClassifierCV"),
    *("BaseDecisionTree", "ForestClassifier", "GradientBoostingClassifier", "AdaBoostClassifier"),
    *("HistGradientBoostingClassifier", "KNeighborsClassifier"),
    *("NeuralNetClassifier", "EEGClassifier"),
}
SKORCH_STEPS = ("predict_proba", "forward_iter", "evaluation_step", "infer", "get_dataset")


def from_estimator(name: str, estimator: Any, scores: bool, output: str | None = None) -> Model:
    """Wrap a fitted classifier. ``scores`` says whether its scores are wanted beside its labels.

    The decision is always that of ``predict``. Scores come from ``decision_function`` or else
    ``predict_proba``. ``output`` names the scores of a skorch module that has several outputs.
    """
    estimator = _refitted(estimator)
    final = _final_step(estimator)
    require_classifier(name, estimator)
    classes = classes_of(estimator)
    predict = _on_batches(estimator.predict, estimator)
    own_decision = None if _largest_score_wins(final) else predict
    key = fingerprint(estimator)
    if _is_plain_skorch(estimator):
        # skorch's own loop is slow on small batches, and hides the gradients.
        model = Model.of_module(name, estimator.module_, output, classes=classes)
        assert model.network is not None
        model.network.first_output = True
        if _owner(estimator, "predict") == "NeuralNetBinaryClassifier":
            model.threshold = float(estimator.threshold)
        return replace(model, predict=own_decision, source_key=key_of(key, output))
    if output is not None:
        raise InputError(f"--output {output} does not apply to the estimator {name}. Leave it out.")
    source = EstimatorSource(estimator)
    if scores and (score := _scorer(estimator, final)):
        function = _on_batches(score, estimator)
        return Model(name, function, own_decision, source_key=key, classes=classes, source=source)
    return Model(name, predict, source_key=key, classes=classes, source=source)


def classes_of(estimator: Any) -> Classes | None:
    """Return an estimator's classes in the order of its score columns, if it lists them."""
    labels = tuple(label_text(label) for label in getattr(estimator, "classes_", ()))
    return Classes(labels, labels) if len(labels) > 1 else None


def require_classifier(name: str, estimator: Any) -> None:
    """Refuse an estimator that is unfitted, a regressor, or multi-label."""
    final = _final_step(estimator)
    if getattr(final, "initialized_", True) is False:
        raise InputError(f"{name} has not been fitted or initialised. Call its fit method first.")
    kind = getattr(final, "_estimator_type", None)
    with suppress(AttributeError):
        kind = final.__sklearn_tags__().estimator_type or kind
    if kind == "regressor":
        raise regressor_error(name, type(final).__name__)
    binarizer = getattr(final, "label_binarizer_", getattr(final, "_label_binarizer", None))
    if (
        any(np.ndim(one) for one in getattr(final, "classes_", ()))
        or getattr(binarizer, "y_type_", "") == "multilabel-indicator"
    ):
        raise multi_label_error(name, "it was fitted on several labels for each input")


def regressor_error(name: str, evidence: str) -> InputError:
    """Return the error that refuses a regressor. ``evidence`` says how it is known to be one."""
    return InputError(
        f"{name} is a regressor ({evidence}), and foolmeter audits classifiers. If you threshold "
        "its prediction, give a function that returns the resulting class."
    )


def _owner(estimator: Any, method: str) -> str | None:
    """Return the name of the library class that defines a method, or None if the user does."""
    function = getattr(estimator, method, None)
    if (getattr(function, "__module__", None) or "").partition(".")[0] not in LIBRARIES:
        return None
    return str(getattr(function, "__qualname__", "")).partition(".")[0]


def _refitted(estimator: Any) -> Any:
    """Remove the wrappers that only pass inputs on: searches, and pipelines of one step."""
    owner = _owner(estimator, "predict")
    if owner == "BaseSearchCV" and hasattr(estimator, "best_estimator_"):
        return _refitted(estimator.best_estimator_)
    if owner == "Pipeline" and len(estimator.steps) == 1:
        return _refitted(estimator.steps[0][1])
    return estimator


def _final_step(estimator: Any) -> Any:
    """Return the estimator that makes the decision, inside any searches and pipelines."""
    estimator = _refitted(estimator)
    is_pipeline = _owner(estimator, "predict") == "Pipeline"
    return _final_step(estimator.steps[-1][1]) if is_pipeline else estimator


def _is_plain_skorch(estimator: Any) -> bool:
    """Say whether this is a skorch net that hands its inputs to its module unchanged."""
    if not hasattr(estimator, "module_") or not all(_owner(estimator, m) for m in SKORCH_STEPS):
        return False
    return getattr(estimator.dataset, "__module__", "").startswith("skorch.")


def _largest_score_wins(final: Any) -> bool:
    owner = _owner(final, "predict")
    methods = [m for m in ("decision_function", "predict_proba") if hasattr(final, m)]
    if not all(_owner(final, method) for method in methods):
        return False
    if callable(getattr(final, "predict_nonlinearity", None)):
        return False
    if owner == "NeuralNetBinaryClassifier":
        return bool(final.threshold == 0.5)
    if owner in ("MDM", "FgMDM"):  # in volts, other metrics' probabilities are all equal
        return final.metric in ("riemann", "logeuclid", "logdet")
    if owner == "BaseSVC":  # with more classes, a tied vote goes to the first of them
        return len(final.classes_) == 2 or bool(final.break_ties)
    # skorch's base class has no decision of its own: its `predict` returns the scores.
    return owner in LARGEST_SCORE_WINS or owner == "NeuralNet"


def _scorer(estimator: Any, final: Any) -> Callable[[np.ndarray], np.ndarray] | None:
    """Return a function that gives one score for each class, if the estimator has scores."""
    offered = [m for m in ("decision_function", "predict_proba") if hasattr(estimator, m)]
    if is_thresholded(final):
        return _thresholded(estimator, final)
    if offered[:1] != ["decision_function"]:
        return estimator.predict_proba if offered else None
    pairwise = gives_pairs(final)

    def decision_values(x: np.ndarray) -> np.ndarray:
        values = np.asarray(estimator.decision_function(x))
        if values.ndim == 1:
            return np.stack([-values / 2, values / 2], 1)
        return one_vs_rest(torch.from_numpy(values)).numpy() if pairwise else values

    return decision_values


def gives_pairs(final: Any) -> bool:
    """Say whether a classifier's decision values are one for each pair of classes."""
    return any(getattr(one, "decision_function_shape", "") == "ovo" for one in _deciders(final))


def _deciders(final: Any) -> list[Any]:
    """List an estimator and those whose decision values it passes on, as bagging does."""
    for attribute in ("final_estimator_", "estimator_", "estimator"):
        if (inner := getattr(final, attribute, None)) is not None:
            return [final, *_deciders(_final_step(inner))]
    return [final]


def is_thresholded(final: Any) -> bool:
    """Say whether a classifier only puts a threshold on the scores of another."""
    return _owner(final, "predict") in ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


def threshold_of(final: Any) -> tuple[str, float, int]:
    """Return the method that is thresholded, the threshold, and -1 if it is the first class's."""
    method = final.response_method
    if method == "auto":
        method = "predict_proba" if hasattr(final, "predict_proba") else "decision_function"
    threshold = final.best_threshold_ if hasattr(final, "best_threshold_") else final.threshold
    if isinstance(threshold, str):
        threshold = 0.5 if method == "predict_proba" else 0.0
    positive = getattr(final, "pos_label", None)
    if hasattr(final, "_curve_scorer"):
        positive = final._curve_scorer._get_pos_label()
    return method, threshold, -1 if positive == final.classes_[0] else 1


def _thresholded(estimator: Any, final: Any) -> Callable[[np.ndarray], np.ndarray]:
    """Return scores that cross at a threshold classifier's threshold, so a search aims there."""
    method, threshold, sign = threshold_of(final)

    def margins(x: np.ndarray) -> np.ndarray:
        values = getattr(estimator, method)(x)
        if method == "predict_proba":
            odds = [np.clip(p, 1e-15, 1 - 1e-15) for p in (values[:, int(sign > 0)], threshold)]
            margin = sign * (logit(odds[0]) - logit(odds[1]))
        else:
            margin = values - sign * threshold
        return np.stack([-margin / 2, margin / 2], 1)

    return margins


def _on_batches(method: Callable[[np.ndarray], Any], estimator: Any) -> Callable[[np.ndarray], Any]:
    """Give a method its batches in the estimator's dtype, and flattened if it was fitted so."""
    dtype = input_dtype(estimator)

    def function(x: np.ndarray) -> Any:
        flat = takes_flat(estimator, x.shape[1:])
        return method((x.reshape(len(x), -1) if flat else x).astype(dtype, copy=False))

    return function


def takes_flat(estimator: Any, shape: tuple[int, ...]) -> bool:
    """Say whether an estimator was fitted on inputs of this shape that had been flattened."""
    return bool(getattr(estimator, "n_features_in_", None) == math.prod(shape))


def input_dtype(estimator: Any) -> type:
    """scikit-learn computes in float64, but a skorch net anywhere inside needs its own dtype."""
    if not hasattr(estimator, "get_params"):
        return np.float32
    parts = [_final_step(estimator), estimator]
    with suppress(AttributeError):
        parts += estimator.get_params().values()
    for part in parts:
        if hasattr(part, "initialized_"):
            weights = part.module_.parameters() if hasattr(part, "module_") else ()
            return np.float64 if any(w.dtype == torch.float64 for w in weights) else np.float32
    return np.float64
