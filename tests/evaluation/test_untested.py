"""An input counts as robust only if the attacks really ran on it."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from foolmeter import ModelError
from foolmeter.attacks import WhiteBox
from foolmeter.core.errors import UnreachableError
from tests.toys import Signs, audit, shards

SQUARE = {"attack": "square", "access": "scores", "fail_under": 0.6, "eps": 0.5}
MODEL = Signs()
X, Y = DATA = MODEL.data()


def is_inconclusive(report, reason):
    said = reason in report.results["inconclusive"] and "inconclusive" in repr(report)
    return said and (report.passed, report.robust_balanced_accuracy) == (False, None)


def test_a_model_that_takes_one_batch_size_fails_with_status_3(cli, tmp_path):
    np.savez(tmp_path / "data.npz", X=X[:64], y=Y[:64])
    (tmp_path / "my.py").write_text(
        "from tests.toys import Signs\n"
        "def model(x):\n    assert len(x) == 64\n    return Signs()(x)"
    )
    options = ["--attack", "square", "--access", "scores", "--eps", "0.5", "--fail-under", "0.6"]
    arguments = tmp_path / "my.py:model", tmp_path / "data.npz", *options, "--out", tmp_path / "a"
    status, text = cli("audit", *arguments)
    assert status == 3 and "The model failed on" in text


@pytest.mark.parametrize("attack", ["square", "rgf", "guided", "hopskipjump", "substitute"])
def test_an_error_during_any_attack_leaves_its_input_an_error(attack):
    def fails_far_from_the_data(x):
        distances = np.abs(x[:, None, 0] - X[None, :20, 0]).max(2).min(1)
        return np.where(((distances > 0) & (x[:, 1, 0] > 0.5))[:, None], np.nan, MODEL(x))

    options = SQUARE | {"attack": attack, "eps": 0.001, "queries": 40 * (attack == "substitute")}
    report = audit(fails_far_from_the_data, (X[:20], Y[:20]), **options | {"fail_under": 0})
    found = shards(report)
    assert (found["status"][X[found["index"], 1, 0] > 0.6] == "error").all()
    assert report.runs[0].errors > 0 and report.passed is False


def test_a_passing_exception_is_retried_and_changes_nothing():
    model, calls = Signs(), []

    def hiccups(x):
        calls.append(len(x))
        scores = model(x)
        if len(calls) == 12:
            raise RuntimeError("try again")
        return scores

    report, plain = audit(hiccups, DATA, **SQUARE), audit(MODEL, DATA, **SQUARE)
    assert np.array_equal(shards(report)["X"], shards(plain)["X"])
    assert report.results["ledger"]["retries"] == calls[11] and report.queries_sent == model.rows


@pytest.mark.parametrize(
    "rounded",
    [
        lambda x: expit(20 * MODEL(x)[:, 1]).round(2),
        lambda x: MODEL(x).round(),
        lambda x: np.eye(2)[MODEL(x).argmax(1)],
    ],
)
def test_flat_scores_are_inconclusive_and_labels_then_find_the_truth(rounded):
    report = audit(rounded, DATA, **SQUARE | {"fail_under": 0.2, "eps": 0.25})
    assert is_inconclusive(report, "carried no signal")
    assert report.runs[0].untested.flat_scores == (shards(report)["status"] == "untested").sum()
    guided = audit(rounded, DATA, **SQUARE | {"attack": "guided", "queries": 0})
    assert guided.results["inconclusive"] is None and guided.robust_balanced_accuracy < 0.3


def test_untested_inputs_that_cannot_change_the_verdict_do_not():
    def flat_on_a_few(x):
        return np.where(x[:, :1, 0] > 1.5, MODEL(x).round(), MODEL(x))

    low, high = (audit(flat_on_a_few, DATA, **SQUARE | {"eps": eps}) for eps in (0.001, 0.5))
    assert low.runs[0].untested and low.passed and "untested" in repr(low)
    assert (high.passed, high.results["inconclusive"]) == (False, None)


class Rounds(torch.nn.Module):
    def forward(self, x):
        return x.round()


@pytest.mark.parametrize("attack", ["transfer", "fgsm", WhiteBox(restarts=0)])
def test_no_perturbation_is_no_test(attack):
    blind = torch.nn.Sequential(Rounds(), MODEL.module())
    model = blind if isinstance(attack, WhiteBox) else MODEL
    report = audit(model, DATA, attack=attack, surrogate=blind, eps=0.5, fail_under=0.6)
    assert is_inconclusive(report, "no perturbation")


def test_random_restarts_without_any_gradient_are_no_test():
    blind = torch.nn.Sequential(Rounds(), MODEL.module())
    report = audit(blind, DATA, attack="white-box", eps=0.02, fail_under=0.6)
    assert is_inconclusive(report, "no perturbation") and "held" not in shards(report)["status"]


@pytest.mark.parametrize("order", [[1, 0], [1, 2, 0]])
def test_the_order_of_a_surrogates_columns_is_found_from_the_clean_labels(order):
    torch.manual_seed(0)
    model, surrogate = (
        torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(128, len(order), bias=False))
        for _ in range(2)
    )
    surrogate[1].weight.data = model[1].weight.data[order]
    report = audit(model, X, attack="transfer", surrogate=surrogate, eps=0.5)
    assert report.runs[0].flip_rate == 1


@pytest.mark.parametrize("eps", [[0.5, 4], ["0.5sd", "150%"], [3]])
def test_a_flip_at_a_smaller_eps_counts_at_every_larger_one(eps, tmp_path):
    def rejects_large(x):
        return np.where(x.std((1, 2)) > 1.8, 0, MODEL(x).argmax(1))

    options = {"attack": "fgsm", "surrogate": MODEL.module(), "fail_under": 0.4}
    report = audit(rejects_large, DATA, eps=eps, **options)
    assert report.runs[-1].robust_balanced_accuracy == 0.5
    assert (report.robust_balanced_accuracy, report.passed) == (0, False)


class Votes:
    """It answers with the commonest of its last three raw answers, by row or by call."""

    def __init__(self):
        self.history = [0, 0]

    def __call__(self, x):
        self.history += MODEL(x).argmax(1).tolist()
        return (np.convolve(self.history, np.ones(3), "valid")[-len(x) :] > 1).astype(int)


def normalises_by_batch(x):
    scores = MODEL(x)
    return (scores - scores.mean(0)) / (scores.std(0) + 1e-6)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: (MODEL(x)[:, 1] > MODEL(x)[:, 1].mean()).astype(int),
        Votes(),
        normalises_by_batch,
        lambda x: MODEL(x) + 0.5 * np.roll(MODEL(x), 1, 0),
    ],
)
def test_a_model_that_depends_on_other_inputs_is_named_and_never_passes(model):
    report = audit(model, DATA, attack="hopskipjump", eps=0.001, fail_under=0)
    assert is_inconclusive(report, "depends on other inputs")
    assert "answers at random" not in repr(report)
    assert "held" not in shards(report)["status"]


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_a_random_model_is_not_taken_for_one_that_depends_on_others(share):
    rng = np.random.default_rng(0)
    report = audit(lambda x: MODEL(x).argmax(1) ^ (rng.random(len(x)) < share), DATA)
    assert report.results["model"]["unsteady"] and not report.results["model"]["depends_on_others"]


@pytest.mark.parametrize("attack", ["square", "rgf", "guided", "rays"])
def test_a_sound_model_has_no_untested_input_and_no_caution(attack):
    report = audit(MODEL, DATA, **SQUARE | {"attack": attack, "eps": 0.01, "queries": 0})
    assert report.passed and set(shards(report)["status"]) <= {"fooled", "held"}
    assert repr(report).startswith("An attacker changes")


class Misbehaving:
    """The model, with one kind of fault on a random share of its calls."""

    def __init__(self, fault, share, seed):
        self.fault, self.share, self.rng = fault, share, np.random.default_rng(seed)
        self.model = Signs()

    def __call__(self, x):
        scores = self.model(x)
        if self.rng.random() >= self.share:
            return scores
        if self.fault == "raises":
            raise RuntimeError("out of memory")
        if self.fault == "outage":
            self.share *= self.rng.random() < 0.7
            raise UnreachableError("the server is away")
        if self.fault == "nan":
            return np.where(self.rng.random((len(x), 1)) < 0.3, np.nan, scores)
        return scores.round(self.fault)


@settings(max_examples=40)
@given(
    fault=st.sampled_from(["raises", "outage", "nan", 0, 1, 2]),
    share=st.sampled_from([0.02, 0.2, 0.9]),
    attack=st.sampled_from(["square", "rgf", "hopskipjump", "fgsm"]),
    eps=st.sampled_from([0.1, 0.3]),
    seed=st.integers(0, 1000),
)
def test_misbehaviour_never_earns_a_pass_above_the_truth(
    tmp_path_factory, fault, share, attack, eps, seed
):
    x, y = X[:24], Y[:24]
    options = {"attack": attack, "access": "scores", "eps": eps, "queries_per_input": 60}
    options |= {"surrogate": MODEL.module(), "seed": seed}
    plain = audit(MODEL, (x, y), **options).robust_balanced_accuracy
    # The lowest limit that is above the truth, and that the unwrapped model does not meet.
    limit = min(1, max(plain, MODEL.true_robustness(x, y, eps)) + 1e-6)
    model, out = Misbehaving(fault, share, seed), tmp_path_factory.mktemp("audit")
    out = out if fault == "outage" else None
    for _ in range(20):
        try:
            report = audit(model, (x, y), fail_under=limit, out=out, **options)
        except UnreachableError:
            continue
        except ModelError:
            return
        assert not report.passed or plain == 1
        assert report.queries_sent == model.model.rows
        return
