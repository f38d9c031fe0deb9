"""eps means what the user meant, and training inputs are known in any unit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import foolmeter
from foolmeter.data.load import load_data
from tests.toys import audit, shards

X = 20 * np.random.default_rng(0).standard_normal((100, 4, 32))
PULSES = np.zeros((100, 1, 32))
PULSES[:, :, 3:5] = 1


@pytest.mark.parametrize(
    "x",
    [
        X + np.array([800, -300, 4200, 0])[:, None],
        X + 4200,
        X + np.random.default_rng(1).uniform(-900, 900, (5, 4, 1)).repeat(20, 0),
        np.concatenate([500 * X[:1], X[1:]]),
        np.concatenate([30 * X[:10], X[10:]]),
        np.concatenate([X, 1e4 * X[:, :1]], 1),
        np.concatenate([X, PULSES], 1),
        np.concatenate([X, 255 * PULSES, 0 * PULSES, 65536 + PULSES], 1),
        np.concatenate([X, np.arange(3200.0).reshape(100, 1, 32) * 100], 1),
    ],
)
def test_offsets_artefacts_and_triggers_do_not_change_the_standard_deviation(x):
    assert load_data(x).std == pytest.approx(20, rel=0.05)


@given(st.integers(1, 6), st.integers(16, 64), st.integers(-7, 4), st.integers(0, 99))
def test_on_clean_data_it_is_the_ordinary_one(channels, times, power, seed):
    x = 10.0**power * np.random.default_rng(seed).standard_normal((30, channels, times))
    assert load_data(x).std == pytest.approx(x.std(), rel=1e-5)


@pytest.mark.parametrize("name", ["motor2", "motor4", "p300", "ssvep"])
def test_on_real_epochs_it_is_the_ordinary_one(real_data, name):
    path = real_data / f"eeg/{name}.npz"
    assert load_data(path).std == pytest.approx(np.load(path)["X"].std(dtype=float), rel=1e-4)


@pytest.mark.parametrize(("factor", "unit"), [(1e-6, "V"), (1e-3, "mV")])
def test_training_epochs_are_left_out_after_a_change_of_unit(eeg_file, eeg_model, factor, unit):
    data = dict(np.load(eeg_file))
    converted = data | {"X": data["X"].astype(float) * factor, "unit": unit}
    held_out = shards(audit(eeg_model, data))["index"]
    assert np.array_equal(shards(audit(eeg_model, converted))["index"], held_out)
    hardened = foolmeter.harden(eeg_model, converted, "adversarial", steps=2, quiet=True)
    assert hardened.after["clean"]["n"] == len(held_out) < len(data["X"]) / 4


def test_other_epochs_are_not_taken_for_training_ones():
    smooth = np.random.default_rng(0).standard_normal((4000, 1, 64)).cumsum(2)
    data = load_data(smooth)
    assert data.among(data.marks[:2000]).tolist() == [True] * 2000 + [False] * 2000
