"""The contract of every attack in the registry, and the ascent loop's known optima."""

import numpy as np
import pytest
import torch

import foolmeter
from foolmeter.attacks.registry import ATTACKS
from foolmeter.attacks.transforms import shuffle_blocks, vary_image, vary_signal
from foolmeter.core.streams import stream
from tests.toys import Linear, audit, problem, shards


def means_for(name, model, x):
    surrogate = Linear(x.shape[1:])
    if name in ("gap", "wgap"):
        return {
            "generator": foolmeter.train_generator(x, surrogate, method=name, steps=2, quiet=True)
        }
    needs = ATTACKS[name].needs
    means = {"surrogate": surrogate} if "surrogate" in needs else {}
    access = "scores" if "scores" in needs else "labels"
    return means | {"queries": 16, "queries_per_input": 70, "access": access}


@pytest.mark.parametrize("name", ATTACKS)
@pytest.mark.parametrize(
    ("shape", "count", "norm"),
    [((1, 64), 1, "linf"), ((3, 31, 17), 2, "l2"), ((3, 299, 299), 1, "linf")],
)
def test_every_attack_keeps_the_shape_the_bound_and_the_count(name, shape, count, norm):
    model, x, y = problem(shape, count + 12)
    options = means_for(name, model, x) | {"attack": name, "norm": norm, "eps": "5%"}
    report = audit(model, (x[:count], y[:count]), pool=x[count:], classes="0,1", **options)
    assert report.queries_sent == model.rows <= report.results["most_queries"]
    found, run = shards(report), report.runs[0]
    assert found["X"].shape == (count, *shape)
    assert found["X"].dtype == (np.uint8 if len(shape) == 3 else np.float32)
    adversarial = found["X"].astype(np.float32) / (255 if len(shape) == 3 else 1)
    order = np.inf if norm == "linf" else 2
    sizes, own = (
        np.linalg.norm(v.reshape(count, -1), order, axis=1)
        for v in (adversarial - x[:count], x[:count])
    )
    assert (sizes > 0).all() and (sizes <= 0.05 * own * (1 + 1e-5)).all()
    assert found["after"].tolist() == model.labels(adversarial).tolist()
    assert run.queries.setup <= 16 and found["queries"].max() <= (70 if "stop" in found else 1)


@pytest.mark.parametrize("name", ATTACKS)
def test_every_attack_reads_one_sigmoid_column_and_labels_in_a_column(name):
    model, x, y = problem(count=24)

    class Sigmoid(torch.nn.Module):
        def forward(self, batch):
            return model(batch).diff().sigmoid()

    options = means_for(name, model, x) | {"attack": name, "eps": "1sd", "queries_per_input": 20}
    report = audit(Sigmoid(), (x, y[:, None] + 769), **options)
    found = shards(report)
    assert report.clean.accuracy == 1 and np.array_equal(found["after"], model.labels(found["X"]))


@pytest.mark.parametrize("name", ["white-box", "fgsm"])
@pytest.mark.parametrize("shape", [(3, 64), (3, 12, 12)])
@pytest.mark.parametrize(("norm", "eps", "dual"), [("linf", 5 / 255, 1), ("l2", 0.3, 2)])
def test_a_linear_model_is_fooled_exactly_where_it_can_be(name, shape, norm, eps, dual):
    model, x, y = problem(shape)
    reach = eps * float(model.weight.detach().diff(dim=0).norm(dual))
    margins = np.abs(np.diff(model.logits(x))[:, 0])
    report = audit(model, (x, y), attack=name, surrogate=Linear(shape), norm=norm, eps=eps)
    fooled = shards(report)["status"] == "fooled"
    assert 10 < fooled.sum() < 110
    assert fooled[margins < 0.98 * reach].all() and not fooled[margins > 1.001 * reach].any()


@pytest.mark.parametrize("shape", [(3, 64), (3, 24, 24)])
def test_transfer_from_an_ensemble_with_a_stranger_beats_noise(shape):
    model, x, y = problem(shape, 60)
    surrogates = [Linear(shape), Linear(shape, classes=5, seed=1)]
    transfer, noise = audit(
        model.labels, (x, y), attack=["transfer", "noise"], surrogate=surrogates
    ).runs
    assert transfer.flip_rate > noise.flip_rate + 0.2


def test_the_transformations_keep_the_shape_and_pass_gradients():
    for transform, shape in [
        (shuffle_blocks, (3, 31, 17)),
        (vary_image, (1, 9, 40)),
        (vary_signal, (2, 65)),
    ]:
        x = torch.rand(2, *shape, requires_grad=True)
        varied = transform(x, stream(0))
        assert varied.shape == x.shape and not torch.allclose(varied, x)
        assert torch.autograd.grad(varied.square().sum(), x)[0].ne(0).float().mean() > 0.4


def test_with_no_per_input_budget_the_substitutes_label_stands_in():
    model, x, y = problem(count=400)
    run = audit(model.labels, (x, y), attack="synthesis", queries=200, queries_per_input=0).runs[0]
    assert run.queries.per_input_total == 0
    assert run.flip_rate > 0.1


def test_a_targeted_attack_reaches_the_named_class():
    model, x, y = problem(classes=3)
    data = {"X": x, "y": y, "class_names": ["left", "right", "feet"]}
    report = audit(model, data, attack="white-box", target="Feet", eps="0.5sd")
    assert report.runs[0].target_rate == 1
    assert set(shards(report)["after"]) == {2}


def test_band_channels_and_jitter_hold_in_the_saved_inputs():
    model, x, y = problem()
    data = {"X": x, "y": y, "sfreq": 64, "ch_names": ["C3", "Cz", "C4"]}
    limited = {"attack": "white-box", "band": "2-10", "channels": "c3,C4"}
    steady, jittered = (audit(model, data, jitter=ms, **limited) for ms in (None, 200))
    for report in (steady, jittered):
        change = shards(report)["X"] - x
        power = np.abs(np.fft.rfft(change)) ** 2
        assert power[..., 2:11].sum() / power.sum() > 0.9999
        assert not change[:, 1].any()
    assert steady.runs[0].flip_rate > jittered.runs[0].flip_rate + 0.1
