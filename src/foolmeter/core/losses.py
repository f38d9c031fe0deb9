"""The losses that attacks maximise.

Each takes scores ``(n, classes)`` and class numbers ``(n,)``. It returns ``(n,)`` values, which are
higher for inputs that are closer to being fooled.
"""

import torch
from torch import Tensor
from torch.nn import functional as F


def margin(scores: Tensor, labels: Tensor, target: int | None = None) -> Tensor:
    """Return the lead of the best other class over the label, or of the target over all others."""
    if target is not None:
        return -margin(scores, torch.full_like(labels, target))
    column = labels[:, None]
    return scores.scatter(1, column, -torch.inf).amax(1) - scores.gather(1, column)[:, 0]


def log_odds(scores: Tensor, labels: Tensor, target: int | None = None) -> Tensor:
    """Return the log-odds against the label, or in favour of the target.

    Its gradient points where cross-entropy's does, but does not vanish on a confident model.
    """
    if target is not None:
        return -log_odds(scores, torch.full_like(labels, target))
    column = labels[:, None]
    return scores.scatter(1, column, -torch.inf).logsumexp(1) - scores.gather(1, column)[:, 0]


def soft_success(scores: Tensor, labels: Tensor, target: int | None = None) -> Tensor:
    """Return the log-probability of success, in which inputs that are already fooled count less."""
    return F.logsigmoid(log_odds(scores, labels, target))
