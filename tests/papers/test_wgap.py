"""The WGAP reproduction: a smoke run, the choice of images and models, and its training."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from torch import nn

import foolmeter
from foolmeter import InputError
from foolmeter.options.reproduce import ReproduceOptions
from foolmeter.papers.study import Study
from foolmeter.papers.wgap import levelling, setup, training
from foolmeter.papers.wgap.grid import ImageGrid
from foolmeter.papers.wgap.protocol import PREVIEW, SIZES, TABLE_1
from foolmeter.papers.wgap.sources import read_images
from foolmeter.report.folder import load_saved


def network(seed):
    torch.manual_seed(seed)
    layers = nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 3)
    return nn.Sequential(*layers).eval()


def small_study(root, **options):
    given = ReproduceOptions("wgap", data=foolmeter.simulate_images(16, 32), **options)
    images = read_images(given.data, "small", 0, bool(given.model))
    return setup.image_study(Study(root, "small", 0, "cpu"), images, given)


def test_wgap_fills_every_table_and_replays_the_searched_images(cli, tmp_path):
    status, printed = cli("reproduce", "wgap", "--out", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert (status, results["failures"], results["size"]) == (0, [], "smoke")
    assert "simulated" in printed and {claim["verdict"] for claim in results["claims"]} == {
        "inconclusive"
    }
    assert [table["name"] for table in results["tables"]] == [
        "table-1",
        "table-2",
        "costs",
        "equal-distortion",
    ]
    cells = {(one["method"], one["target"]): one for one in results["measurements"]}
    for (method, target), one in cells.items():
        if method == "No perturbation" and target != "Randomization":
            assert (one["flip_rate"], one["distortion"]["linf"]) == (0, 0)
        if method.startswith("fast") or "rescaled" in method:
            wanted = 0.1 if method.endswith("10.0%") else 0.05
            assert one["distortion"]["relative_l2"] == pytest.approx(wanted, rel=0.03)
    searched, replayed = cells["P-RGF", "CNN 1"], cells["P-RGF", "ComDefend"]
    assert replayed["distortion"] == searched["distortion"] and 1 < searched["queries"] <= 30
    assert len(list(tmp_path.glob("models/generator-*.safetensors"))) == 10
    assert {path.name for path in tmp_path.glob("smoke-*/*.png")} == {
        "figure-4.png",
        "figure-5.png",
        "figure-distortion.png",
    }
    done = load_saved(tmp_path)
    speed = next(claim for claim in done.claims if claim.seconds)
    assert speed.verdict == speed["verdict"] == "inconclusive" and speed.estimate is None
    assert done.to_frame().set_index("claim").estimate[speed.claim] == speed.seconds.estimate
    assert done.to_frame(measurements=True).distortion_relative_l2.count() == len(cells)


def test_no_attacked_image_is_trained_on(real_data, tmp_path):
    photos = sorted((real_data / "images/eval").glob("*.png"))
    for part, own in {"train": photos[:12], "val": photos[6:14]}.items():
        (tmp_path / part).mkdir()
        for photo in own:
            shutil.copy(photo, tmp_path / part)
    images = read_images((tmp_path,), "smoke", 0, own_models=False)
    assert (len(images.training), len(images.tested)) == (6, 8)
    assert images.tested.read([0]).shape == (1, 3, 48, 48)
    shutil.rmtree(tmp_path / "val")
    with pytest.raises(InputError, match="eval cannot be found"):
        read_images((tmp_path,), "smoke", 0, own_models=False)


@pytest.mark.parametrize(("size", "side"), [("small", 224), ("full", 299)])
def test_photographs_go_whole_to_the_papers_models(size, side):
    options = ReproduceOptions("wgap", data=foolmeter.simulate_images(16, 80))
    images = read_images(options.data, size, 0, own_models=False)
    models, surrogate, _ = setup.choose_models(images, options)
    assert images.size == (PREVIEW if size == "small" else SIZES["full"])
    assert [name.partition("@")[2] for name in (*models, surrogate)] == [f"{side}"] * 3 + ["224"]


def test_small_images_keep_their_size_and_get_the_whole_of_table_1(tmp_path):
    own = small_study(tmp_path, model=[network(0), network(1)], surrogate=network(2))
    grid = ImageGrid(own)
    assert own.tested.shape == (3, 32, 32) and TABLE_1.keys() <= grid.rows.keys()
    assert len({grid.title(column) for column in grid.columns}) == 6
    other = small_study(tmp_path, model=network(3), surrogate=network(2))
    assert own.generator_name(TABLE_1["GAP"]) != other.generator_name(TABLE_1["GAP"])
    assert own.labelled is None and small_study(tmp_path).labelled.y is not None
    with pytest.raises(InputError, match="name one with --surrogate"):
        small_study(tmp_path, model=network(0))


def test_a_generator_trains_on_until_it_is_level_and_resumes_to_the_same_end(tmp_path, monkeypatch):
    """Level 3 of a 32-pixel image is 4 samples wide, the least that the grid meets."""
    study = small_study(tmp_path, model=network(0), surrogate=network(1))
    study.settings = replace(study.settings, steps={"paper": 3}, most_steps=6)
    monkeypatch.setattr(levelling, "FIRST_CHECK", 1)
    monkeypatch.setattr(levelling, "STEPS_BETWEEN_CHECKS", 1)
    monkeypatch.setattr(levelling, "is_level", lambda losses: 1 / 0)
    method = TABLE_1["WGAP-J3(ε1)"]
    with pytest.raises(ZeroDivisionError):
        training.train_generator(method, study, None)
    monkeypatch.setattr(levelling, "is_level", lambda losses: max(losses) == 4)
    assert training.train_generator(method, study, None)[0] == {"steps": 4, "levelled": True}
    generator = foolmeter.load_generator(study.file(study.generator_name(method)))
    assert list(generator.training["losses"]) == ["1", "2", "3", "4"]
