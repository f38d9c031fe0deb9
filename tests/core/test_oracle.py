import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from foolmeter import ModelError
from foolmeter.core.meter import Answers, Meter
from foolmeter.core.oracle import Oracle, OverBudgetError
from foolmeter.core.records import FAILED
from foolmeter.runtime.journal import Journal


class Counting:
    def __init__(self):
        self.calls = []

    def __call__(self, x):
        self.calls.append(len(x))
        if (x > 100).any():
            raise ModelError("too large")
        scores = torch.stack([x.sum((1, 2)), -x.sum((1, 2))], 1)
        return Answers(scores.argmax(1), scores)


def metered(journal=None, access="labels", **caps):
    model = Counting()
    meter = Meter(model, journal or Journal(), batch_size=64)
    return model, meter, Oracle(meter, access, **caps)


@given(st.sampled_from([1, 7, 1000]), st.lists(st.integers(0, 400), max_size=8))
def test_the_count_equals_the_rows_seen_and_never_passes_the_cap(cap, requests):
    model, meter, oracle = metered(queries=cap)
    for count in requests:
        if count > oracle.remaining:
            with pytest.raises(OverBudgetError):
                oracle.labels(torch.ones(count, 1, 4))
        else:
            assert len(oracle.labels(torch.ones(count, 1, 4))) == count
    assert sum(model.calls) == oracle.spent == meter.journal.rows["setup"] <= cap


def test_100_probes_take_2_calls():
    model, _, oracle = metered(queries=100)
    oracle.labels(torch.ones(100, 1, 4))
    assert model.calls == [64, 36]


def test_each_input_has_its_own_cap_which_is_checked_before_sending():
    model, _, oracle = metered(per_input=2, clean=torch.zeros(3).long())
    oracle.labels(torch.ones(3, 1, 4), torch.tensor([0, 0, 2]))
    with pytest.raises(OverBudgetError):
        oracle.labels(torch.ones(2, 1, 4), torch.tensor([1, 0]))
    assert (oracle.spent_by_input.tolist(), model.calls) == ([2, 0, 1], [3])


def test_scores_are_hidden_under_label_access():
    model, _, oracle = metered(queries=5)
    with pytest.raises(OverBudgetError, match="labels only"):
        oracle.scores(torch.ones(1, 1, 4), 2)
    assert model.calls == []
    _, _, allowed = metered(access="scores", queries=5)
    assert allowed.scores(torch.ones(1, 1, 4), 2).scores.tolist() == [[4, -4]]


def test_the_best_scores_and_the_one_in_focus_are_told_and_replayed(tmp_path):
    x, focus, rows = torch.randn(3, 1, 30), torch.tensor([0, 5, 29]), []

    def ask():
        def model(batch):
            rows.append(len(batch))
            return Answers(batch[:, 0].argmax(1), batch[:, 0])

        oracle = Oracle(Meter(model, Journal(tmp_path / "task.jsonl")), "scores", queries=3)
        return oracle.scores(x, 30, focus=focus).scores

    first, told = ask(), x[:, 0] >= x[:, 0].topk(8).values[:, -1:]
    told[range(3), focus] = True
    assert torch.equal(first, x[:, 0].where(told, -torch.inf))
    assert torch.equal(ask(), first) and rows == [3]


def test_one_bad_row_spoils_no_other_for_the_judge_and_retries_are_counted():
    model, meter, _ = metered()
    x = torch.tensor([1.0, 999, -1])[:, None, None]
    assert meter.decisions(x, "judging").labels.tolist() == [0, FAILED, 1]
    assert meter.journal.rows == {"judging": 3, "retries": 3} and sum(model.calls) == 6


def test_answers_in_the_journal_are_not_paid_for_again_even_after_a_torn_line(tmp_path):
    path, x = tmp_path / "task.jsonl", torch.randn(10, 1, 4)
    first = metered(Journal(path), queries=20)[2].labels(x)
    with path.open("a") as file:
        file.write('\n{"phase": "setup", "ro')
    model, _, oracle = metered(Journal(path), queries=20)
    assert torch.equal(oracle.labels(x), first)
    oracle.labels(x[:3] + 1)
    assert (model.calls, oracle.spent, Journal(path).rows["setup"]) == ([3], 13, 13)
