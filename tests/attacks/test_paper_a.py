"""The parts of the query-synthesis paper, against a linear model's known geometry."""

from collections import Counter

import pytest
import torch

from foolmeter.attacks.resources import AttackerResources
from foolmeter.attacks.substitute.jacobian import JacobianQueries
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.attacks.substitute.synthesis import (
    SynthesisQueries,
    binary_search,
    opposite_pairs,
    perpendicular,
)
from foolmeter.core.streams import stream
from foolmeter.data.load import load_data
from tests.toys import audit, problem


@pytest.fixture
def setting():
    model, x, y = problem()
    known = Labelled(torch.from_numpy(x), torch.from_numpy(y))
    return model, known, AttackerResources(load_data((x, y)), torch.device("cpu"))


def gap(model, x):
    return model(x).detach().diff()[:, 0]


def test_binary_search_halves_the_gap_and_keeps_the_boundary_inside(setting):
    model, known, _ = setting
    start = known.x[known.y == 1][:30], known.x[known.y == 0][:30]
    positive, negative = binary_search(model, *start, torch.ones(30), steps=10)
    assert model.rows == 10 * 30
    assert (gap(model, positive) > 0).all() and (gap(model, negative) <= 0).all()
    torch.testing.assert_close(positive - negative, (start[0] - start[1]) / 1024, atol=1e-6, rtol=0)


def test_the_side_step_is_perpendicular_and_skipped_for_equal_epochs():
    noise, direction = torch.randn(2, 4, 3, 16)
    direction[0] = 0
    step = perpendicular(noise, direction)
    assert (step * direction).sum((1, 2)).abs().max() < 1e-4
    assert torch.equal(step[0], noise[0])


def test_without_its_side_step_a_query_lies_on_the_substitutes_boundary(setting):
    model, known, resources = setting
    queries = SynthesisQueries(spread=0).queries(model, known, 40, resources, stream(0))
    assert gap(model, queries).abs().max() < 1e-3 * gap(model, known.x).abs().mean()


@pytest.mark.parametrize(
    ("noise", "rms"), [("white", 0.8), ("band", 0.8), ("literal", 0.8 / 192**0.5)]
)
def test_q_is_a_per_sample_spread_unless_read_literally(setting, noise, rms):
    model, known, resources = setting
    made = [
        SynthesisQueries(spread=q, noise=noise).queries(model, known, 40, resources, stream(0))
        for q in (0, 0.8)
    ]
    assert float((made[1] - made[0]).std()) == pytest.approx(rms, rel=0.05)


def test_one_vs_one_shares_a_round_among_the_classes_that_exist():
    y = torch.tensor([0, 1, 3, 4] * 5)
    agreed = torch.arange(20) < 7
    pairs = opposite_pairs(y, agreed, 200, stream(0))
    counts = Counter(map(tuple, y[pairs].tolist()))
    assert sorted(counts.values()) == [33, 33, 33, 33, 34, 34]
    assert all(first != second for first, second in counts)
    assert agreed[pairs].all()


def test_a_jacobian_query_is_half_a_deviation_towards_the_boundary(setting):
    model, known, resources = setting
    one = known.take(torch.tensor([0]))
    step = JacobianQueries().queries(model, one, 1, resources, stream(0)) - one.x
    other_side = (model.weight[1 - one.y] - model.weight[one.y]).sign().view_as(step)
    torch.testing.assert_close(step, 0.5 * resources.audited.std * other_side)


@pytest.mark.parametrize(("counts", "kept"), [((90, 30), [30, 30]), ((90, 2), [20, 2])])
def test_the_first_set_is_balanced_by_discarding(counts, kept):
    y = torch.arange(2).repeat_interleave(torch.tensor(counts))
    assert Labelled(torch.zeros(len(y), 1, 1), y).balanced().y.bincount().tolist() == kept


@pytest.mark.parametrize("classes", [2, 3])
def test_both_methods_spend_the_budget_exactly_and_beat_noise(classes):
    model, x, y = problem(count=500, classes=classes)
    attacks = ["synthesis", "jacobian", "noise"]
    report = audit(model.labels, (x[:100], y[:100]), pool=x[100:], attack=attacks, queries=301)
    *learnt, noise = report.runs
    for run in learnt:
        assert (run.queries.setup, run.queries.first_set) == (301, 150)
        assert run.flip_rate > noise.flip_rate + 0.1
    assert report.queries_sent == model.rows
