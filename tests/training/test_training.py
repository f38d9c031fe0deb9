"""``train``, its model file, and the parts that it sets aside."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import foolmeter
from foolmeter import InputError
from foolmeter.data.load import load_data
from tests.toys import audit, shards


def test_the_file_carries_scaling_class_names_and_disjoint_parts(eeg_model, eeg_file):
    model, data = foolmeter.load_classifier(eeg_model), load_data(eeg_file)
    assert model.card.classes.names == ("correct", "error")
    assert float(model.std) == pytest.approx(data.std, rel=0.2)
    assert sorted(np.concatenate(list(model.parts.values()))) == sorted(data.marks)
    assert len(set(data.subjects[data.among(model.parts["pool"])])) == 1
    assert model.history["test"]["balanced_accuracy"] > 0.65


def test_an_audit_uses_the_test_share_even_if_the_file_is_reordered(eeg_model, eeg_file):
    arrays = dict(np.load(eeg_file))
    reordered = arrays | {name: arrays[name][::-1] for name in ("X", "y", "subject")}
    model = foolmeter.load_classifier(eeg_model)
    report = audit(eeg_model, reordered, attack="jacobian", queries=20)
    audited = load_data(reordered).marks[shards(report)["index"]]
    assert sorted(audited) == sorted(model.parts["test"])
    assert report.clean.balanced_accuracy == model.history["test"]["balanced_accuracy"]
    assert "480 training epochs are left out" in report.html()


def test_auditing_training_epochs_through_pool_is_flagged(eeg_model, eeg_file):
    report = audit(eeg_model, eeg_file, pool=eeg_file)
    assert report.clean.n == 750
    assert "480 of the audited epochs are the model's own training inputs" in repr(report)


def test_a_model_trained_in_microvolts_takes_volts_and_other_label_codes(eeg_model):
    data = foolmeter.simulate_eeg("ern", subjects=6, epochs=150, channels=6)
    data |= {name: data[name][750:] for name in ("X", "y", "subject")}
    recoded = {
        "X": data["X"] * 1e-6,
        "unit": "V",
        "y": 2 - data["y"],
        "class_names": ["Error", "Correct"],
    }
    assert audit(eeg_model, data).clean == audit(eeg_model, data | recoded).clean


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"X": d["X"][..., :100]}, "takes inputs of shape 6×166, but .* 6×100"),
        (lambda d: {"sfreq": 250}, "trained at 128 Hz"),
        (lambda d: {"ch_names": d["ch_names"][::-1]}, "another order"),
        (lambda d: {"class_names": ["left", "right"]}, "does not know: left, right"),
    ],
)
def test_data_that_the_model_was_not_made_for_is_refused(eeg_model, eeg_file, change, message):
    data = dict(np.load(eeg_file))
    with pytest.raises(InputError, match=message):
        audit(eeg_model, data | change(data))


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "bare weights"),
        ({"format": 99, "kind": "model"}, "format 99"),
        ({"format": 1, "kind": "generator"}, "holds a generator"),
    ],
)
def test_another_kind_of_safetensors_is_refused(tmp_path, metadata, message):
    path = tmp_path / "other.safetensors"
    save_file({"w": torch.ones(1)}, path, metadata and {"foolmeter": json.dumps(metadata)})
    with pytest.raises(InputError, match=message):
        foolmeter.load_classifier(path)


def test_training_repeats_exactly_and_leaves_the_callers_random_state(eeg_file):
    state = torch.get_rng_state()
    first, second = (foolmeter.train("shallow", eeg_file, epochs=1, quiet=True) for _ in range(2))
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    assert torch.equal(state, torch.get_rng_state())


def test_the_small_cnn_learns_shapes(shapes_model):
    assert foolmeter.load_classifier(shapes_model).history["test"]["balanced_accuracy"] > 0.7
