"""The GPU path. What needs a GPU skips without one.

The rest runs on torch's meta device, which holds no values, and so fails wherever the host would
wait for a GPU or a tensor has been left on the CPU.
"""

import copy
import gc
import weakref
from contextlib import nullcontext

import numpy as np
import pytest
import torch

import foolmeter
from foolmeter.attacks.ascent import Ascent, Controller, Goal
from foolmeter.attacks.registry import ATTACKS
from foolmeter.core import distortion
from foolmeter.core.constraints import Constraint
from foolmeter.core.domain import Domain
from foolmeter.core.streams import stream
from foolmeter.core.subspaces import Band, Level
from foolmeter.models import DeepCNN, EEGNet, ShallowCNN, SmallCNN
from foolmeter.models.committee import SmoothLinear
from foolmeter.models.graphs import Graphed
from foolmeter.runtime.devices import choose_device, mixed_precision
from tests.toys import audit, problem, shards

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
NETWORKS = [EEGNet, DeepCNN, ShallowCNN, SmoothLinear, SmallCNN]


def network_and_batch(kind, device):
    sizes, shape = ((3, 2), (3, 16, 16)) if kind is SmallCNN else ((4, 128, 2), (4, 128))
    return kind(*sizes).to(device), torch.randn(8, *shape, device=device)


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_substitutes_step_never_waits_for_the_device_so_a_graph_can_hold_it(kind):
    network, x = network_and_batch(kind, "meta")
    Graphed(network)(x).sum().backward()
    assert {weight.grad.device.type for weight in network.parameters()} == {"meta"}


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize(
    ("shape", "limit"), [((4, 128), Band(8, 30, 128)), ((3, 16, 16), Level(1))]
)
def test_climbing_rounding_and_measuring_never_wait_for_the_device(norm, shape, limit):
    network, x = network_and_batch(SmallCNN if len(shape) == 3 else EEGNet, "meta")
    constraint = Constraint(Domain(shape[0], len(shape) - 1), norm, 0.1, subspaces=(limit,))
    goal = Goal(network.eval(), torch.zeros(len(x), dtype=torch.long, device="meta"))
    change = Ascent(2, 0.5, momentum=1.0).climb([goal], x, Controller(x, constraint), stream())
    sizes = distortion.measure(x, constraint.settle(x, change))
    assert {(size.device.type, size.shape) for size in sizes.values()} == {("meta", (len(x),))}


@pytest.mark.parametrize("fails", [False, True])
def test_garbage_is_collected_before_a_capture_and_never_during_it(monkeypatch, fails):
    network, x = network_and_batch(SmallCNN, "cpu")
    old_graph, seen = torch.nn.Identity(), []
    old_graph.cycle, alive = [old_graph], weakref.ref(old_graph)

    def capture(module, *_, **__):
        seen.append((gc.isenabled(), alive()))
        if fails:
            raise RuntimeError("operation not permitted when stream is capturing")
        return module

    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "make_graphed_callables", capture)
    gc.collect()  # This ages the cycle, so that only a full collection can free it.
    del old_graph
    assert (Graphed(network)._record(x) is network) == fails
    assert seen == [(False, None)] and gc.isenabled()


@needs_gpu
def test_the_gpu_is_the_default_and_images_train_in_bfloat16_where_it_has_that():
    assert choose_device(None).type == "cuda"
    with mixed_precision(torch.zeros(1, 3, 8, 8, device="cuda")):
        assert torch.is_autocast_enabled("cuda") == torch.cuda.is_bf16_supported(False)


@needs_gpu
@pytest.mark.parametrize("kind", NETWORKS)
def test_a_graph_is_recorded_and_gives_the_plain_gradients_and_statistics(kind):
    network, x = network_and_batch(kind, "cuda")
    if hasattr(network, "dropout"):
        network.dropout = torch.nn.Identity()
    plain, graphed = copy.deepcopy(network), Graphed(network)
    for model in (plain, graphed):
        model(x).square().sum().backward()
    assert graphed.recorded[x.shape] is not network
    for ours, theirs in zip(network.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-2, atol=1e-3)
    torch.testing.assert_close(list(network.buffers()), list(plain.buffers()), rtol=1e-2, atol=1e-3)


@needs_gpu
@pytest.mark.parametrize("shape", [(3, 96), (3, 24, 24)])
@pytest.mark.parametrize("attack", ATTACKS)
def test_every_attack_runs_on_the_gpu_and_its_successes_hold_on_the_cpu(attack, shape):
    model, x, y = problem(shape, count=60)
    there, options = copy.deepcopy(model).cuda(), {"eps": 0.1, "device": "cuda"}
    if "generator" in ATTACKS[attack].needs:
        options["generator"] = foolmeter.train_generator(
            x, there, method=attack, steps=3, **options
        )
    options |= {"access": "scores", "queries": 60, "queries_per_input": 30, "surrogate": there}
    rows = shards(audit(there, (x, y), attack=attack, **options))
    adversarial = (rows["X"] / (255 if len(shape) == 3 else 1)).astype(np.float32)
    assert np.abs(adversarial - x[rows["index"]]).max() <= 0.1 + 1e-6
    assert (model.labels(adversarial) == rows["after"]).mean() > 0.9
