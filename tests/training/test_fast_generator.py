import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import foolmeter
from foolmeter.attacks.generative import training
from foolmeter.core.training import EarlyStopping, TrainingLength, optimise
from foolmeter.core.wavelets import energy_by_level
from foolmeter.training.generator import DEFAULT_MINUTES
from tests.toys import problem


def trained(data, surrogate, out=None, **options):
    return foolmeter.train_generator(data, surrogate, out, quiet=True, **options)


def red_squares(count):
    """Grey images with a red square somewhere, the squares' masks, and a model that sees red."""
    rng = np.random.default_rng(0)
    x = rng.integers(110, 140, (count, 3, 72, 72)).astype(np.float32) / 255
    masks = np.zeros((count, 1, 72, 72), np.float32)
    for mask, (top, left) in zip(masks, rng.integers(0, 48, (count, 2)), strict=True):
        mask[:, top : top + 24, left : left + 24] = 1
    x[:, :1] += masks * 90 / 255
    redness, head = nn.Conv2d(3, 1, 4, 4, bias=False), nn.Linear(1, 2, bias=False)
    redness.weight.data[0] = torch.tensor([1, -0.5, -0.5])[:, None, None] / 16
    head.weight.data = torch.tensor([[9.0], [-9.0]])
    return x, masks, nn.Sequential(redness, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)


def test_under_l2_the_perturbation_goes_to_the_object_of_images_that_it_has_not_seen():
    x, masks, model = red_squares(40)
    energy = (trained(x[:32], model, steps=60, norm="l2", eps="5%")(x[32:]) - x[32:]) ** 2
    assert (energy * masks[32:]).sum() / energy.sum() > 3 * masks.mean()


@pytest.mark.parametrize("options", [{"method": "gap"}, {"level": 1}, {"level": 4}, {}])
def test_every_kind_for_photographs_resumes_and_reopens_exactly(tmp_path, options):
    x, _, model = red_squares(3)
    path, options = tmp_path / "g.safetensors", options | {"norm": "l2", "eps": "5%"}
    trained(x, model, path, steps=1, **options)
    resumed = trained(x, model, path, steps=2, **options)
    assert resumed.key == trained(x, model, steps=2, **options).key
    np.testing.assert_array_equal(foolmeter.load_generator(path)(x), resumed(x))
    if level := options.get("level"):
        energy = energy_by_level(resumed.network(torch.from_numpy(x)).detach(), 4).sum(0)
        assert energy[level - 1] > 0.999 * energy.sum()


def test_by_default_it_stops_when_held_out_inputs_no_longer_improve(monkeypatch):
    monkeypatch.setattr(training, "SMALL_REVIEW", (512, 2))
    monkeypatch.setattr(training, "PATIENCE", 2)
    monkeypatch.setitem(DEFAULT_MINUTES, "epochs", 60)
    model, x, _ = problem((2, 32), count=100)
    generator = trained(x, model)
    steps = generator.training["steps"]
    assert generator.training["levelled"] and generator.training["held_out"] == 10
    assert generator.key == trained(x, model, steps=steps - 2 * 2).key
    assert trained(x, model, steps=steps + 3).training["steps"] == steps + 3


def test_the_best_weights_outlast_a_checkpoint(tmp_path):
    def run(steps):
        module = nn.ParameterList([torch.zeros(())])
        stopping = EarlyStopping(lambda: abs(module[0].item() - 2), 2, patience=1, stops=False)
        optimiser, limit = torch.optim.SGD(module.parameters(), 1), TrainingLength(steps)
        options = {"stopping": stopping, "checkpoint": tmp_path / "run.checkpoint"}
        done = optimise(module, optimiser, lambda step: -module[0], limit, **options)
        return done.steps, module[0].item(), done.levelled

    assert [run(3), run(7)] == [(3, 2, False), (7, 2, True)]


@pytest.mark.parametrize("name", ["small", "large"])
def test_an_image_generator_that_0_1_0_saved_gives_the_same_output(tmp_path, name):
    with zipfile.ZipFile(Path(__file__).parents[1] / "stored/0.1.0-images.zip") as archive:
        archive.extractall(tmp_path)
    stored = dict(np.load(tmp_path / f"{name}.npz"))
    made = foolmeter.load_generator(tmp_path / f"{name}.safetensors")(stored["x"])
    assert made.dtype == np.uint8 and (stored["adversarial"] != stored["x"]).mean() > 0.5
    # Another processor may round a few pixels the other way.
    assert (made != stored["adversarial"]).mean() < 0.002
