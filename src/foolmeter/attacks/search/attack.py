"""What every per-input attack provides, and how those within a ball shrink it."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from foolmeter.attacks.base import Attack, Needs, Snapshot
from foolmeter.attacks.search.boundary import along_ray
from foolmeter.attacks.search.state import SearchState
from foolmeter.core.domain import GREY_LEVELS

# What a search has learnt from earlier batches, for it to use and add to.
Memory = dict[str, Tensor]
FEWEST_PER_INPUT = 2
TIGHTENING = 0.85


@dataclass(frozen=True)
class Search(Attack):
    """With ``minimise``, a success within eps does not end an input's search.

    Only one that ``remembers`` is given what it learnt on earlier batches, which then go in order.
    """

    remembers: ClassVar[bool] = False
    minimise: bool = False

    @property
    def reads_scores(self) -> bool:
        return "scores" in self.needs

    def search(self, state: SearchState, snapshot: Snapshot | None, memory: Memory) -> None:
        """Go on until no input is active."""
        raise NotImplementedError


@dataclass(frozen=True)
class BallSearch(Search):
    """Raises the margin within a given radius. To minimise, it starts over in smaller ones."""

    needs: ClassVar[Needs] = ("scores",)

    def search(self, state: SearchState, snapshot: Snapshot | None, memory: Memory) -> None:
        while len(rows := state.active()):
            change = torch.zeros_like(state.x)
            change[rows] = state.constraint.project(
                state.x[rows], state.best[rows], state.radius(rows)
            )
            self.climb(state, change)
            state.offer(rows, change[rows])
            if self.minimise:
                _tighten(state)

    def climb(self, state: SearchState, change: Tensor) -> None:
        """Improve ``change`` in place until no input is active. At first it is all zeros."""
        raise NotImplementedError


def _tighten(state: SearchState) -> None:
    rows = state.smallest.isfinite().nonzero()[:, 0]
    state.goal[rows] = 0
    along_ray(state, rows, state.best[rows], steps=3)
    state.goal[rows] = TIGHTENING * state.smallest[rows]
    if state.constraint.domain.is_image:  # nothing lies between one grey level and none
        state.goal = state.goal.where(state.goal * GREY_LEVELS >= 1, state.smallest)


def standing(state: SearchState, change: Tensor) -> tuple[Tensor, Tensor]:
    """The margins and scores at ``change``. Those at the clean inputs are paid for already."""
    margins, scores = state.clean.margin.clone(), state.clean.scores.clone()
    rows = (change.flatten(1).any(1) & (state.left > 0)).nonzero()[:, 0]
    if len(rows):
        reply = state.attempt(rows, change[rows])
        margins[rows], scores[rows] = reply.margin, reply.scores
    return margins.nan_to_num(-torch.inf), scores


def published_step(state: SearchState) -> float:
    """P-RGF's and GFCS's step as a share of the radius: 2 in √(0.001·D), or 0.005 in 0.05."""
    if state.constraint.norm == "linf":
        return 0.1
    return min(0.25, 2 / (0.001 * state.x[0].numel()) ** 0.5)
