"""Recognise scores that were rounded, from their log-probabilities."""

import math
import sys

import numpy as np
from torch import Tensor

LOG_OF_ZERO = math.log(sys.float_info.min)
# Log-probabilities are float32, whose own error hides a grid of hundredths beyond this margin.
LARGEST_MARGIN = 20


def two_best(scores: Tensor) -> np.ndarray:
    """The two largest values along the last axis, as ``(2, ...)``."""
    return np.moveaxis(scores.topk(2).values.cpu().numpy(), -1, 0)


def is_rounded(best: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether they came from logits, or from probabilities, with at most two decimals."""
    with np.errstate(invalid="ignore"):
        margin, runner_up = hundredths = 100 * np.array([best - second, np.exp(second)])
        on_grid = np.abs(hundredths - hundredths.round()) <= 4e-7 * hundredths + 1e-5
    return (on_grid[0] & (margin < 100 * LARGEST_MARGIN)) | (on_grid[1] & (runner_up > 0.5))


def is_coarse(best: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether they are rounded, or give one class all of the probability."""
    return is_rounded(best, second) | (np.abs(second - LOG_OF_ZERO) < 0.1)
