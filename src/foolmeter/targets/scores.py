"""Recognise what a model's columns of scores mean, and give them one column for each class."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from foolmeter.core.errors import InputError


def one_vs_rest(pairwise: Tensor) -> Tensor:
    """Convert one-vs-one decision values ``(n, k(k-1)/2)`` to class scores ``(n, k)``.

    The pairs are in libsvm's order, and a positive value is a vote for the first class of a pair.
    A class scores its worst margin against any other. That is positive only for a class that wins
    all of its pairs, and unlike a count of votes it changes smoothly, so it can guide a search.
    """
    count = (1 + math.isqrt(1 + 8 * pairwise.shape[1])) // 2
    first, second = torch.triu_indices(count, count, 1)
    if len(first) != pairwise.shape[1]:
        raise InputError(f"{pairwise.shape[1]} scores cannot be one for each pair of classes.")
    margins = pairwise.new_full((len(pairwise), count, count), torch.inf)
    margins[:, first, second], margins[:, second, first] = pairwise, -pairwise
    return margins.amin(2)


ARRANGEMENTS: dict[str, Callable[[Tensor], Tensor]] = {
    "as given": lambda scores: scores,
    "negated": torch.neg,  # distances, and skl2onnx's export of a binary SVC
    "one-vs-one": one_vs_rest,
}


def are_probabilities(scores: np.ndarray) -> bool:
    """Say whether scores ``(n, columns)`` are one sigmoid column, or rows that sum to 1."""
    columns = scores.shape[1]
    sum_to_one = columns == 1 or np.allclose(scores.sum(1), 1, atol=0.02 * columns)
    return bool(sum_to_one and scores.min() >= 0 and scores.max() <= 1)


def is_multi_label(scores: np.ndarray) -> bool:
    """Say whether scores ``(n, columns)`` are a separate yes or no for each class.

    Such scores lie on 0-1, can sum to more than 1, and often accept several classes or firmly
    reject all. Similarities on 0-1, such as the correlations of CCA, seldom do either.
    """
    if scores.min() < 0 or scores.max() > 1 or scores.sum(1).max() <= 1.1:
        return False
    if np.abs(scores - 0.5).max() < 0.1:  # These say neither yes nor no to any class.
        return False
    accepted = (scores > 0.5).sum(1)
    rejects_all = scores.min() < 0.02 and (accepted == 0).mean() >= 0.1
    return bool((accepted > 1).mean() >= 0.05 or rejects_all)


def multi_label_error(name: str, evidence: str) -> InputError:
    """Return the error that refuses a multi-label model. ``evidence`` says how it is known."""
    return InputError(
        f"{name} is a multi-label model: {evidence}. foolmeter audits models that choose one class "
        "for each input. Audit one label at a time, with a function that returns its column. If "
        "the largest score is the decision, return that label beside the scores."
    )
