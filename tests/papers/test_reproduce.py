"""Both reproductions at their smoke size, and how their claims are judged."""

import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import numpy as np
import pytest
import torch

import foolmeter
from foolmeter import InputError, reproduce
from foolmeter.core.training import has_levelled
from foolmeter.data.load import load_data
from foolmeter.papers.claims import NOT_LEVELLED, Claim
from foolmeter.papers.eeg.claims import claims
from foolmeter.papers.eeg.protocol import SIZES, DataSet, trials
from foolmeter.papers.eeg.published import TABLE_I
from foolmeter.papers.eeg.tables import select
from foolmeter.papers.wgap.sources import read_images
from tests.cluster import cluster, wait_for, without_times


def test_eeg_is_the_same_on_dask_with_a_killed_worker_and_failed_cells_are_shown(cli, tmp_path):
    """The epochs are too short for DeepCNN, as a target or as a substitute."""
    data = foolmeter.simulate_eeg("ern", subjects=4, epochs=50, channels=3)
    np.savez(file := tmp_path / "<b>ern.npz", **data | {"X": data["X"][..., :64]})
    local, remote = tmp_path / "local", tmp_path / "remote"
    status, printed = cli("reproduce", "eeg", "--size", "smoke", "--data", file, "--out", local)
    assert status == 0 and "DeepCNN needs epochs of at least 76" in printed
    results, page = (
        json.loads((local / "results.json").read_text()),
        (local / "report.html").read_text(),
    )
    for one in results["measurements"]:
        assert one["failed"] == ("deep" in (one["target"], one["substitute"]))
    assert "Failed cells" in page and "<b>ern" not in page and "simulated" in page
    assert len(list(local.glob("models/*"))) == 4 and len(list(local.glob("smoke-*/figure-*"))) == 3
    with next(local.glob("smoke-*/table-i-one-1.csv")).open() as table:
        row = next(r for r in csv.DictReader(table) if r["Method"] == "Query synthesis")
    assert (row["DeepCNN substitute"], row["DeepCNN substitute, published"]) == (
        "failed",
        "36.5 / 41.1",
    )

    first = select(results["measurements"], experiment="one", method="jacobian", failed=False)[0]
    entries = (local / "journal" / first["file"]).with_suffix(".jsonl").read_text().split("\n")[1:]
    spent = sum(e["rows"] for e in map(json.loads, entries) if e.get("phase") == "setup")
    assert spent <= 2 * (first["labelled"] + first["first"])

    with cluster(tmp_path / "dask") as (address, workers), ThreadPoolExecutor() as pool:
        run = pool.submit(reproduce, "eeg", size="smoke", data=file, scheduler=address, out=remote)
        wait_for(lambda: len(list(remote.glob("cells/*.npz"))) >= 5 or run.done())
        workers[0].kill()
        assert not run.done()
        assert without_times(run.result().results) == without_times(results)

    assert cli("report", local, "--out", tmp_path / "again")[0] == 0
    assert (tmp_path / "again/report.html").read_text() == page
    assert "holds a reproduction" in cli("export", local, "--out", tmp_path / "a.csv")[1]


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
        if method.startswith("fast") or method.endswith("rescaled"):
            assert one["distortion"]["relative_l2"] == pytest.approx(0.05, rel=0.03)
    searched, replayed = cells["P-RGF", "CNN 1"], cells["P-RGF", "ComDefend"]
    assert replayed["distortion"] == searched["distortion"] and 1 < searched["queries"] <= 30
    assert len(list(tmp_path.glob("models/generator-*.safetensors"))) == 10
    assert {path.name for path in tmp_path.glob("smoke-*/*.png")} == {
        "figure-4.png",
        "figure-5.png",
    }


@pytest.mark.parametrize(
    ("paper", "options", "message"),
    [
        ("eeg", {"size": "small"}, "needs --data.*TrainLabels.csv"),
        ("wgap", {"size": "full"}, "train/ and eval/"),
        ("wgap", {"data": foolmeter.simulate_eeg(subjects=1, epochs=8)}, "holds EEG"),
        ("eeg", {"data": foolmeter.simulate_images(8)}, "is not EEG"),
        ("gap", {}, "Unknown paper"),
        ("eeg", {"size": "huge"}, "smoke, small, full"),
        ("wgap", {"split": "time"}, "for EEG"),
    ],
)
def test_unusable_requests_are_refused(paper, options, message):
    with pytest.raises(InputError, match=message):
        reproduce(paper, quiet=True, **options)


def test_no_attacked_image_is_trained_on(real_data, tmp_path):
    photos = sorted((real_data / "images/eval").glob("*.png"))
    for part, own in {"train": photos[:12], "val": photos[6:14]}.items():
        (tmp_path / part).mkdir()
        for photo in own:
            shutil.copy(photo, tmp_path / part)
    training, tested = read_images((tmp_path,), "smoke", 0)
    assert (len(training), len(tested), tested.read([0]).shape) == (6, 8, (1, 3, 48, 48))
    shutil.rmtree(tmp_path / "val")
    with pytest.raises(InputError, match="eval cannot be found"):
        read_images((tmp_path,), "smoke", 0)


@pytest.mark.parametrize(
    ("paradigm", "subjects", "runs"), [("p300", 8, 40), ("ern", 16, 120), ("mi", 9, 36)]
)
def test_the_full_size_has_the_papers_divisions(paradigm, subjects, runs):
    found = trials(
        DataSet("", paradigm, "", "", tuple(map(str, range(subjects))), False), SIZES["full"], 0
    )
    assert (len(found["one"]), len(set(found["multi"]))) == (5, runs)


@pytest.mark.parametrize("by_time", [False, True])
def test_group_b_is_other_subjects_and_group_a_is_split_80_to_20(by_time):
    data = load_data(foolmeter.simulate_eeg("ern", subjects=5, epochs=20, channels=2))
    trial = trials(DataSet("", "ern", "", "", tuple("12345"), by_time), SIZES["small"], 0)["one"][0]
    learning, test, b = trial.parts(data, 0)
    assert (len(learning), len(test), len(b)) == (48, 12, 40)
    assert len({*learning.rows, *test.rows, *b.rows}) == 100 and not set(b.subjects) & set(
        learning.subjects
    )
    assert (test.rows % 20 >= 16).all() == by_time


def test_the_published_table_has_the_means_that_follow_from_the_paper():
    def mean(*start):
        return [
            round(fmean(v[i] for k, v in TABLE_I.items() if (*k[:2], k[3]) == start), 1)
            for i in (0, 1)
        ]

    assert mean("one", "p300", "synthesis") == [61.3, 63.9]
    assert mean("multi", "mi", "jacobian") == [50.9, 50.8]


@pytest.mark.parametrize(
    ("values", "options", "verdict"),
    [
        ([0.1, 0.12, 0.11], {}, "holds"),
        ([-0.1, -0.12, -0.11], {}, "does not hold"),
        ([0.1, 0.12, 0.11], {"bound": 0.05, "below": True}, "does not hold"),
        ([0.1, -0.1, 0.05], {}, "inconclusive"),
        ([0.1], {}, "inconclusive"),
    ],
)
def test_a_verdict_follows_the_interval(values, options, verdict):
    assert Claim("", "", **options).judged(values)["verdict"] == verdict


def test_the_papers_own_table_confirms_it_unless_one_training_had_not_levelled_off():
    keys = ("experiment", "paradigm", "target", "method", "substitute")
    table = [
        dict(zip(keys, place, strict=True), model=place[:3], failed=False, levelled=True)
        | {"accuracy": rca / 100, "balanced_accuracy": bca / 100}
        for place, (rca, bca) in TABLE_I.items()
    ]

    def lead():
        return next(one for one in claims(table, []) if one["claim"].endswith("in RCA"))

    assert (lead()["verdict"], lead()["published"], round(lead()["estimate"], 3)) == (
        "holds",
        "+3.8",
        0.038,
    )
    select(table, method="jacobian")[0]["levelled"] = False
    assert (lead()["verdict"], lead()["reason"]) == ("inconclusive", NOT_LEVELLED)


def test_training_has_levelled_off_only_once_a_falling_loss_has_stopped():
    steps, noise = (
        torch.arange(2000.0),
        0.05 * torch.randn(2000, generator=torch.Generator().manual_seed(0)),
    )
    assert has_levelled((-steps / 200).exp() + noise)
    assert not any(map(has_levelled, [noise - steps / 2000, noise, (-steps[:500] / 20).exp()]))
