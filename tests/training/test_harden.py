"""``harden``: its training, its files, and what an audit makes of them."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import foolmeter
from foolmeter import InputError
from foolmeter.core import training
from foolmeter.core.keys import module_key
from foolmeter.core.streams import seeded, signs, stream
from tests.toys import audit, problem


def harden(*arguments, **options):
    return foolmeter.harden(*arguments, quiet=True, **options)


def fragile():
    """One strong feature and many faint ones. The model as given leans on the faint ones."""
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    x = rng.standard_normal((400, 2, 64)).astype(np.float32)
    x[:, 0] += 0.2 * (2 * y[:, None] - 1)
    x[:, 1, :4] += 2.0 * (2 * y[:, None] - 1)
    with seeded(stream(0)):
        model = nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.Linear(128, 2))
    with torch.no_grad():
        model[2].weight.zero_()[1, :64] = 0.1
    return model, {"X": x, "y": y, "sfreq": 64}


@pytest.mark.parametrize("method", ["pgd", "trades"])
def test_adversarial_training_hardens_a_copy_of_any_module(method, tmp_path):
    model, data = fragile()
    key, path = module_key(model), tmp_path / "hard.safetensors"
    done = harden(model, data, f"adversarial:{method}", path, eps=0.25, steps=300)
    assert module_key(model) == key and model.training and model[2].weight.grad is None
    assert done.after["clean"]["n"] == 80 and done.after["clean"]["accuracy"] > 0.95
    assert done.before["attacked"]["flip_rate"] > 0.5 > 4 * done.after["attacked"]["flip_rate"]
    x = torch.tensor(data["X"])
    assert torch.equal(foolmeter.load_hardened(path, model)(x), done.model(x))
    report = audit(model, data, defence=path, eps=0.25)
    assert report.clean.n == 80 and "A defence's file records" in report.results["data"]["division"]
    with pytest.raises(InputError, match="not that model's code"):
        audit(path, data)
    with pytest.raises(InputError, match="do not fit"):
        audit(problem((2, 64))[0], data, defence=path)


@pytest.mark.parametrize("loss", ["feature", "logit", "pixel"])
def test_the_denoiser_learns_to_undo_an_attack_on_signals(loss):
    times = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (300, 2, 1))
    x = np.sin(times + phases).astype(np.float32)
    with seeded(stream(0)):
        model = nn.Sequential(nn.Conv1d(2, 4, 5), nn.Tanh(), nn.Flatten(), nn.Linear(240, 2))
    done = harden(model, x, f"denoiser:{loss}", eps=0.15, steps=60, limit=4)
    report = audit(model, x, attack="fgsm", surrogate=model, defence=done, eps=0.15)
    assert report.runs[1].flip_rate < 0.6 * report.runs[0].flip_rate


def test_comdefend_rebuilds_images_without_noise_and_needs_no_gradients(shapes_file, shapes_model):
    network = foolmeter.load_classifier(shapes_model)
    done = harden(lambda x: network(torch.tensor(x)), shapes_file, "comdefend", steps=120, limit=2)
    x = torch.tensor(np.load(shapes_file)["X"][:20]) / 255
    clean = done.hardened.front(x)
    # The last term is the error of the best constant image. The identity keeps all of any noise.
    assert (clean - x).square().mean() < 0.5 * x.var() < x.var(0, correction=0).mean()
    noise = 8 / 255 * signs(x.shape, stream(0))
    assert (done.hardened.front((x + noise).clamp(0, 1)) - clean).norm() < 0.6 * noise.norm()
    assert done.attack == "guided"


@pytest.mark.parametrize("name", ["comdefend", "denoiser"])
def test_the_published_sizes_train_and_reopen(name, tmp_path):
    model, x, _ = problem((3, 16, 16), 6)
    done = harden(model, x, name, tmp_path / "h.safetensors", size="published", steps=1, limit=1)
    inputs = torch.tensor(x[:2])
    reopened = foolmeter.load_hardened(tmp_path / "h.safetensors", model)
    assert torch.equal(reopened(inputs), done.model(inputs))
    assert not torch.equal(done.model(inputs), model(inputs))


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    model, data = fragile()
    whole = harden(model, data, "adversarial", steps=30, limit=2)
    monkeypatch.setattr(training, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    saves, save = [], training._save

    def interrupted(*arguments):
        saves.append(save(*arguments))
        if len(saves) == 10:
            raise KeyboardInterrupt
        return saves[-1]

    monkeypatch.setattr(training, "_save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        harden(model, data, "adversarial", tmp_path / "h.safetensors", steps=30, limit=2)
    resumed = harden(model, data, "adversarial", tmp_path / "h.safetensors", steps=30, limit=2)
    assert len(saves) == 30 and module_key(resumed.model) == module_key(whole.model)


def test_our_file_and_onnx_stand_alone_in_any_unit(cli, eeg_model, eeg_file, tmp_path):
    ours, exported = tmp_path / "hard.safetensors", tmp_path / "hard.onnx"
    for path in (ours, exported):
        status, text = cli(
            "harden",
            eeg_model,
            eeg_file,
            "--defence",
            "adversarial",
            "--align",
            "--steps",
            30,
            "--out",
            path,
        )
        assert status == 0 and "before" in text and "after" in text and "held-out" in text
    assert "Resuming after 30 steps" in text
    data = dict(np.load(eeg_file))
    scores = onnxruntime.InferenceSession(exported).run(None, {"x": data["X"][:7]})[0]
    assert scores == pytest.approx(
        foolmeter.load_hardened(ours)(torch.tensor(data["X"][:7])).numpy(), abs=1e-3
    )
    held_out = audit(eeg_model, eeg_file, defence=[ours, exported])
    accuracies = {entry["clean"]["accuracy"] for entry in held_out.results["defences"][1:]}
    volts = data | {"X": data["X"] * 1e-6, "unit": "V"}
    for path in (ours, exported):
        alone = audit(path, eeg_file).clean
        assert (alone.n, {alone.accuracy}) == (held_out.clean.n, accuracies)
        assert audit(path, volts).clean == alone
        assert audit(path, volts, pool=data).clean == audit(path, data, pool=data).clean


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"defence": "shift", "out": "h.onnx"}, "ONNX cannot hold shift"),
        ({"defence": "adversarial", "out": "h.pt"}, ".safetensors or .onnx"),
        ({"defence": "denoiser", "align": True}, "--align"),
        ({"defence": "adversarial", "size": "published"}, "--size"),
        ({"defence": "comdefend"}, "does not fit epochs"),
    ],
)
def test_what_cannot_be_done_is_refused_before_training(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        harden(*fragile(), **options)
    assert not list(tmp_path.iterdir())


def test_adversarial_training_needs_a_module_and_labels():
    model, x, y = problem()
    with pytest.raises(InputError, match="not a torch module"):
        harden(model.labels, (x, y), "adversarial")
    with pytest.raises(InputError, match="needs labels"):
        harden(model, x, "adversarial")
