"""Draw random search directions that need no model, such as patches of one wavelet level."""

import torch
from torch import Tensor
from torch.nn import functional as F

from foolmeter.core import spatial, wavelets
from foolmeter.core.streams import pick, signs, uniform

DEEPEST_LEVEL = 4
SMALLEST_PATCH = 0.15


def levels(x: Tensor) -> range:
    """Return the wavelet levels that fit inputs like ``x``, where level 1 is the finest."""
    return range(1, min(DEEPEST_LEVEL, wavelets.max_level(x.shape[2:])) + 1)


def texture(like: Tensor, level: int, regular: bool, rng: torch.Generator) -> Tensor:
    """Return a random patch ``(1, channels, *axes)`` of the details of one wavelet level.

    Its coefficients are drawn independently, or with ``regular`` are the same at every position.
    """
    channels, *sides = like.shape[1:]
    bands = channels * (2 ** len(sides) - 1)
    grid = [4 if regular else side >> level for side in sides]
    details = torch.randn(1, bands, *([1] * len(sides) if regular else grid), generator=rng)
    shape = (1, channels, *((4 << level,) * len(sides) if regular else sides))
    pattern = wavelets.from_details({level: details.expand(-1, -1, *grid).to(like)}, shape)
    return patch(spatial.repeat_to(pattern, sides), rng)


def patch(pattern: Tensor, rng: torch.Generator) -> Tensor:
    """Zero the pattern outside a random window, which is likelier to lie near the middle."""
    share, sides = SMALLEST_PATCH ** uniform(0, 1, rng), pattern.shape[2:]
    lengths = [max(1, round(share * side)) for side in sides]
    starts = [
        (pick(n - k + 1, rng) + pick(n - k + 1, rng)) // 2
        for n, k in zip(sides, lengths, strict=True)
    ]
    result = torch.zeros_like(pattern)
    spatial.window(result, starts, lengths).copy_(spatial.window(pattern, starts, lengths))
    return result


def reweighted(directions: Tensor, rng: torch.Generator) -> Tensor:
    """Multiply ``(n, channels, *axes)`` by random signs, on a grid of random fineness."""
    cells = [min(side, 2 << pick(4, rng)) for side in directions.shape[2:]]
    channels = directions.shape[1] if directions.ndim == 3 and pick(2, rng) else 1
    mask = signs([1, channels, *cells], rng).to(directions)
    return directions * F.interpolate(mask, directions.shape[2:])
