"""Twins of ONNX files that torch and scikit-learn exported."""

import sys

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from foolmeter.data.load import load_data
from foolmeter.defences.loading import open_model
from foolmeter.evaluation.surrogates import as_surrogate, check_surrogate
from foolmeter.evaluation.twins import NoTwinError
from foolmeter.targets.loading import Loading
from tests.model_kinds import CPU, KINDS, exported
from tests.targets.pipeline_kinds import twin_for
from tests.toys import problem

pytestmark = pytest.mark.filterwarnings("ignore")


class Network(nn.Module):
    """Takes channels last, and has a computed weight, a fixed batch and a steep softmax."""

    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 3, 3, padding=1), nn.Linear(192, 3)
        nn.utils.parametrizations.weight_norm(self.conv)

    def logits(self, x):
        return 2000 * self.head((x + self.conv(x).relu()).view(x.size(0), -1))

    def forward(self, x):
        return self.logits(x.permute(0, 3, 1, 2).contiguous()).softmax(1)


def saved(network, folder):
    torch.onnx.export(
        network.eval(),
        (torch.zeros(1, 8, 8, 3),),
        folder / "m.onnx",
        dynamo=False,
        do_constant_folding=False,
    )
    return folder / "m.onnx"


@pytest.mark.parametrize("access", ["labels", "scores"])
def test_a_converted_network_has_the_gradient_of_the_one_that_was_exported(access, tmp_path):
    torch.manual_seed(0)
    network, (_, x, y) = Network(), problem((3, 8, 8), 24, 3)
    twin, batch = twin_for(saved(network, tmp_path), x, y, access), torch.tensor(x).requires_grad_()
    mine, real = (scores[:, 1] - scores[:, 0] for scores in (twin(batch), network.logits(batch)))
    torch.testing.assert_close(mine, real, rtol=1e-3, atol=1e-2)
    slopes = [torch.autograd.grad(margins.sum(), batch)[0] for margins in (mine, real)]
    torch.testing.assert_close(*slopes, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("access", ["labels", "scores"])
def test_an_export_of_scikit_learn_has_a_twin_and_can_be_a_surrogate(access, tmp_path):
    case = KINDS["ONNX LDA"](tmp_path)
    x, names = torch.tensor(case.data[0]), np.unique(case.data[1])
    assert (names[twin_for(case.model, *case.data, access)(x).argmax(1)] == case.own).all()
    data, loading = load_data(case.data), Loading(CPU, scores=access == "scores")
    surrogate = as_surrogate(check_surrogate(open_model(case.model, loading), data), data.classes)
    assert surrogate.same_classes and (names[surrogate.scores(x).argmax(1)] == case.own).all()


def test_an_operator_that_does_not_convert_is_named(tmp_path):
    case = exported(tmp_path, KINDS["forest"](tmp_path))
    with pytest.raises(NoTwinError, match="operator TreeEnsembleClassifier"):
        twin_for(case.model, *case.data)


def test_an_operator_without_a_gradient_is_named(tmp_path):
    graph = onnx.load(path := saved(Network(), tmp_path))
    graph.graph.node[0].output[0], rounded = "exact", graph.graph.node[0].output[0]
    graph.graph.node.insert(1, onnx.helper.make_node("Round", ["exact"], [rounded]))
    onnx.save(graph, path)
    with pytest.raises(NoTwinError, match="no gradient through its operator Round"):
        twin_for(path, *problem((3, 8, 8), 24, 3)[1:])


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    case = KINDS["ONNX LDA"](tmp_path)
    monkeypatch.setitem(sys.modules, "onnx2pytorch", None)
    with pytest.raises(NoTwinError, match=r'pip install "\.\[onnx\]"'):
        twin_for(case.model, *case.data)
