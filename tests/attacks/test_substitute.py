"""Our own attack for a one-off budget, and the universal pattern made from it."""

import numpy as np
import pytest
import torch

import foolmeter
from foolmeter.attacks.substitute.boundary import onto_boundary, remix
from foolmeter.core.streams import stream
from foolmeter.models.covariance import RIDGE, TangentFeatures, matrix_power
from tests.toys import Linear, audit, problem, shards


def power_problem(count=500):
    """A model that compares the power of two faint sources, beneath a loud common one."""
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.standard_normal((6, 6)))[0] * [30, 3, 1, 1, 1, 1]
    sources = rng.standard_normal((count, 6, 64)) * rng.lognormal(0, 0.2, (count, 6, 1))
    filters = np.linalg.inv(mixing)[4:]

    def model(x):
        return (filters @ x).var(2).argmax(1)

    x = (mixing @ sources).astype(np.float32)
    return model, (x, model(x))


def test_it_beats_synthesis_on_a_band_power_model_with_the_same_labels():
    ours, theirs = audit(
        *power_problem(), attack=["substitute", "synthesis"], queries=200, eps=0.12
    ).runs
    assert ours.flip_rate > max(0.4, theirs.flip_rate + 0.2)


def test_the_default_audit_learns_once_and_shows_realistic_limits(eeg_model, eeg_file):
    report = audit(eeg_model, eeg_file, attack=None, queries=200, eps="0.03sd")
    guided, substitute, universal, noise = report.runs
    assert guided.flip_rate >= substitute.flip_rate
    assert [run.attack for run in report.runs] == ["guided", "substitute", "universal", "noise"]
    assert report.results["ledger"]["setup"] == substitute.queries.setup == 200
    assert substitute.flip_rate > universal.flip_rate > noise.flip_rate + 0.1
    in_band, jittered, ceiling = report.results["comparisons"]
    assert in_band["limits"].endswith("Hz") and jittered["limits"] == "±102 ms jitter"
    assert noise.flip_rate + 0.2 < in_band["flip_rate"] < substitute.flip_rate
    assert noise.flip_rate + 0.2 < jittered["flip_rate"]
    assert substitute.flip_rate > 0.7 * ceiling["flip_rate"]
    assert "margin over chance" in repr(report) and "Limited to ±102 ms jitter" in repr(report)
    saved = foolmeter.load_classifier(report.folder / substitute.substitute)
    found = shards(report)
    guesses = saved(torch.from_numpy(np.load(eeg_file)["X"][found["index"]])).argmax(1).numpy()
    assert (guesses == found["before"]).mean() > 0.75


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_universal_adds_one_pattern_and_asks_about_no_input(norm):
    model, x, y = problem(count=300)
    report = audit(model.labels, (x, y), attack="universal", queries=120, eps="0.3sd", norm=norm)
    found, run = shards(report), report.runs[0]
    change = found["X"] - x[found["index"]]
    assert np.abs(change - change[0]).max() < 1e-5
    assert run.queries.per_input_total == 0 and run.flip_rate > 0.3


@pytest.mark.parametrize("attack", ["substitute", "universal"])
def test_a_named_target_is_reached(attack):
    model, x, y = problem(count=300, classes=3)
    run = audit(model.labels, (x, y), attack=attack, queries=150, eps="0.5sd", target=2).runs[0]
    assert run.target_rate > 0.7


@pytest.mark.parametrize("shape", [(1, 3), (2, 20), (36, 8)])
def test_it_runs_on_epochs_that_no_published_network_takes(shape):
    x = problem(shape, count=150)[1] * 1e-6
    run = audit(lambda b: b[:, 0].mean(1) > 0, x, attack="substitute", queries=200, eps="1sd").runs[
        0
    ]
    assert run.flip_rate > 0.8


def test_on_images_it_adapts_a_small_cnn(shapes_model, shapes_file):
    guided, ours, noise = audit(shapes_model, shapes_file, attack=None, queries=300).runs
    assert min(guided.flip_rate, ours.flip_rate) > noise.flip_rate + 0.15


def test_on_images_it_adapts_a_surrogate_of_other_classes():
    model, x, y = problem((3, 24, 24), count=200)
    stranger = Linear((3, 24, 24), classes=12, seed=5)
    stranger.weight.data[[7, 3]] = model.weight.data
    options = {"surrogate": stranger, "queries": 120, "eps": "4/255", "limit": 60}
    ours, blind = audit(model.labels, (x, y), attack=["substitute", "transfer"], **options).runs
    assert ours.flip_rate > blind.flip_rate + 0.2


def test_newtons_method_lands_on_a_linear_boundary():
    model, x, _ = problem(classes=3)
    best = model(torch.from_numpy(x)).topk(2).indices
    assert (
        model(onto_boundary(model, torch.from_numpy(x), 1)).gather(1, best).diff().abs().max()
        < 1e-4
    )


def test_remixing_varies_faint_directions_as_much_as_loud_ones_and_keeps_a_flat_channel():
    x = torch.randn(200, 4, 256, generator=stream(0)) * torch.tensor([30, 1, 0.5, 0])[:, None]
    remixed = remix(x, 0.5, stream(1))
    assert remixed[:, :3].std(2).log().std(0).tolist() == pytest.approx([0.35] * 3, abs=0.1)
    assert not remixed[:, 3].any()


def test_tangent_features_have_true_gradients_even_at_equal_eigenvalues():
    features = TangentFeatures(3, [(1, 9)], rank=3).double()
    features.whiteners += 5 * torch.eye(3)
    x = torch.randn(2, 3, 16, generator=stream(0)).double()
    x[1] = torch.cos(torch.arange(16) * torch.arange(1, 4)[:, None] * torch.pi / 8)
    assert torch.autograd.gradcheck(features, x.requires_grad_(), atol=1e-4)
    torch.testing.assert_close(
        features(x)[1, 0].view(3, 3),
        np.log(25 / 4 + RIDGE) * torch.eye(3).double(),
        atol=1e-5,
        rtol=0,
    )


def test_whitening_leaves_a_direction_without_variance_at_zero():
    torch.testing.assert_close(
        matrix_power(torch.diag(torch.tensor([4.0, 0])), -0.5), torch.diag(torch.tensor([0.5, 0]))
    )
