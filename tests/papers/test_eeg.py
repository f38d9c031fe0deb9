"""The EEG reproduction: a smoke run, its divisions of the subjects, and its rule for repeats."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

import foolmeter
from foolmeter import InputError, reproduce
from foolmeter.data.load import load_data
from foolmeter.options.data import Preparation
from foolmeter.papers.claims import NOT_LEVELLED
from foolmeter.papers.eeg import reproduction
from foolmeter.papers.eeg.claims import claims
from foolmeter.papers.eeg.protocol import SIZES, DataSet, attackers_for, trials
from foolmeter.papers.eeg.published import NETWORKS, TABLE_I
from foolmeter.papers.eeg.sources import prepare_sets
from foolmeter.papers.eeg.tables import select
from foolmeter.papers.study import Study
from foolmeter.runtime.journal import Journal
from tests.cluster import cluster, wait_for, without_times


def data_set(paradigm, subjects, **fields):
    names = tuple(str(number) for number in range(1, subjects + 1))
    return replace(DataSet("", paradigm, "", "", names, by_time=False), **fields)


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
    spent = Journal((local / "journal" / first["file"]).with_suffix(".jsonl")).rows["setup"]
    assert 0 < spent <= 2 * (first["labelled"] + first["first"])

    with cluster(tmp_path / "dask") as (address, workers), ThreadPoolExecutor() as pool:
        run = pool.submit(reproduce, "eeg", size="smoke", data=file, scheduler=address, out=remote)
        wait_for(lambda: len(list(remote.glob("cells/*.npz"))) >= 5 or run.done())
        workers[0].kill()
        assert not run.done()
        assert without_times(run.result().results) == without_times(results)

    assert cli("report", local, "--out", tmp_path / "again")[0] == 0
    assert (tmp_path / "again/report.html").read_text() == page
    assert "holds a reproduction" in cli("export", local, "--out", tmp_path / "a.csv")[1]


@pytest.mark.parametrize(
    ("paradigm", "subjects", "runs"), [("p300", 8, 40), ("ern", 16, 120), ("mi", 9, 36)]
)
def test_the_full_size_has_the_papers_divisions(paradigm, subjects, runs):
    found = {target[:2] for target in trials(data_set(paradigm, subjects), SIZES["full"], 0)}
    experiments = [experiment for experiment, _ in found]
    assert (experiments.count("one"), experiments.count("multi")) == (5, runs)


@pytest.mark.parametrize(
    ("subjects", "epochs", "attackers"), [(8, 2720, 2), (18, 1620, 6), (8, 512, 2), (109, 4905, 12)]
)
def test_each_small_target_has_its_own_group_b_with_enough_epochs(subjects, epochs, attackers):
    data = data_set("mi", subjects)
    data = replace(data, attackers=attackers_for(data, epochs, SIZES["small"]))
    groups = [trial.group_b for _, trial, _ in trials(data, SIZES["small"], 0)]
    assert len(groups) == len(set(groups)) == 15 and {len(one) for one in groups} == {attackers}


def test_the_targets_subjects_can_be_named(tmp_path):
    np.savez(file := tmp_path / "a@b.npz", **foolmeter.simulate_eeg("ern", 3, 20, channels=2))

    def prepared(spec):
        study = Study(tmp_path, "small", 0, "cpu")
        return next(iter(prepare_sets(study, (spec,), Preparation(), "subject", "random")))

    data = prepared(f"p300={file}@2")
    assert data.paradigm == "p300" and prepared(file).group_a == ()
    assert {trial.group_b for _, trial, _ in trials(data, SIZES["small"], 0)} == {("1", "3")}
    for wrong in ("9", "1,2,3"):
        with pytest.raises(InputError, match=r"leave others for the attacker.*1, 2"):
            prepared(f"{file}@{wrong}")


@pytest.mark.parametrize(
    ("spread", "lead", "repeats"), [(0.001, 0, 2), (0.02, 0, 5), (0.02, 0.3, 5)]
)
def test_repeats_follow_the_width_of_the_interval_and_not_the_verdict(
    monkeypatch, tmp_path, spread, lead, repeats
):
    class StopError(Exception):
        pass

    def measured(grid, sets, size, workers):
        return [
            {"experiment": "one", "data": "", "paradigm": "mi", "model": (target, repeat)}
            | {"target": target, "substitute": target, "method": method}
            | {"failed": False, "levelled": True}
            | dict.fromkeys(("accuracy", "balanced_accuracy", "flip_rate"), value)
            for target in NETWORKS
            for repeat in range(size.repeats)
            for method, value in (("synthesis", 0), ("jacobian", lead + spread * (-1) ** repeat))
        ]

    def stop(size, by_time):
        raise StopError(size.repeats)

    monkeypatch.setattr(reproduction, "run_grid", measured)
    monkeypatch.setattr(reproduction, "_protocol", stop)
    sets = {data_set("mi", 4): {"name": "", "simulated": False}}
    with pytest.raises(StopError) as done:
        reproduction.reproduce_eeg(Study(tmp_path, "small", 0, "cpu"), sets, 2, None)
    assert done.value.args == (repeats,)


@pytest.mark.parametrize("by_time", [False, True])
def test_group_b_is_other_subjects_and_group_a_is_split_80_to_20(by_time):
    data = load_data(foolmeter.simulate_eeg("ern", subjects=5, epochs=20, channels=2))
    _, trial, _ = next(trials(data_set("ern", 5, by_time=by_time), SIZES["small"], 0))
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


def test_the_papers_own_table_confirms_it_unless_one_training_had_not_levelled_off():
    keys = ("experiment", "paradigm", "target", "method", "substitute")
    table = [
        dict(zip(keys, place, strict=True), model=place[:3], failed=False, levelled=True)
        | {"data": place[1], "accuracy": rca / 100, "balanced_accuracy": bca / 100, "flip_rate": 0}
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
