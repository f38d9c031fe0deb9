"""Twins of the classifiers that combine others, made from the twins of their members."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from foolmeter.targets.twins.builder import build
from foolmeter.targets.twins.call import SCORES, Call, twin_of
from foolmeter.targets.twins.layers import Affine, Constant, Layer, Layers, elementwise
from foolmeter.targets.twins.registry import NoTwinError
from foolmeter.targets.twins.sklearn_steps import columns, side_by_side


def _probabilities(logits: Tensor) -> Tensor:
    """Of two classes, return only the second's, in a form whose gradient survives near 1."""
    return F.logsigmoid(logits.diff()).exp() if logits.shape[1] == 2 else logits.softmax(1)


def _mixture(members: list[Layers], example: np.ndarray, weights: Any = None) -> Layers:
    """Return the logarithm of the weighted mean of the members' probabilities."""
    with np.errstate(divide="ignore"):
        shares = Constant(np.log(np.ones(len(members)) if weights is None else weights))

    def layer(x: Tensor) -> Tensor:
        each = x.unflatten(1, (len(members), -1)).log_softmax(2)
        return (each + shares.like(x)[:, None]).logsumexp(1)

    return [side_by_side(members, example), layer]


def _response(call: Call, member: Any, method: str | None = None) -> Layers:
    """Return what a member hands on: its decision values, or else its probabilities."""
    method = method or next(one for one in SCORES if hasattr(member, one))
    layers = build(call.of(member, method))
    return layers if method == "decision_function" else [*layers, _probabilities]


@twin_of("sklearn.VotingClassifier", methods=("predict_proba",))
def soft_vote(call: Call) -> Layers:
    members = [build(call.of(member)) for member in call.step.estimators_]
    return _mixture(members, call.example, call.step._weights_not_none)


@twin_of("sklearn.BaggingClassifier", methods=SCORES)
def bagging(call: Call) -> Layers:
    members: list[Layers] = [
        [columns(kept), *build(Call(member, call.method, call.example[:, kept]))]
        for member, kept in zip(call.step.estimators_, call.step.estimators_features_, strict=True)
    ]
    if call.method == "predict_proba":
        return _mixture(members, call.example)
    mean = Affine(lambda x: x.unflatten(1, (len(members), -1)).mean(1))
    return [side_by_side(members, call.example), mean]


@twin_of("sklearn.OneVsRestClassifier", methods=SCORES)
def one_vs_rest(call: Call) -> Layers:
    members = [build(call.of(member)) for member in call.step.estimators_]
    if call.method == "predict_proba" and len(members) > 1:
        members = [[*one, lambda x: x.log_softmax(1)[:, 1:]] for one in members]
    return [side_by_side(members, call.example)]


@twin_of("sklearn.StackingClassifier", methods=SCORES)
def stacking(call: Call) -> Layers:
    step = call.step
    methods = [method for method in step.stack_method_ if method != "drop"]
    if "predict" in methods:
        raise NoTwinError(
            "the step StackingClassifier stacks its members' labels, which have no gradient. "
            "Stack their scores, or rely on the query-only attacks."
        )
    members = [_response(call, *pair) for pair in zip(step.estimators_, methods, strict=True)]
    stacked = side_by_side(members + [[]] * step.passthrough, call.example)
    features = stacked(torch.from_numpy(call.example)).numpy()
    return [stacked, *build(Call(step.final_estimator_, call.method, features))]


@twin_of("sklearn.CalibratedClassifierCV", methods=("predict_proba",))
def calibrated(call: Call) -> Layers | None:
    if call.step.method == "isotonic":
        raise NoTwinError(
            "the step CalibratedClassifierCV is isotonic, so its scores are piecewise constant and "
            "have no useful gradient. Audit the classifier inside it, or calibrate with a sigmoid."
        )
    if call.step.method != "sigmoid":
        return None
    members = [
        [*_response(call, fold.estimator), *_platt_scaling(fold.calibrators)]
        for fold in call.step.calibrated_classifiers_
    ]
    return _mixture(members, call.example)


def _platt_scaling(calibrators: list[Any]) -> Layers:
    slopes, offsets = -np.array([(one.a_, one.b_) for one in calibrators]).T
    both: Layer = Affine(lambda x: torch.cat([torch.zeros_like(x), x], 1))
    return [elementwise(slopes, offsets), F.logsigmoid if len(calibrators) > 1 else both]


@twin_of("sklearn.RFE", methods=SCORES)
def elimination(call: Call) -> Layers:
    kept = call.step.get_support(indices=True)
    return [columns(kept), *build(Call(call.step.estimator_, call.method, call.example[:, kept]))]
