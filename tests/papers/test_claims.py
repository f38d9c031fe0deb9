"""How a claim is judged, and when a training counts as finished."""

import numpy as np
import pytest
import torch
from scipy import stats

from foolmeter.core.training import has_levelled
from foolmeter.papers.claims import Hypothesis, mean_interval, stratified_interval
from foolmeter.papers.wgap.levelling import is_level


@pytest.mark.parametrize(
    ("values", "options", "verdict"),
    [
        ([0.1, 0.12, 0.11], {}, "holds"),
        ([-0.1, -0.12, -0.11], {}, "does not hold"),
        ([0.1, 0.12, 0.11], {"bound": 0.05, "below": True}, "does not hold"),
        ([0.1, -0.1, 0.05], {}, "inconclusive"),
        ([0.1], {}, "inconclusive"),
    ],
)
def test_a_verdict_follows_the_interval(values, options, verdict):
    assert Hypothesis("", "", **options).judged(values)["verdict"] == verdict


def test_the_interval_of_two_strata_is_half_of_welchs_for_their_sum():
    first, second = np.array([0.1, 0.3, 0.2, 0.15]), np.array([1.0, 1.8, 1.1, 1.3])
    welch = stats.ttest_ind(first, -second, equal_var=False).confidence_interval()
    found = stratified_interval([*first, *second], "aaaabbbb")
    assert found == pytest.approx([welch.low / 2, welch.high / 2])


def test_without_repeats_in_a_stratum_all_of_the_spread_counts_as_chance():
    values = [0.1, 0.3, 0.2]
    assert stratified_interval(values, "aab") == mean_interval(values)


def test_training_has_levelled_off_only_once_a_falling_loss_has_stopped():
    steps, noise = (
        torch.arange(2000.0),
        0.05 * torch.randn(2000, generator=torch.Generator().manual_seed(0)),
    )
    assert has_levelled((-steps / 200).exp() + noise)
    assert not any(map(has_levelled, [noise - steps / 2000, noise, (-steps[:500] / 20).exp()]))


@pytest.mark.parametrize(
    ("losses", "level"),
    [
        ({50: 3.0, 750: 2.05, 1000: 2.0}, True),
        ({50: 3.0, 750: 2.2, 1000: 2.0}, False),
        ({50: 3.0, 750: 2.2, 1000: 2.02, 1250: 2.0}, False),
        ({50: 3.0, 750: 3.0, 1000: 3.1}, False),
    ],
)
def test_a_generator_is_level_once_its_last_quarter_gains_little(losses, level):
    assert is_level(losses) == level
