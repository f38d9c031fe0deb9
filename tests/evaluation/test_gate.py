"""The gate passes only what the audit has shown, on the model's own decisions."""

import json

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import SVC

import foolmeter
from tests.toys import Linear, Signs, audit, problem, shards

MODEL = Signs()
X, Y = DATA = MODEL.data()
GENTLE = {"attack": "square", "access": "scores", "eps": 0.001, "queries_per_input": 5}


def three_classes(x):
    return np.column_stack([MODEL(x), np.full(len(x), -99)])


def test_a_limit_keeps_a_rare_class():
    y = np.where(np.arange(100) < 3, 2, Y)
    report = audit(three_classes, (X, y), limit=15, fail_under=0.9, **GENTLE)
    assert set(shards(report)["y"]) == {0, 1, 2} and report.clean.n == 15
    assert report.clean.balanced_accuracy == pytest.approx(2 / 3) and not report.passed


def test_the_attackers_pool_takes_no_class_away():
    y = np.where(np.arange(100) == 99, 2, Y)
    for seed in range(4):
        report = audit(three_classes, (X, y), attack="jacobian", queries=16, seed=seed)
        assert set(shards(report)["y"]) == {0, 1, 2}


@pytest.mark.parametrize(
    ("model", "data", "limit", "reason"),
    [
        (three_classes, (X, np.where(np.arange(100) < 3, 2, Y)), 2, "of the class"),
        (MODEL, (X, np.arange(100) % 2), None, "chance"),
        (MODEL, (X[Y == 0], Y[Y == 0]), None, "only one class"),
    ],
)
def test_a_figure_that_means_nothing_does_not_pass(model, data, limit, reason):
    report = audit(model, data, limit=limit, fail_under=0.3, **GENTLE)
    assert report.passed is False and reason in report.results["inconclusive"]
    assert "inconclusive" in report.html()


@pytest.mark.parametrize("attacks", [["hopskipjump", "white-box"], ["white-box"]])
def test_a_white_box_that_is_named_counts_in_the_gate(attacks):
    report = audit(MODEL.module(), DATA, attack=attacks, eps=0.1, fail_under=0.6)
    assert report.robust_balanced_accuracy == pytest.approx(MODEL.true_robustness(X, Y, 0.1))
    assert report.passed is False and "model's gradients" in repr(report)


def test_an_unnamed_white_box_that_is_far_ahead_opens_the_page(cli, tmp_path):
    np.savez(tmp_path / "data.npz", X=X, y=Y)
    (tmp_path / "my.py").write_text("from tests.toys import Signs\nmodel = Signs().module()")
    options = "--eps", 0.1, "--queries", 0, "--queries-per-input", 2, "--fail-under", 0.6, "--out"
    status, text = cli("audit", tmp_path / "my.py:model", tmp_path / "data.npz", *options, tmp_path)
    opening = "With the model's own gradients"
    assert status == 0 and text.partition("Report: ")[2].split(" ", 1)[1].count(opening) == 1
    page = (tmp_path / "report.html").read_text().replace("&#39;", "'")
    assert f'<p class="lead">{opening}' in page


def test_with_a_target_the_headline_is_the_target_rate():
    report = audit(MODEL, DATA, attack="square", access="scores", eps=0.5, target=1)
    worst = report.results["worst_case"][0]
    assert worst["target_rate"] == report.runs[0].target_rate > 0.9 > worst["flip_rate"]
    assert f"answer 1 on {100 * worst['target_rate']:.1f}%" in repr(report).split(". ")[0]


def test_inputs_already_on_target_are_left_out_of_the_smallest_perturbations():
    model, x, _ = problem((2, 12), count=30)
    options = {"attack": "hopskipjump", "target": 1, "minimise": True, "queries_per_input": 200}
    report = audit(model, x, eps="0.2sd", **options)
    found = shards(report)
    on_target = found["before"] == 1
    assert np.isnan(found["smallest"][on_target]).all() and (found["status"] != "untested").all()
    assert report.runs[0].smallest.median == np.median(found["smallest"][~on_target]) > 0
    beyond = (found["smallest"] > found["radius"]).sum()
    assert beyond > 0 and report.results["ledger"]["judging"] == 30 + beyond


def test_a_success_that_the_judge_does_not_see_again_is_not_the_smallest():
    seen = set()

    def fooled_only_once(x):
        truth = MODEL(x).argmax(1)
        near = Y[np.abs(x[:, None, 0] - X[None, :, 0]).sum(2).argmin(1)]
        again = [row.tobytes() in seen for row in x]
        seen.update(row.tobytes() for row in x if np.abs(row - X).max((1, 2)).min() < 0.6)
        return np.where(again, near, truth)

    report = audit(fooled_only_once, DATA, attack="rays", eps=0.5, limit=20, fail_under=0.6)
    found = shards(report)
    unconfirmed = (found["fooled_at"] > 0) & (found["status"] != "fooled")
    assert unconfirmed.any() and np.isinf(found["smallest"][unconfirmed]).all()
    assert (found["status"][unconfirmed] == "untested").all()


class Counted(FixedThresholdClassifier):
    rows = 0

    def predict(self, x):
        Counted.rows += len(x)
        return super().predict(x)

    def decision_function(self, x):
        Counted.rows += len(x)
        return super().decision_function(x)


@pytest.mark.parametrize("attack", ["square", "guided"])
@pytest.mark.parametrize("kind", ["one-vs-one", 0.9, 0.52])
def test_the_models_own_decision_is_judged_under_score_access(kind, attack):
    _, x, y = problem((2, 16), count=160, classes=3 if kind == "one-vs-one" else 2)
    flat = x.reshape(len(x), -1).astype(float)
    model = SVC(decision_function_shape="ovo")
    if kind != "one-vs-one":
        model = Counted(LogisticRegression(C=0.1), threshold=kind, response_method="predict_proba")
    model.fit(flat[:120], y[:120])
    Counted.rows = 0
    report = audit(model, x[120:], attack=attack, access="scores", eps="1sd", queries=0)
    assert kind == "one-vs-one" or report.queries_sent == Counted.rows
    assert report.queries_sent <= report.results["most_queries"]
    found = shards(report)
    assert np.array_equal(found["before"], model.predict(flat[120:]))
    assert np.array_equal(found["after"], model.predict(found["X"].reshape(40, -1).astype(float)))
    assert report.runs[0].flip_rate > 0.9


def test_nothing_is_judged_in_reduced_precision():
    model, x, y = problem()
    dtypes = set()
    model.register_forward_hook(lambda _, __, output: dtypes.add(output.dtype))
    with torch.autocast("cpu", torch.bfloat16):
        audit(model, (x, y), surrogate=Linear((3, 64)))
    assert dtypes == {torch.float32}


@pytest.mark.parametrize("source", ["raise RuntimeError", "def model(x): raise RuntimeError"])
def test_a_rerun_that_fails_leaves_no_passing_results_current(cli, tmp_path, source):
    np.savez(tmp_path / "data.npz", X=X, y=Y)
    (tmp_path / "my.py").write_text("from tests.toys import Signs\nmodel = Signs()")
    arguments = ["audit", tmp_path / "my.py:model", tmp_path / "data.npz", "--attack", "rays"]
    arguments += ["--eps", 0.001, "--fail-under", 0.6, "--out", out := tmp_path / "audit"]
    assert cli(*arguments)[0] == 0
    assert cli(*arguments, "--target", "no such class")[0] == 2
    assert foolmeter.load_report(out).passed
    (tmp_path / "my.py").write_text(source)
    assert cli(*arguments)[0] == 3
    assert not (out / "results.json").exists() and not (out / "report.html").exists()
    (earlier,) = out.glob("results-*.json")
    assert json.loads(earlier.read_text())["passed"] is True


CSP = """
import glob, mne
from mne.decoding import CSP
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

mne.set_log_level("error")
raws = [mne.io.read_raw(path, preload=True).filter(8, 30) for path in glob.glob({runs!r})]
raw = mne.concatenate_raws(raws)
events, _ = mne.events_from_annotations(raw, dict(T1=0, T2=1))
epochs = mne.Epochs(raw, events, tmin=0.5, tmax=3.5 - 1 / 160, baseline=None, preload=True)
csp = make_pipeline(CSP(4), LinearDiscriminantAnalysis())
csp.fit(epochs.get_data(), [("left", "right")[code] for code in epochs.events[:, 2]])
"""


def test_a_csp_pipeline_on_real_recordings_fails_the_gate_that_it_should(cli, real_data, tmp_path):
    folder = real_data / "eeg/raw64"
    (tmp_path / "my.py").write_text(CSP.format(runs=str(folder / "S007R0*.edf")))
    options = "--events T1=left,T2=right --window 0.5..3.5 --filter 8-30 --eps 5uV --fail-under 0.6"
    options += " --attack square --access scores --queries-per-input 20"
    data = sorted(folder.glob("S007R1*.edf"))
    status, _ = cli("audit", tmp_path / "my.py:csp", *data, *options.split(), "--out", tmp_path)
    report = foolmeter.load_report(tmp_path)
    assert status == 1 and report.results["inconclusive"] is None
    assert report.clean.balanced_accuracy > 0.85 and report.runs[0].eps == pytest.approx(5e-6)
