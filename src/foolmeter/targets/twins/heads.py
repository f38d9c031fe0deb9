"""Twins of the classifiers that end a pipeline. Any other is differentiated numerically."""

from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from foolmeter.targets.network import TorchModel
from foolmeter.targets.twins.call import SCORES, Call, as_logits, class_names, twin_of
from foolmeter.targets.twins.differences import piecewise_constant
from foolmeter.targets.twins.layers import (
    Affine,
    Constant,
    Layer,
    Layers,
    as_columns,
    dense,
    reshaped,
    run,
)
from foolmeter.targets.twins.riemann_steps import kernel_features

ACTIVATIONS: dict[str, Layer] = {
    "identity": Affine(lambda x: x),
    "logistic": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": torch.relu,
}


@twin_of(
    *("sklearn.BaseDecisionTree", "sklearn.BaseForest", "sklearn.BaseGradientBoosting"),
    *("sklearn.BaseHistGradientBoosting", "sklearn.AdaBoostClassifier", "sklearn.NeighborsBase"),
    *("sklearn.DummyClassifier", "xgboost.XGBModel", "lightgbm.LGBMModel"),
    methods=SCORES,
)
def without_gradient(call: Call) -> Layers:
    raise piecewise_constant(call.step)


@twin_of("sklearn.LinearClassifierMixin", methods=SCORES)
def linear(call: Call) -> Layers:
    coefficients = Constant(call.step.coef_).values.reshape(-1, call.example.shape[1])
    values = dense(coefficients, call.step.intercept_)
    return [values] if call.method == "decision_function" else [values, Affine(as_columns)]


@twin_of("sklearn.LinearClassifierMixin", methods=("predict_proba",))
def linear_one_vs_rest(call: Call) -> Layers:
    return [dense(call.step.coef_, call.step.intercept_), F.logsigmoid]


@twin_of("sklearn.BaseSVC", methods=("decision_function",))
def support_vectors(call: Call) -> Layers:
    step, count = call.step, len(call.step.classes_)
    weights = _pair_weights(step)
    if "pyriemann.SVC" in class_names(step):
        layers: Layers = [*kernel_features(step), reshaped(-1)]
        vectors = run(layers, Constant(step._BaseLibSVM__Xfit[step.support_]).values)
        layers.append(dense(weights @ vectors.numpy(), step.intercept_))
    elif step.kernel == "linear":
        layers = [dense(step.coef_, step.intercept_)]
    else:
        layers = [_kernel(step), dense(weights, step.intercept_)]
    if count > 2 and step.decision_function_shape == "ovr":
        layers.append(lambda pairwise: votes(pairwise, count, with_confidence=True))
    return layers


def _pair_weights(svc: Any) -> np.ndarray:
    """Unpack libsvm's coefficients into a row for each pair of classes, over all the vectors."""
    packed = Constant(svc.dual_coef_).values.numpy()
    owners = np.repeat(np.arange(len(svc.classes_)), svc.n_support_)
    pairs = combinations(range(len(svc.classes_)), 2)
    return np.stack([packed[j - 1] * (owners == i) + packed[i] * (owners == j) for i, j in pairs])


def _kernel(svc: Any) -> Layer:
    vectors = Constant(svc.support_vectors_).values
    if svc.kernel == "rbf":
        # Centring keeps the expansion of the squared distance accurate in float32.
        root, centre = float(svc._gamma) ** 0.5, Constant(vectors.mean(0))
        scaled = root * (vectors - centre.values)
        products = dense(2 * scaled, -scaled.square().sum(1).numpy())

        def gaussian(x: Tensor) -> Tensor:
            x = root * (x - centre.like(x))
            return (products(x) - x.square().sum(1, keepdim=True)).exp()

        return gaussian
    products = dense(svc._gamma * vectors, svc.coef0)
    after: Layer = {"poly": lambda x: x**svc.degree, "sigmoid": torch.tanh}[svc.kernel]
    return lambda x: after(products(x))


def votes(pairwise: Tensor, count: int, with_confidence: bool) -> Tensor:
    """Count each class's wins in one-vs-one decision values, as ``(n, count)``.

    ``with_confidence`` adds scikit-learn's fraction of a vote, which breaks ties.
    """
    first, second = (
        F.one_hot(one, count).to(pairwise) for one in torch.triu_indices(count, count, 1)
    )
    won = (pairwise > 0).to(pairwise.dtype)
    wins, sums = won @ first + (1 - won) @ second, pairwise @ (first - second)
    return wins + sums / (3 * (sums.abs() + 1)) if with_confidence else wins


@twin_of("sklearn.MLPClassifier", methods=("predict_proba",))
def perceptron(call: Call) -> Layers:
    layers: Layers = []
    for weights, bias in zip(call.step.coefs_, call.step.intercepts_, strict=True):
        layers += [dense(weights.T, bias), ACTIVATIONS[call.step.activation]]
    return [*layers[:-1], Affine(as_columns)]


def _gaussians(means: Any, whiteners: list[np.ndarray], constants: np.ndarray) -> Layer:
    """Return each class's log-density. A whitener is a matrix, or the diagonal of one."""
    centres, offsets, factors = Constant(means), Constant(constants), [*map(Constant, whiteners)]

    def layer(x: Tensor) -> Tensor:
        distances = []
        for centre, factor in zip(centres.like(x), factors, strict=True):
            product = torch.mul if factor.values.ndim == 1 else torch.matmul
            distances.append(product(x - centre, factor.like(x)).square().sum(1))
        return offsets.like(x) - torch.stack(distances, 1) / 2

    return layer


@twin_of("sklearn.GaussianNB", methods=("predict_proba",))
def naive_bayes(call: Call) -> Layers:
    step = call.step
    constants = np.log(step.class_prior_) - np.log(step.var_).sum(1) / 2
    return [_gaussians(step.theta_, list(step.var_**-0.5), constants - constants.mean())]


@twin_of("sklearn.QuadraticDiscriminantAnalysis", methods=SCORES)
def quadratic(call: Call) -> Layers:
    step = call.step
    whiteners = [axes / np.sqrt(s) for axes, s in zip(step.rotations_, step.scalings_, strict=True)]
    constants = np.log(step.priors_) - np.array([np.log(s).sum() / 2 for s in step.scalings_])
    densities = _gaussians(step.means_, whiteners, constants)
    binary = call.method == "decision_function" and len(step.classes_) == 2
    return [densities, torch.diff] if binary else [densities]


@twin_of("skorch.NeuralNet", methods=("predict_proba",))
def skorch_network(call: Call) -> Layers:
    network = TorchModel(call.step.module_)
    network.first_output = True

    def outputs(x: Tensor) -> Tensor:
        # With detached weights, no gradient can collect in the user's own module.
        weights = {name: one.detach() for name, one in network.named_parameters()}
        scores = torch.func.functional_call(network, weights, (x,))
        return scores.reshape(len(x), -1).to(x.dtype)

    # A module gives probabilities or logits, and one column is always a logit to skorch.
    given = outputs(torch.from_numpy(call.example))
    return [outputs, as_columns if given.shape[1] == 1 or given.min() < 0 else as_logits]
