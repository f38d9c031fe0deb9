"""What every per-input attack provides, and how those within a ball shrink it."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from foolmeter.attacks.base import Attack, Needs, Stage
from foolmeter.attacks.search.boundary import along_ray
from foolmeter.attacks.search.hunt import Hunt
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

    def search(self, hunt: Hunt, stage: Stage | None, memory: Memory) -> None:
        """Go on until no input is active."""
        raise NotImplementedError


@dataclass(frozen=True)
class BallSearch(Search):
    """Raises the margin within a given radius. To minimise, it starts over in smaller ones."""

    needs: ClassVar[Needs] = ("scores",)

    def search(self, hunt: Hunt, stage: Stage | None, memory: Memory) -> None:
        while len(rows := hunt.active()):
            change = torch.zeros_like(hunt.x)
            change[rows] = hunt.constraint.project(hunt.x[rows], hunt.best[rows], hunt.radius(rows))
            self.climb(hunt, change)
            hunt.offer(rows, change[rows])
            if self.minimise:
                _tighten(hunt)

    def climb(self, hunt: Hunt, change: Tensor) -> None:
        """Improve ``change`` in place until no input is active. At first it is all zeros."""
        raise NotImplementedError


def _tighten(hunt: Hunt) -> None:
    rows = hunt.smallest.isfinite().nonzero()[:, 0]
    hunt.goal[rows] = 0
    along_ray(hunt, rows, hunt.best[rows], steps=3)
    hunt.goal[rows] = TIGHTENING * hunt.smallest[rows]
    if hunt.constraint.domain.is_image:  # nothing lies between one grey level and none
        hunt.goal = hunt.goal.where(hunt.goal * GREY_LEVELS >= 1, hunt.smallest)


def standing(hunt: Hunt, change: Tensor) -> tuple[Tensor, Tensor]:
    """The margins and scores at ``change``. Those at the clean inputs are paid for already."""
    margins, scores = hunt.clean.margin.clone(), hunt.clean.scores.clone()
    rows = (change.flatten(1).any(1) & (hunt.left > 0)).nonzero()[:, 0]
    if len(rows):
        reply = hunt.attempt(rows, change[rows])
        margins[rows], scores[rows] = reply.margin, reply.scores
    return margins.nan_to_num(-torch.inf), scores


def published_step(hunt: Hunt) -> float:
    """P-RGF's and GFCS's step as a share of the radius: 2 in √(0.001·D), or 0.005 in 0.05."""
    if hunt.constraint.norm == "linf":
        return 0.1
    return min(0.25, 2 / (0.001 * hunt.x[0].numel()) ** 0.5)
