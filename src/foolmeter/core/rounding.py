"""Add a perturbation to an input so that the sum can be stored exactly and keeps its bound."""

from functools import lru_cache

import torch
from torch import Tensor

from foolmeter.core.domain import GREY_LEVELS

SLACK = 1e-6
BUCKETS, TIE_BUCKETS = 1024, 64


def to_float32_grid(x: Tensor, change: Tensor) -> Tensor:
    """Return ``x + change``, one float32 step closer to ``x`` wherever the sum overshot."""
    total = x + change
    overshot = (total - x).abs_() > change.abs().mul_(1 + SLACK)
    return torch.where(overshot, torch.nextafter(total, x), total)


def to_pixel_grid(x: Tensor, change: Tensor, radius: Tensor, norm: str) -> Tensor:
    """Return ``x + change`` rounded to whole grey levels, within ``radius`` of ``x``.

    ``x`` and ``change`` are ``(n, channels, height, width)`` on a scale of 0 to 1. ``radius`` is
    ``(n, 1, 1, 1)`` on the same scale, and ``norm`` is ``linf`` or ``l2``.
    """
    levels, bound = change * GREY_LEVELS, radius * GREY_LEVELS
    if norm == "linf":
        most = (bound * (1 + SLACK)).floor()
        levels.round_().clamp_(-most, most)
    else:
        levels = levels.contiguous()
        _round_within_length(levels.flatten(1), bound.flatten(1))
    return levels.add_(x, alpha=GREY_LEVELS).round_().clamp_(0, GREY_LEVELS).div_(GREY_LEVELS)


@lru_cache(maxsize=4)
def _tie_breaks(count: int, device: torch.device) -> Tensor:
    """Return tie-breaking ranks for ``count`` pixels, spread evenly by the golden ratio."""
    spread = (torch.arange(count, dtype=torch.float64) * 0.6180339887) % 1
    return (BUCKETS - 2 - TIE_BUCKETS * spread).float().to(device)


def _round_within_length(levels: Tensor, bound: Tensor) -> None:
    """Round ``levels`` ``(n, values)`` in place, keeping each row's L2 norm within ``bound``.

    Every value is first rounded towards zero. Those with the largest remainders are then rounded
    away from zero for as long as the norm allows. Plain rounding would either pass the bound or,
    where values tie, fall well short of it.
    """
    size = levels.abs()
    whole = (size + 1e-4).floor_()
    spare = torch.minimum(_squares(size), bound.square()) - _squares(whole)
    remainder, breaks = size.sub_(whole), _tie_breaks(size.shape[1], size.device)
    rank = torch.add(breaks, remainder, alpha=TIE_BUCKETS + 2 - BUCKETS)
    rank = rank.clamp_(min=0).masked_fill_(remainder < 1e-3, BUCKETS - 1).long()
    costs = size.new_zeros(len(size), BUCKETS).scatter_add_(1, rank, whole.mul(2).add_(1))
    # The costs are whole numbers, so int64 sums them exactly on a device that has no float64.
    affordable = (costs[:, :-1].long().cumsum(1) <= spare.floor().long()).sum(1, keepdim=True)
    torch.copysign(whole.add_(rank < affordable), levels, out=levels)


def _squares(rows: Tensor) -> Tensor:
    return rows.square().sum(1, keepdim=True)
