"""White box within eps, and each input's distance, against models whose optimum is known."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from torch import nn

from foolmeter import InputError
from foolmeter.attacks import WhiteBox
from foolmeter.core.subspaces import Band
from tests.toys import audit, problem


def exact_distances(model, x, norm):
    """Return the distance of each input to the nearest boundary of a linear model."""
    scores, weights = model.logits(x).astype(float), model.weight.detach().numpy()
    own, rows = scores.argmax(1), np.arange(len(x))
    normals = np.linalg.norm(weights[own, None] - weights, {"linf": 1, "l2": 2}[norm], axis=2)
    with np.errstate(invalid="ignore"):
        return np.nanmin((scores[rows, own, None] - scores) / normals, axis=1)


@settings(max_examples=12)
@given(
    st.sampled_from(["linf", "l2"]),
    st.sampled_from([2, 3, 6]),
    st.sampled_from([1e-6, 1.0, 300.0]),
    st.sampled_from(["0.002sd", "0.1sd", "2sd"]),
    st.integers(0, 99),
)
def test_distances_on_a_linear_model_are_exact_at_any_scale_and_eps(norm, classes, unit, eps, seed):
    model, x, _ = problem(classes=classes, count=20, seed=seed)
    model.weight.data /= unit
    x = x * np.float32(unit)
    result = WhiteBox(minimise=True)(model, x, eps=eps, norm=norm)
    exact = exact_distances(model, x, norm)
    assert result.smallest == pytest.approx(exact, rel=0.01, abs=1e-4 * exact.mean())
    assert result.fooled.tolist() == (result.smallest <= result.outcomes["radius"]).tolist()
    assert result.outcomes[norm][result.fooled] == pytest.approx(result.smallest[result.fooled])


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_within_eps_it_flips_all_that_can_be_flipped_among_many_classes(norm):
    model, x, _ = problem(classes=10, count=200)
    exact = exact_distances(model, x, norm)
    eps = float(np.median(exact))
    assert WhiteBox()(model, x, eps=eps, norm=norm).fooled[exact < 0.999 * eps].all()


def test_an_images_distance_is_the_least_whole_number_of_grey_levels():
    model, x, _ = problem((3, 8, 8), count=30, classes=3)
    found = WhiteBox(minimise=True)(model, x, eps="2/255").smallest
    assert (255 * found).round(3).tolist() == np.ceil(
        255 * exact_distances(model, x, "linf")
    ).tolist()


def test_distances_inside_a_band_are_near_those_of_a_linear_program():
    model, x, _ = problem((1, 32), count=4)
    found = WhiteBox(minimise=True)(model, {"X": x, "sfreq": 32}, band="2-8").smallest
    inside = Band(2, 8, 32)(torch.eye(32)[:, None])[:, 0].numpy()
    normal = inside @ model.weight.detach().diff(dim=0)[0].numpy()
    gain = -linprog(-normal, np.vstack([inside, -inside]), np.ones(64), bounds=(-99, 99)).fun
    assert found == pytest.approx(np.abs(np.diff(model.logits(x))[:, 0]) / gain, rel=0.05)


def test_with_a_target_the_distance_is_to_that_class():
    model, x, _ = problem(classes=4, count=40)
    result = WhiteBox(minimise=True)(model, x, eps=2, target=1)
    there = model.labels(x) == 1
    assert np.isnan(result.smallest[there]).all() and (model.labels(result.adversarial) == 1).all()
    shortened = x + 0.97 * (result.adversarial - x)
    assert (model.labels(shortened)[~there] != 1).all()


class Trap(nn.Module):
    """A gentle slope leads away from the only place within reach where the answer changes."""

    def forward(self, x):
        level = x.flatten(1)[:, :2].mean(1) - 1
        lead = -1 + 0.1 * level + 2 * (-level - 0.25).relu() + 0.2 * level.relu() ** 2
        return torch.stack([torch.zeros_like(lead), lead], 1)


def test_restarts_find_what_the_gradient_leads_away_from():
    x = np.random.default_rng(0).standard_normal((30, 1, 16)).astype(np.float32)
    x[:, 0, :2] = 1
    flat = WhiteBox(restarts=0)(Trap(), x, eps=1.6).fooled.mean()
    assert flat == 0 and WhiteBox()(Trap(), x, eps=1.6).fooled.mean() > 0.8


def test_inputs_that_are_far_from_falling_get_no_restart():
    model, x, _ = problem(count=50)
    x = x[exact_distances(model, x, "linf") > 0.02]
    model.rows = 0
    ledger = audit(model, x, attack="white-box", eps=[0.005, 0.01]).findings.ledger
    assert ledger.white_box <= (2 * (WhiteBox.steps + 1) + 1) * len(x)


def test_jitter_has_no_distances():
    model, x, _ = problem()
    with pytest.raises(InputError, match="jitter"):
        WhiteBox(minimise=True)(model, {"X": x, "sfreq": 64}, jitter=50)
