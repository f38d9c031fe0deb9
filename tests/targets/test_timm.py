"""Pretrained models on real photographs. The weights, 10 MB, are downloaded once."""

import shutil

import numpy as np
import pytest
import torch
from timm.models.vision_transformer import VisionTransformer

import foolmeter
from foolmeter import InputError
from foolmeter.targets.load import load_model
from foolmeter.targets.loading import Loading
from tests.toys import audit

MOBILENET = "timm:mobilenetv3_small_100.lamb_in1k"


def test_a_timm_model_is_accurate_states_its_size_and_falls_to_its_generator(real_data):
    bound = {"norm": "l2", "eps": "5%"}
    generator = foolmeter.train_generator(
        real_data / "images/train", MOBILENET, steps=150, quiet=True, **bound
    )
    report = audit(
        MOBILENET,
        real_data / "images/eval",
        attack=["wgap", "noise"],
        generator=generator,
        limit=40,
        **bound,
    )
    assert report.clean.accuracy > 0.6
    assert report.runs[0].flip_rate > report.runs[1].flip_rate + 0.2
    page = report.html()
    assert "224×224" in page
    assert all(
        title in page
        for title in ("Examples: wgap", "Energy by wavelet level", "Feature change by layer")
    )


def test_a_size_after_the_name_turns_resizing_off(real_data):
    report = audit(f"{MOBILENET}@299", real_data / "images/eval", limit=2)
    assert report.results["model"]["resizes"] is False


def test_class_folders_may_be_named_by_number_wordnet_id_or_name(real_data, tmp_path):
    for folder in ("388", "n02510455", "Giant_Panda"):
        (tmp_path / folder / folder).mkdir(parents=True)
        shutil.copy(real_data / "images/eval/000b7d55b6184b08.png", tmp_path / folder / folder)
        assert audit(MOBILENET, tmp_path / folder).clean.accuracy == 1


def test_a_zero_perturbation_is_a_failed_attack(real_data):
    bound = {"norm": "l2", "eps": "5%"}
    generator = foolmeter.train_generator(
        np.full((2, 3, 32, 32), 0.5), MOBILENET, steps=1, quiet=True, **bound
    )
    for weight in generator.network.parameters():
        weight.detach().zero_()
    run = audit(
        MOBILENET, real_data / "images/eval", attack="wgap", generator=generator, limit=16, **bound
    ).runs[0]
    assert run.failure and run.flip_rate is None


def test_an_unknown_timm_name_is_bad_input():
    with pytest.raises(InputError, match="could not load 'no_such_net'"):
        load_model("timm:no_such_net", Loading(torch.device("cpu")))


def test_a_transformer_of_one_fixed_size_is_a_surrogate_and_shows_its_layers():
    torch.manual_seed(0)
    model = VisionTransformer(160, num_classes=5, embed_dim=24, depth=4, num_heads=2)
    x = np.random.default_rng(0).integers(0, 256, (4, 3, 160, 160), np.uint8)
    generator = foolmeter.train_generator(x, model, steps=20, quiet=True)
    report = audit(model, x, attack=["wgap", "noise"], generator=generator)
    ours, noise = (np.load(report.folder / run.exhibit) for run in report.runs)
    assert ours["layers"][-2].endswith("blocks.3")
    assert ours["layer_change"][-2] > 1.5 * noise["layer_change"][-2]
