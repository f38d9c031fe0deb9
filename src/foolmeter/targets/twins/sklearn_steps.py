"""Twins of scikit-learn's transformers. Scalers and other small linear steps are probed."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from foolmeter.targets.twins.builder import build
from foolmeter.targets.twins.call import Call, twin_of
from foolmeter.targets.twins.layers import Affine, Layer, Layers, dense, elementwise, run
from foolmeter.targets.twins.probing import folded


def columns(index: Any) -> Affine:
    """Return the layer that keeps these features."""
    kept = torch.as_tensor(np.array(index), dtype=torch.long)
    return Affine(lambda x: x.index_select(1, kept.to(x.device)))


def side_by_side(branches: list[Layers], example: np.ndarray) -> Layer:
    """Return a layer that gives its input to each branch, and joins the results along axis 1."""
    branches = [folded(branch, example) for branch in branches]

    def layer(x: Tensor) -> Tensor:
        return torch.cat([run(branch, x) for branch in branches], 1)

    is_affine = all(isinstance(one, Affine) for branch in branches for one in branch)
    return Affine(layer) if is_affine else layer


@twin_of("sklearn.SelectorMixin")
def feature_selection(call: Call) -> Layers:
    return [columns(call.step.get_support(indices=True))]


@twin_of("sklearn._BasePCA", "sklearn.TruncatedSVD", "sklearn.FastICA")
def projection(call: Call) -> Layers:
    """Each output is a multiple of one component, which depends on whether the step whitens."""
    components = call.step.components_
    offset = call.real(np.zeros_like(call.example[:1]))[0]
    plain, real = call.example @ components.T, call.real(call.example) - offset
    gains = (plain * real).sum(0) / np.maximum((plain * plain).sum(0), np.finfo(float).tiny)
    return [dense(gains[:, None] * components, offset)]


@twin_of("sklearn.MinMaxScaler")
def min_max_scaler(call: Call) -> Layers:
    step = call.step
    scaled = elementwise(step.scale_, step.min_)
    return [scaled, lambda x: x.clamp(*step.feature_range)] if step.clip else [scaled]


@twin_of("sklearn.Normalizer")
def normalizer(call: Call) -> Layers:
    order = {"l1": 1.0, "l2": 2.0, "max": torch.inf}[call.step.norm]
    return [lambda x: torch.nn.functional.normalize(x, order, eps=torch.finfo(x.dtype).tiny ** 0.5)]


def _weighted(layers: Layers, owner: Any, name: str) -> Layers:
    weight = (owner.transformer_weights or {}).get(name)
    return layers if weight is None else [*layers, Affine(lambda x: x * weight)]


@twin_of("sklearn.FeatureUnion")
def feature_union(call: Call) -> Layers:
    branches = [
        _weighted([] if member == "passthrough" else build(call.of(member)), call.step, name)
        for name, member in call.step.transformer_list
        if member != "drop"
    ]
    return [side_by_side(branches, call.example)]


@twin_of("sklearn.ColumnTransformer")
def column_transformer(call: Call) -> Layers:
    branches = []
    for name, member, _ in call.step.transformers_:
        if member != "drop" and (index := call.step._transformer_to_input_indices[name]):
            own = Call(member, "transform", call.example[:, index])
            layers = [] if member == "passthrough" else build(own)
            branches.append(_weighted([columns(index), *layers], call.step, name))
    return [side_by_side(branches, call.example)]
