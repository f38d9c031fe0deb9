"""Verdicts on models that are awkward on purpose."""

import numpy as np
import pytest
import torch

from foolmeter import ModelError
from foolmeter.core.constraints import Constraint
from foolmeter.core.domain import Domain
from foolmeter.core.meter import Answers, Meter
from foolmeter.core.streams import stream
from foolmeter.evaluation.judge import Judge
from foolmeter.runtime.journal import Journal
from tests.toys import audit, problem, shards


@pytest.mark.parametrize(("needed", "status"), [(1.0, "fooled"), (1.01, "held")])
def test_a_step_of_exactly_eps_counts_and_a_larger_one_does_not(needed, status):
    x, step = torch.zeros(1, 1, 8), torch.full((1, 1, 8), 0.1 * needed)
    meter = Meter(lambda batch: Answers((batch >= step).all(2)[:, 0].long()), Journal())
    constraint = Constraint(Domain(1, 1), "linf", 0.1)
    rows = Judge(meter).decide(x, step, constraint, torch.zeros(1).long(), stream(0))
    assert rows["status"].tolist() == [status]


def test_random_answers_are_flagged_and_not_credited_to_an_attack():
    model, x, y = problem(count=200)
    rng = np.random.default_rng(0)
    report = audit(lambda b: model.labels(b) ^ (rng.random(len(b)) < 0.1), (x, y), eps="0.0001sd")
    assert report.runs[0].flip_rate <= 0.01
    assert "answers at random" in repr(report)
    assert report.queries_sent == model.rows


def test_a_model_with_one_answer_is_never_called_robust():
    _, x, y = problem()
    report = audit(
        lambda b: np.zeros(len(b), int), (x, y), attack=["synthesis", "noise"], fail_under=0
    )
    assert "gave one class to all" in report.runs[0].failure
    assert "inconclusive" in report.html()
    assert (report.robust_balanced_accuracy, report.passed) == (None, False)


def test_a_pool_of_one_class_is_made_up_for_with_other_real_inputs():
    model, x, y = problem(count=300)
    run = audit(
        model.labels,
        (x[:100], y[:100]),
        pool=x[100:][y[100:] == 0],
        attack="synthesis",
        queries=200,
    ).runs[0]
    assert (run.failure, run.queries.setup) == (None, 200)
    assert run.flip_rate > 0.1


def test_a_model_at_chance_is_the_first_thing_that_the_report_says():
    model, x, _ = problem()
    text = repr(audit(model, (x, np.arange(len(x)) % 2)))
    assert text.startswith("Robustness means nothing here")
    assert all(cause in text for cause in ("units", "channel order", "labels"))


@pytest.mark.parametrize("fault", ["raises", "nan", "unknown label"])
def test_a_probe_that_the_model_fails_on_is_neither_fooled_nor_held(fault):
    model, x, y = problem()
    x[5, 0, :] = 5

    def fragile(batch):
        logits, bad = model.logits(batch), batch[:, 0].max(1) > 5.01
        if fault == "raises" and bad.any():
            raise ValueError("out of range")
        if fault == "nan":
            return np.where(bad[:, None], np.nan, logits)
        return np.where(bad, 7, logits.argmax(1))

    report = audit(fragile, (x, y))
    assert np.flatnonzero(shards(report)["status"] == "error").tolist() == [5]
    assert report.queries_sent == model.rows
    assert "failed on 1 of 120" in repr(report)


def test_a_model_that_always_raises_is_a_model_error_with_its_own_message():
    _, x, y = problem()
    with pytest.raises(ModelError, match="ZeroDivisionError on a batch of shape 64×3×64"):
        audit(lambda batch: 1 / 0, (x, y))


def test_inputs_that_were_wrong_already_are_attacked_and_never_robust():
    model, x, y = problem()
    y[:30] = 1 - y[:30]
    report = audit(model, (x, y), attack="white-box", eps="1sd")
    found, run = shards(report), report.runs[0]
    assert np.isfinite(found["X"]).all() and found["wrong_already"].sum() == 30
    assert (run.flip_rate, run.accuracy, run.robust_accuracy) == (1, 0.25, 0)
    assert report.results["worst_case"][0]["robust_accuracy"] == 0
