"""Adversarial inputs and results, as files for other programs."""

import csv

import mne
import numpy as np
import pytest
from PIL import Image

from foolmeter import InputError
from tests.toys import audit, problem, shards


def test_exported_epochs_are_in_volts_and_still_fool_at_the_very_boundary(cli, tmp_path):
    model, x, y = problem(count=30)
    data = {"X": x, "y": y + 769, "sfreq": 64, "unit": "uV", "ch_names": ["C3", "Cz", "C4"]}
    report = audit(model, data, attack="rays", minimise=True, eps="0.5sd", out=tmp_path / "audit")
    path = tmp_path / "fooled-epo.fif"
    assert cli("export", tmp_path / "audit", "--out", path)[0] == 0
    epochs, fooled = mne.read_epochs(path, verbose="error"), shards(report)["status"] == "fooled"
    rows = epochs.events[:, 0]
    assert rows.tolist() == np.flatnonzero(fooled).tolist() and 5 < len(rows) < 30
    assert (model.labels(epochs.get_data(units="uV").astype(np.float32)) != y[rows]).all()
    assert (
        epochs.events[:, 2].tolist() == data["y"][rows].tolist()
        and epochs.ch_names == data["ch_names"]
    )


@pytest.mark.parametrize("channels", [1, 3])
def test_exported_pictures_still_fool_and_lie_within_eps(tmp_path, channels):
    model, x, y = problem((channels, 12, 14), 30)
    report = audit(model, (x, y), attack="white-box", eps="8/255")
    folder = report.export(tmp_path / "pictures")
    rows = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))
    assert len(rows) == round(30 * report.runs[0].flip_rate) > 5
    for row in rows:
        pixels = np.atleast_3d(Image.open(folder / row["filename"])).transpose(2, 0, 1)
        assert np.abs(pixels - np.rint(255 * x[int(row["index"])])).max() <= 8
        assert str(model.labels(pixels[None] / np.float32(255))[0]) == row["after"] != row["label"]
    with pytest.raises(InputError, match="in use"):
        report.export(folder)


def test_results_export_as_csv_in_which_names_stay_text(tmp_path):
    model, x, y = problem(count=30)
    data = {"X": x, "y": y, "class_names": ["=cmd()", "<script>"]}
    report = audit(model, data, attack=["noise", "white-box"], eps=["0.1sd", "0.2sd"])

    def exported(**options):
        return list(
            csv.DictReader(report.export(tmp_path / "out.csv", **options).read_text().splitlines())
        )

    assert [float(row["flip_rate"]) for row in exported()] == [run.flip_rate for run in report.runs]
    inputs = exported(per_input=True)
    assert len(inputs) == 4 * 30 and {row["before"] for row in inputs} == {"'=cmd()", "<script>"}
    assert [row["eps_text"] for row in exported(attack="noise", eps="0.1sd")] == ["0.1sd"]
    with pytest.raises(InputError, match=r"no attack square\. It has: noise, white-box"):
        exported(attack="square")
