"""Square Attack (Andriushchenko et al. 2020), which redraws one random window at a time."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import torch
from torch import Tensor

from foolmeter.attacks.search.attack import BallSearch
from foolmeter.attacks.search.state import SearchState
from foolmeter.core import spatial
from foolmeter.core.distortion import TINY, l2, unit
from foolmeter.core.streams import pick, signs
from foolmeter.options import parsers
from foolmeter.options.base import check_settings

FIRST_SHARE = {"linf": 0.05, "l2": 0.1}
HALVED_AFTER = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)
PUBLISHED_BUDGET = 10_000
Window = tuple[list[int], list[int]]


@dataclass(kw_only=True)
class Square(BallSearch):
    """Redraw one random window of the perturbation at a time, and keep it if the scores improve.

    In an epoch, a window is a stretch of time in which each electrode gets its own sign. Windows
    shrink on the published schedule for 10,000 queries, which a larger budget stretches. The method
    is that of Andriushchenko et al. (2020), "Square Attack: a query-efficient black-box adversarial
    attack via random search".

    Attributes:
        window: The share of the input that the first windows cover, which is the paper's p. By
            default it is 0.05 under L∞ and 0.1 under L2.
    """

    window: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self, window=parsers.number(lambda p: 0 < p <= 1, "above 0 and at most 1"))

    def climb(self, state: SearchState, change: Tensor) -> None:
        norm, rng, rows = state.constraint.norm, state.rng, state.active()
        first, redraw = (_stripes, _redraw_signs) if norm == "linf" else (bumps, _move_mass)
        start = change[rows] if change.any() else first(change[rows], rng)
        change[rows] = state.constraint.unit(start) * state.radius(rows)
        margins = torch.full_like(state.bound, -torch.inf)
        margins[rows] = state.attempt(rows, change[rows]).margin.nan_to_num(-torch.inf)
        for number in count():
            if not len(rows := state.active()):
                return
            place = number * min(1, PUBLISHED_BUDGET / state.budget)
            share = (self.window or FIRST_SHARE[norm]) / 2 ** bisect_left(HALVED_AFTER, place)
            tried = change[rows]
            redraw(tried, state.radius(rows), share, rng)
            margin = state.attempt(rows, tried).margin
            better = margin > margins[rows]
            change[rows[better]], margins[rows[better]] = tried[better], margin[better]


def _window(like: Tensor, share: float, least: int, rng: torch.Generator) -> Window:
    """Return the starts and the sides of a random window that covers ``share`` of the input."""
    sides = like.shape[2:]
    side = max(least, round((share * sides.numel()) ** (1 / len(sides))))
    fitted = [min(side, have) for have in sides]
    return [pick(have - want + 1, rng) for have, want in zip(sides, fitted, strict=True)], fitted


def _channel_signs(like: Tensor, rng: torch.Generator) -> Tensor:
    return signs([*like.shape[:2], *[1] * (like.ndim - 2)], rng).to(like)


def _stripes(like: Tensor, rng: torch.Generator) -> Tensor:
    """Return the paper's first perturbation under L∞, which is stripes of random signs."""
    shape = [*like.shape[:2], *[1] * (like.ndim - 3), like.shape[-1]]
    return signs(shape, rng).to(like).expand_as(like)


def _redraw_signs(change: Tensor, radius: Tensor, share: float, rng: torch.Generator) -> None:
    """Give one random window of ``change`` a new sign for each channel, in place."""
    part = spatial.window(change, *_window(change, share, 1, rng))
    new = radius * _channel_signs(change, rng)
    repeated = spatial.per_input((part == new).flatten(1).all(1), change)
    part.copy_(new.where(~repeated, -new))


@lru_cache(maxsize=64)
def _two_peaks(sides: tuple[int, ...], axis: int) -> Tensor:
    """Return a window of unit L2 norm, with a peak and then a trough along ``axis``."""

    def peak(length: int) -> Tensor:
        lengths = [length if number == axis else side for number, side in enumerate(sides)]
        offsets = [(torch.arange(side) - side // 2).abs() for side in lengths]
        rings = torch.stack(torch.meshgrid(*offsets, indexing="ij")).amax(0)
        heights = (1 / torch.arange(1, max(lengths) // 2 + 3).square()).flip(0).cumsum(0).flip(0)
        return heights[rings] / heights[rings].norm().clamp_min(TINY)

    half = sides[axis] // 2
    return unit(torch.cat([peak(half), -peak(sides[axis] - half)], axis)[None, None])


def _peaks(part: Tensor, rng: torch.Generator) -> Tensor:
    shape = _two_peaks(tuple(part.shape[2:]), pick(part.ndim - 2, rng))
    return shape.to(part) * _channel_signs(part, rng)


def bumps(like: Tensor, rng: torch.Generator) -> Tensor:
    """Return the paper's first perturbation under L2, a grid of random peaks, five to a side."""
    change = torch.zeros_like(like)
    tiles = [change]
    for axis in spatial.trailing(like):
        tiles = [
            part for tile in tiles for part in tile.tensor_split(min(5, like.shape[axis]), axis)
        ]
    for tile in tiles:
        tile.copy_(_peaks(tile, rng))
    return change


def _move_mass(change: Tensor, radius: Tensor, share: float, rng: torch.Generator) -> None:
    """Empty one window of ``change``, and spend the L2 norm that is freed on a peak in another."""
    filled, emptied = (spatial.window(change, *_window(change, share, 3, rng)) for _ in range(2))

    def norms(part: Tensor) -> Tensor:
        return torch.linalg.vector_norm(part, dim=spatial.trailing(part), keepdim=True)

    new = _peaks(filled, rng) + filled / norms(filled).clamp_min(TINY)
    freed = norms(emptied).square()
    emptied.zero_()
    freed += norms(filled).square()
    filled.copy_(new * freed.sqrt() / norms(new).clamp_min(TINY))
    change *= radius / spatial.per_input(l2(change), change).clamp_min(TINY)
