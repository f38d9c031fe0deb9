"""Add a perturbation so that the sum can be stored exactly and is no further from the input."""

import torch
from torch import Tensor

from foolmeter.core.domain import GREY_LEVELS

SLACK = 1e-6
BUCKETS = 1024


def to_float32_grid(x: Tensor, change: Tensor) -> Tensor:
    """``x + change``, stepped back wherever float32 rounding carried it further."""
    total = x + change
    overshot = (total - x).abs() > change.abs() * (1 + SLACK)
    return torch.where(overshot, torch.nextafter(total, x), total)


def to_pixel_grid(x: Tensor, change: Tensor, radius: Tensor, norm: str) -> Tensor:
    """``x + change`` in whole grey levels, within ``radius``."""
    levels, bound = change * GREY_LEVELS, radius * GREY_LEVELS
    if norm == "linf":
        most = (bound * (1 + SLACK)).floor()
        whole = levels.round().clamp(-most, most)
    else:
        whole = _round_within_length(levels.flatten(1), bound.flatten(1)).view_as(x)
    return ((x * GREY_LEVELS).round() + whole).clamp(0, GREY_LEVELS) / GREY_LEVELS


def _round_within_length(levels: Tensor, bound: Tensor) -> Tensor:
    """Round down, then round up the largest remainders for as long as the L2 norm allows.

    Plain rounding would either pass the bound or, where values tie, fall well short of it.
    """
    size = levels.abs()
    whole = (size + 1e-4).floor()
    wanted = torch.minimum(size.double().square().sum(1, keepdim=True), bound.double().square())
    spare = wanted - whole.double().square().sum(1, keepdim=True)
    # The golden-ratio sequence breaks ties evenly across the image.
    tie_break = (torch.arange(size.shape[1], device=size.device).double() * 0.6180339887) % 1
    remainder = size - whole
    rank = ((1 - remainder) * (BUCKETS - 66) + 64 * tie_break.float()).long().clamp(0, BUCKETS - 2)
    rank = rank.masked_fill(remainder < 1e-3, BUCKETS - 1)
    costs = spare.new_zeros(len(size), BUCKETS).scatter_add_(1, rank, 2 * whole.double() + 1)
    affordable = (costs[:, :-1].cumsum(1) <= spare).sum(1, keepdim=True)
    return levels.sign() * (whole + (rank < affordable))
