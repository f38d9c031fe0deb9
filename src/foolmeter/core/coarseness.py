"""Recognise scores that were rounded, from their log-probabilities."""

import math
import sys
from typing import Any

import numpy as np
from torch import Tensor

LOG_OF_ZERO = math.log(sys.float_info.min)
# Log-probabilities are float32, whose own error hides a grid of hundredths beyond this margin.
LARGEST_MARGIN = 20


def two_best(scores: Tensor) -> np.ndarray:
    """The two largest values along the last axis, as ``(2, ...)``."""
    return scores.topk(2).values.movedim(-1, 0).cpu().numpy().astype(np.float64)


def is_rounded(best: Any, second: Any) -> Any:
    """Whether they came from logits, or from probabilities, with at most two decimals.

    It takes two numbers, or two arrays.
    """
    margin, runner_up = 100 * (best - second), 100 * math.e**second
    from_logits = _is_whole(margin) & (margin < 100 * LARGEST_MARGIN)
    return from_logits | (_is_whole(runner_up) & (runner_up > 0.5))


def _is_whole(value: Any) -> Any:
    return abs((value + 0.5) % 1 - 0.5) <= 4e-7 * value + 1e-5


def is_coarse(best: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether they are rounded, or give one class all of the probability."""
    with np.errstate(invalid="ignore"):
        return is_rounded(best, second) | (np.abs(second - LOG_OF_ZERO) < 0.1)
