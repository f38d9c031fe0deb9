import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foolmeter.evaluation.figures import CurvePoint
from foolmeter.evaluation.metrics import Metrics, mean_rate, queries_to_halve, wilson

a = np.array


def test_the_worst_case_joins_the_attacks_input_by_input():
    worst = Metrics(a([0, 0, 0, 0]), a([0, 0, 0, 0])).worst_case([a([1, 1, 0, 0]), a([0, 1, 1, 0])])
    assert (worst["robust_accuracy"], worst["flip_rate"]) == (0.25, 0.75)


def test_an_input_that_was_wrong_is_never_robust_even_if_an_attack_repairs_it():
    figures = Metrics(a([1, 0]), a([0, 0])).run(a([0, 0]))
    assert (figures["accuracy"], figures["robust_accuracy"], figures["flip_rate"]) == (1, 0.5, 0.5)


def test_a_model_error_is_neither_fooled_nor_held_nor_robust():
    figures = Metrics(a([0, 0, 0]), a([0, 0, 0])).run(a([-1, 1, 0]))
    assert (figures["errors"], figures["flip_rate"], figures["robust_accuracy"]) == (1, 0.5, 1 / 3)


def test_balanced_accuracy_is_the_mean_recall():
    clean = Metrics(a([0, 0, 0, 0, 0, 2]), a([0, 0, 0, 0, 2, 2])).clean()
    assert (clean["accuracy"], clean["balanced_accuracy"]) == (5 / 6, 0.75)


def test_wilsons_interval_has_its_textbook_value():
    assert wilson(0.5, 100) == pytest.approx([0.4038, 0.5962], abs=1e-4)


def test_subjects_that_differ_widen_the_interval():
    subjects = np.repeat(np.arange(8), 50)
    hits, strata = subjects % 2 == 0, np.zeros(400, int)
    assert np.ptp(mean_rate(hits, strata, subjects)[1]) > 4 * np.ptp(
        mean_rate(hits, strata, None)[1]
    )


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 2), st.integers(0, 3)), min_size=1))
def test_an_interval_holds_its_rate_and_is_never_empty(rows):
    rate, (low, high) = mean_rate(*map(a, zip(*rows, strict=True)))
    assert 0 <= low <= rate <= high <= 1
    assert low < high


def test_queries_to_halve_is_the_first_budget_that_does():
    curve = [
        CurvePoint(queries=n, robust_balanced_accuracy=r, flip_rate=1 - r, flip_rate_interval=None)
        for n, r in [(100, 0.8), (200, 0.69)]
    ]
    assert queries_to_halve(curve, clean=0.9, chance=0.5) == 200
    assert queries_to_halve(curve, clean=0.8, chance=0.5) is None
