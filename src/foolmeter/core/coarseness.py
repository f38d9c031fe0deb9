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
    """Return the two largest values along the last axis, as float64 of shape ``(2, ...)``."""
    return scores.topk(2).values.movedim(-1, 0).cpu().numpy().astype(np.float64)


def is_rounded(best: Any, second: Any) -> Any:
    """Whether the two best log-probabilities came from scores with at most two decimals.

    It takes two numbers, or two arrays. A tie alone is no sign of rounding, since an exact model
    gives one too, for instance on a grey image.
    """
    margin, runner_up = 100 * (best - second), 100 * math.e**second
    from_logits = _is_whole(margin) & (margin > 0.5) & (margin < 100 * LARGEST_MARGIN)
    return from_logits | (_is_whole(runner_up) & (runner_up > 0.5))


def _is_whole(value: Any) -> Any:
    return abs((value + 0.5) % 1 - 0.5) <= 4e-7 * value + 1e-5


def is_coarse(best: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether the two best log-probabilities are rounded, are tied, or leave the second none."""
    with np.errstate(invalid="ignore"):
        is_tied = _is_whole(margin := 100 * (best - second)) & (margin < 0.5)
        return is_rounded(best, second) | is_tied | (np.abs(second - LOG_OF_ZERO) < 0.1)
