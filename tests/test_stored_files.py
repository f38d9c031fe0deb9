"""Files that 0.1.0 stored open whole, and give the outputs that they gave then.

``stored/make.py`` made them, from simulated data.
"""

import json
import zipfile
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
import torch

import foolmeter
from foolmeter.data.load import load_data
from foolmeter.defences.loading import open_model
from foolmeter.report.folder import load_saved
from foolmeter.targets.loading import Loading
from tests.toys import audit

ARCHIVE = Path(__file__).parent / "stored/0.1.0.zip"


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Unpack the files into the current folder, and return what 0.1.0 computed from them."""
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall()
    return json.loads(Path("expected.json").read_text())


def load_onnx(path):
    model = open_model(path, Loading(torch.device("cpu")))
    model.adapt_to(load_data("prepared.npz"))
    return lambda x: torch.from_numpy(model.function(x.numpy()))


@pytest.mark.parametrize(
    ("name", "load", "pattern"),
    [
        ("model", foolmeter.load_classifier, "model.safetensors"),
        ("substitute", foolmeter.load_classifier, "audit/substitutes/*.safetensors"),
        ("hardened", foolmeter.load_hardened, "hardened.safetensors"),
        ("onnx", load_onnx, "hardened.onnx"),
    ],
)
def test_a_model_gives_the_scores_that_it_gave(expected, name, load, pattern):
    (path,) = Path().glob(pattern)
    scores = load(path)(torch.tensor(expected["x"]))
    torch.testing.assert_close(scores, torch.tensor(expected[name]), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("name", ["generator-fast", "generator-paper"])
def test_a_generator_gives_the_perturbations_that_it_gave(expected, name):
    x = torch.tensor(expected["x"])
    change = foolmeter.load_generator(f"{name}.safetensors")(x) - x
    wanted = torch.tensor(expected[name]) - x
    assert (change - wanted).norm() < 0.01 * wanted.norm()


def test_a_prepared_file_keeps_every_field(expected):
    stored, read = dict(np.load("prepared.npz")), foolmeter.prepare("prepared.npz", quiet=True)
    assert stored.keys() == read.keys() >= {"X", "y", "subject", "sfreq", "unit", "ch_names"}
    assert all(np.array_equal(stored[name], read[name]) for name in stored)


@pytest.mark.parametrize("path", ["model.safetensors", "hardened.safetensors", "hardened.onnx"])
def test_a_model_still_knows_its_classes_and_the_inputs_that_were_held_out(expected, path):
    held_out = foolmeter.load_classifier("model.safetensors").parts["test"]
    report = audit(path, "prepared.npz")
    assert report.clean.n == len(held_out) > 0
    assert report.results["classes"] == foolmeter.load_report("audit").results["classes"]


def assert_holds_all_of(frame, path):
    """Every column of the table that 0.1.0 exported is in ``frame``, with the same values."""
    old = pd.read_csv(path).dropna(axis=1, how="all")
    new = frame[old.columns].astype(object).where(old.notna(), None)
    pd.testing.assert_frame_equal(new, old.astype(object).where(old.notna(), None))


def test_an_audit_keeps_its_verdict_and_its_tables(expected):
    report = foolmeter.load_report("audit")
    assert report.results == json.loads(Path("audit/results.json").read_text())
    assert report.robust_balanced_accuracy == expected["robust"]
    assert [one.name for one in report.defences] == [None, "bandpass:1-20"]
    assert_holds_all_of(report.to_frame(comparisons=True), "runs.csv")
    assert_holds_all_of(report.to_frame(per_input=True), "inputs.csv")


def test_an_audit_is_reported_and_exported(expected, cli):
    assert cli("report", "audit", "--out", "audit")[0] == 0
    page = Path("audit/report.html").read_text()
    assert "bandpass:1-20" in page and "data:image/png;base64,iVBOR" in page
    assert cli("export", "audit", "--out", "new.csv")[0] == 0
    assert_holds_all_of(pd.read_csv("new.csv"), "runs.csv")
    assert cli("export", "audit", "--out", "new-epo.fif")[0] == 0
    new, old = (mne.read_epochs(f"{name}-epo.fif", verbose="error") for name in ("new", "fooled"))
    assert np.array_equal(new.get_data(), old.get_data()) and np.array_equal(new.events, old.events)


def test_a_reproduction_keeps_its_claims_and_is_reported(expected, cli):
    assert load_saved("reproduction").claims == expected["claims"]
    assert cli("report", "reproduction", "--out", "reproduction")[0] == 0
    assert len(list(Path("reproduction").glob("smoke-*/figure-*.png"))) == 3
