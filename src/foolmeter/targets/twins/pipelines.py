"""Build the twin of a whole fitted estimator, whose largest logit is the estimator's decision."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from foolmeter.core.labels import label_text
from foolmeter.targets.estimators import gives_pairs, is_thresholded, takes_flat, threshold_of
from foolmeter.targets.scores import one_vs_rest
from foolmeter.targets.twins import ensembles, mne_steps  # noqa: F401 (they declare builders)
from foolmeter.targets.twins.builder import build, build_transforms, steps_of
from foolmeter.targets.twins.call import SCORES, Call, class_names
from foolmeter.targets.twins.differences import piecewise_constant
from foolmeter.targets.twins.heads import votes
from foolmeter.targets.twins.layers import Affine, Layer, Layers, Scoring, as_columns, reshaped
from foolmeter.targets.twins.probing import folded
from foolmeter.targets.twins.registry import NoTwinError, name_of, users_twin
from foolmeter.targets.twins.sources import EstimatorSource


def estimator_twin(source: EstimatorSource, example: np.ndarray) -> Scoring:
    """Build a twin, checking each step on the float64 ``example`` as it passes through."""
    estimator, x = source.estimator, example
    layers: Layers = []
    if takes_flat(estimator, x.shape[1:]):
        layers, x = [reshaped(-1)], x.reshape(len(x), -1)
    method = {"predict": None, "predict_log_proba": "predict_proba"}.get(
        source.method, source.method
    )
    scoring = _scoring(estimator, method, x, is_whole_model=True)
    labels = tuple(label_text(label) for label in getattr(estimator, "classes_", ()))
    return replace(scoring, layers=folded(layers + scoring.layers, example), labels=labels)


def _scoring(estimator: Any, method: str | None, x: np.ndarray, is_whole_model: bool) -> Scoring:
    """Follow the scores that ``method`` gives, or by default those that decide ``predict``."""
    *transformers, head = steps_of(estimator)
    layers, x = build_transforms(transformers, x)
    is_whole_model &= not transformers
    if method is None and is_thresholded(head):
        response, threshold, sign = threshold_of(head)
        inner = _scoring(getattr(head, "estimator_", head.estimator), response, x, is_whole_model)
        shift = sign * (_log_odds(threshold) if response == "predict_proba" else threshold)
        return Scoring([*layers, *inner.layers, _shifted(shift)])
    offered = [one for one in SCORES if hasattr(head, one)]
    if not offered:
        raise NoTwinError(
            f"the step {name_of(head)} gives only labels, which have no gradient. Use a classifier "
            "with decision_function or predict_proba, or rely on the query-only attacks."
        )
    call, names = Call(head, method or offered[0], x, is_whole_model), class_names(head)
    if "sklearn.BaggingClassifier" in names and method is None:
        # It decides by its members' probabilities, or failing those by a count of their votes.
        if not hasattr(head.estimator_, "predict_proba"):
            raise piecewise_constant(head)
        return Scoring([*layers, *build(replace(call, method=SCORES[1]))], same_scores=False)
    is_svc = "sklearn.BaseSVC" in names and users_twin(head) is None
    if is_svc and call.method == "decision_function" and len(head.classes_) > 2:
        pairs = copy.copy(head)
        pairs.decision_function_shape = "ovo"
        margins = _margins(len(head.classes_), head.break_ties or method is not None)
        return Scoring([*layers, *build(replace(call, step=pairs)), margins], same_scores=False)
    layers += [*build(call), Affine(as_columns)]
    if call.method == "decision_function" and gives_pairs(head) and len(head.classes_) > 2:
        layers.append(one_vs_rest)
    if method is None and "skorch.NeuralNetBinaryClassifier" in names and head.threshold != 0.5:
        return Scoring([*layers, _shifted(_log_odds(head.threshold))], same_scores=False)
    return Scoring(layers)


def _log_odds(probability: float) -> float:
    return float(logit(np.clip(probability, 1e-15, 1 - 1e-15)))


def _shifted(threshold: float) -> Affine:
    """Return the layer after which two logits cross where their difference was ``threshold``."""
    return Affine(lambda x: x, np.array([threshold, -threshold]) / 2)


def _margins(count: int, break_ties: bool) -> Layer:
    """Return a layer from an SVC's one-vs-one values to each class's worst margin.

    The SVC's own scores count votes, so they jump. Where no class wins all of its pairs, the
    winner of the vote is raised just above the others, by a constant that has no gradient.
    """

    def layer(pairwise: Tensor) -> Tensor:
        margins = one_vs_rest(pairwise)
        with torch.no_grad():
            winner = votes(pairwise, count, break_ties).argmax(1, keepdim=True)
            best = margins.amax(1, keepdim=True)
            lift = (best + 1e-3 - margins.gather(1, winner)).where(best <= 0, 0)
        return margins.scatter_add(1, winner, lift)

    return layer
