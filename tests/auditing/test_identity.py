"""Stored work is reused only for the same model, and errors are never kept as results."""

import os

import numpy as np
import pytest

from tests.toys import Signs, audit, shards

X, Y = DATA = Signs().data(idle=True)
SQUARE = {"attack": "square", "access": "scores", "eps": 0.02, "queries_per_input": 20}


def behind_a_server(x):
    """Nothing that can be hashed says which twin this is."""
    return Signs(int(os.environ["TWIN_GAIN"]))(x)


@pytest.mark.parametrize("access", ["labels", "scores"])
def test_twins_that_only_their_answers_tell_apart_are_kept_apart(tmp_path, monkeypatch, access):
    options = SQUARE | {"access": access, "out": tmp_path}
    options |= {"attack": "fgsm", "surrogate": Signs().module()} if access == "labels" else {}
    reports = []
    for gain in (1, 300, 1):
        monkeypatch.setenv("TWIN_GAIN", str(gain))
        reports.append(audit(behind_a_server, DATA, **options))
    sturdy, fragile, again = (report.runs[0] for report in reports)
    monkeypatch.setenv("TWIN_GAIN", "300")
    afresh = audit(behind_a_server, DATA, **options | {"out": None}).runs[0]
    assert fragile.flip_rate == afresh.flip_rate > sturdy.flip_rate + 0.3 and again == sturdy


def test_a_change_that_only_adversarial_inputs_show_is_caught(tmp_path, monkeypatch):
    def model(x):
        tiny = np.abs(np.abs(x[:, 3]).max(1) - 0.02) < 1e-4
        return Signs()(x) * np.where(tiny, int(os.environ["SIGN"]), 1)[:, None]

    rates = []
    for sign in (1, -1):
        monkeypatch.setenv("SIGN", str(sign))
        rates.append(audit(model, DATA, out=tmp_path, **SQUARE).runs[0].flip_rate)
    assert rates[0] < 0.3 and rates[1] > 0.9


def test_twins_in_a_file_beside_the_model_are_kept_apart(tmp_path):
    (tmp_path / "my.py").write_text(
        "import numpy as np, pathlib\nw = np.load(pathlib.Path(__file__).with_name('w.npy'))\n"
        "def model(x): return np.einsum('nct,ct->n', x, w)"
    )
    rates = []
    for gain in (1, 300):
        np.save(tmp_path / "w.npy", Signs(gain).weight)
        report = audit(f"{tmp_path}/my.py:model", DATA, out=tmp_path / "audit", **SQUARE)
        rates.append(report.runs[0].flip_rate)
    assert rates[0] < 0.3 and rates[1] > 0.9


def test_a_twin_that_is_given_as_a_defence_has_its_own_results():
    sturdy, fragile = (lambda x, gain=gain: Signs(gain)(x) for gain in (1, 300))
    plain, defended = audit(fragile, DATA, defence=sturdy, **SQUARE).results["defences"]
    assert plain["verdicts"][0]["aware"]["flip_rate"] > 0.9
    assert defended["verdicts"][0]["aware"]["flip_rate"] < 0.3


@pytest.mark.parametrize("where", ["clean", "attack"])
def test_errors_are_redone_once_the_model_recovers(tmp_path, where):
    model, broken = Signs(), [True]

    def flaky(x):
        bad = (x[:, 0, 0] > 1) & (broken[0] and (where == "clean" or x[:, 3].any(1)))
        return np.where(bad[:, None], np.nan, model(x))

    assert audit(flaky, DATA, out=tmp_path, **SQUARE).runs[0].errors > 5
    broken[0] = False
    again = audit(flaky, DATA, out=tmp_path, **SQUARE)
    assert again.runs[0].errors == again.clean.errors == 0 and again.queries_sent == model.rows
    assert np.array_equal(shards(again)["X"], shards(audit(Signs(), DATA, **SQUARE))["X"])


def test_slightly_noisy_scores_resume_and_the_ledger_is_whole(tmp_path):
    model, rng = Signs(), np.random.default_rng(0)

    def noisy(x):
        return model(x) + 1e-4 * rng.standard_normal((len(x), 2))

    first, again = (audit(noisy, DATA, out=tmp_path, **SQUARE) for _ in range(2))
    assert again.runs == first.runs and again.queries_sent == model.rows


def test_the_ledger_covers_every_audit_of_the_model_in_the_folder(tmp_path):
    model = Signs()
    for eps in (0.02, 0.04):
        report = audit(model, DATA, out=tmp_path, **SQUARE | {"eps": eps})
        assert report.queries_sent == model.rows <= report.results["most_queries"]
