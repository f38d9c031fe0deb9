"""What attacks climb. Each gives one value an input, higher being closer to success."""

import torch
from torch import Tensor
from torch.nn import functional as F


def margin(scores: Tensor, labels: Tensor, target: int | None = None) -> Tensor:
    """The best other score minus the label's; or the target's minus the best other."""
    if target is not None:
        return -margin(scores, torch.full_like(labels, target))
    column = labels[:, None]
    return scores.scatter(1, column, -torch.inf).amax(1) - scores.gather(1, column)[:, 0]


def log_odds(scores: Tensor, labels: Tensor, target: int | None = None) -> Tensor:
    """The log-odds against the label, or for the target.

    Its gradient points where cross-entropy's does, but does not vanish on a confident model.
    """
    if target is not None:
        return -log_odds(scores, torch.full_like(labels, target))
    column = labels[:, None]
    return scores.scatter(1, column, -torch.inf).logsumexp(1) - scores.gather(1, column)[:, 0]


def soft_success(scores: Tensor, labels: Tensor, target: int | None = None) -> Tensor:
    """A concave stand-in for success: inputs that are already fooled count for less."""
    return F.logsigmoid(log_odds(scores, labels, target))
