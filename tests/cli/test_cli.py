import inspect
import json
import subprocess
import sys

import numpy as np
import pytest

import foolmeter
from foolmeter.attacks.registry import ATTACKS
from foolmeter.cli import audit as audit_command
from foolmeter.options.audit import ATTACK_NAMES
from tests.toys import audit, problem


@pytest.fixture
def toy(tmp_path):
    """A data file, and a Python file with models for it."""
    _, x, _ = problem()
    np.savez(tmp_path / "data.npz", X=x, y=(x[:, 0].mean(1) > 0).astype(int))
    np.savez(tmp_path / "unlabelled.npz", X=x)
    (tmp_path / "neighbour_of_toy.py").write_text("ROW = 0\n")
    (tmp_path / "toy.py").write_text(
        "import numpy as np\nfrom neighbour_of_toy import ROW\n"
        "def good(x): return x[:, ROW].mean(1) * 50\n"
        f"BAD = np.float32({x[3, 1, 0]})\n"
        "def fragile(x): return np.where(x[:, 1, 0] == BAD, np.nan, good(x))\n"
        "def broken(x): raise RuntimeError('no licence')\n"
    )
    return tmp_path


def test_help_imports_nothing_heavy():
    code = (
        "import sys, foolmeter.cli.main; print({'torch', 'numpy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_command_and_python_have_the_same_options_defaults_and_attacks():
    parameters = inspect.signature(audit_command.audit).parameters
    keywords = inspect.signature(foolmeter.audit).parameters
    assert parameters.keys() == keywords.keys() and len(keywords) > 40
    for name in keywords.keys() - {"out"}:
        assert parameters[name].default in (keywords[name].default, None), name
        assert f"{name}: " in foolmeter.audit.__doc__
    assert ATTACK_NAMES.split(", ") == list(ATTACKS)


@pytest.mark.parametrize(
    ("model", "data", "extra", "status", "message"),
    [
        ("toy.py:good", "absent.npz", [], 2, "absent.npz does not exist"),
        ("absent.safetensors", "data.npz", [], 2, "absent.safetensors, which does not exist"),
        ("model.pkl", "data.npz", [], 2, "file.py:object"),
        ("toy.py:god", "data.npz", [], 2, "It has: good, fragile, broken"),
        (
            "toy.py:good",
            "data.npz",
            ["--attack", "synthesys"],
            2,
            "Choose from: guided, substitute",
        ),
        ("toy.py:good", "data.npz", ["--queries", "3", "--attack", "substitute"], 2, "too small"),
        ("toy.py:good", "data.npz", ["--norm", "l1"], 2, "linf, l2"),
        ("toy.py:good", "data.npz", ["--band", "8-30"], 2, "no sfreq"),
        ("toy.py:good", "data.npz", ["--level", "9"], 2, "largest valid level is 4"),
        ("toy.py:good", "data.npz", ["--channels", "Cz"], 2, "It has: 0, 1, 2"),
        ("toy.py:good", "data.npz", ["--target", "up"], 2, "The classes are: 0, 1"),
        ("toy.py:good", "data.npz", ["--device", "tpu"], 2, "--device cpu"),
        ("toy.py:good", "data.npz", ["--fail-under", "60"], 2, "from 0 to 1"),
        ("toy.py:good", "unlabelled.npz", ["--fail-under", "0.1"], 2, "needs true labels"),
        ("toy.py:broken", "data.npz", [], 3, "no licence"),
    ],
)
def test_bad_input_gives_one_message_and_its_status(cli, toy, model, data, extra, status, message):
    code, text = cli("audit", toy / model, toy / data, *extra, "--out", toy / "out")
    assert (code, text.count("Error: "), "Traceback" in text) == (status, 1, False)
    assert message in text
    assert not (toy / "out/results.json").exists()


@pytest.mark.parametrize(
    ("model", "least", "status"), [("good", 0.5, 0), ("good", 1, 1), ("fragile", 0, 3)]
)
def test_fail_under_is_a_gate(cli, toy, model, least, status):
    options = "--attack", "jacobian", "--queries", 60, "--eps", "0.05sd", "--eps", "0.001sd"
    arguments = toy / f"toy.py:{model}", toy / "data.npz", *options, "--fail-under", least
    assert cli("audit", *arguments, "--out", toy / "out")[0] == status
    assert [w["eps_text"] for w in foolmeter.load_report(toy / "out").results["worst_case"]] == [
        "0.001sd",
        "0.05sd",
    ]


def test_a_report_is_rebuilt_and_compared_without_the_model(cli, tmp_path):
    model, x, y = problem()
    for name in ("0.5sd", "1sd"):
        audit(model, (x, y), eps=name).save(tmp_path / name)
    assert cli("report", tmp_path / "1sd", "--out", tmp_path / "again")[0] == 0
    assert (tmp_path / "again/report.html").read_bytes() == (
        tmp_path / "1sd/report.html"
    ).read_bytes()
    assert cli("report", tmp_path / "1sd", tmp_path / "0.5sd", "--out", tmp_path / "both")[0] == 0
    assert all(
        f"L∞ {eps}" in (tmp_path / "both/report.html").read_text() for eps in ("0.5sd", "1sd")
    )
    assert cli("report", tmp_path / "both", "--out", tmp_path / "none")[0] == 2


@pytest.mark.parametrize("kind", ["eeg", "images"])
def test_the_demo_fools_its_model_and_says_that_the_data_is_simulated(cli, tmp_path, kind):
    status, text = cli("demo", kind, "--out", tmp_path)
    assert status == 0 and "simulated" in text and str(tmp_path / "report.html") in text
    report = foolmeter.load_report(tmp_path)
    assert report.clean.balanced_accuracy > 0.7
    assert report.runs[0].flip_rate > report.runs[-1].flip_rate + 0.2


@pytest.mark.parametrize("name", ["motor2", "motor4"])
def test_train_and_audit_on_real_eeg(cli, real_data, tmp_path, name):
    data, model = real_data / f"eeg/{name}.npz", tmp_path / "model.safetensors"
    assert cli("train", "eegnet", data, "--epochs", 25, "--out", model)[0] == 0
    options = "--attack", "synthesis", "--attack", "noise", "--queries", 400, "--eps", "0.05sd"
    assert cli("audit", model, data, *options, "--out", tmp_path)[0] == 0
    results = json.loads((tmp_path / "results.json").read_text())
    synthesis, noise = results["runs"]
    assert results["clean"]["balanced_accuracy"] > results["clean"]["chance"] + 0.08
    assert synthesis["flip_rate"] > noise["flip_rate"] + 0.4
    assert synthesis["queries"]["setup"] == 400
    assert synthesis["eps"] == pytest.approx(0.05 * np.load(data)["X"].std(), rel=1e-4)
