"""The base classes of the attacks that query the model about each input."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from foolmeter.attacks.base import Attack, Needs
from foolmeter.attacks.search.boundary import along_ray
from foolmeter.attacks.search.state import SearchState
from foolmeter.core.domain import GREY_LEVELS
from foolmeter.options import parsers
from foolmeter.options.base import check_settings

FEWEST_PER_INPUT = 2
TIGHTENING = 0.85


@dataclass(kw_only=True)
class Search(Attack):
    """The base of the attacks that query the model about each input. Implement `search`.

    Attributes:
        queries: The cap on the queries about each input, including one for its clean label. By
            default it is the audit's ``queries_per_input``, which is 100.
        minimise: Whether to go on after a success within eps, and look for a smaller one.
        remembers: Whether ``state.memory`` is handed from one batch to the next. The batches then
            run in order, even on several workers.
        uses_scores: Whether it reads the model's scores where the attacker sees them. An attack
            that cannot work without them lists ``"scores"`` in ``needs`` instead.
    """

    remembers: ClassVar[bool] = False
    uses_scores: ClassVar[bool] = False
    queries: int | None = None
    minimise: bool = False

    def __post_init__(self) -> None:
        check_settings(self, queries=parsers.query_budget)

    def budgets(self, one_off: int, per_input: int) -> tuple[int, int]:
        return one_off, per_input if self.queries is None else self.queries

    def search(self, state: SearchState) -> None:
        """Query the model through ``state`` until no input is active.

        The state keeps the smallest perturbation that fooled each input, so nothing is returned.
        """
        raise NotImplementedError("a Search must implement search(state)")


@dataclass(kw_only=True)
class BallSearch(Search):
    """The base of the searches that raise the margin within a fixed radius. Implement `climb`.

    To minimise, the search is repeated with a smaller radius after each success.
    """

    needs: ClassVar[Needs] = ("scores",)

    def search(self, state: SearchState) -> None:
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
    """Shrink each successful perturbation by bisection, and set a smaller goal for its input."""
    rows = state.smallest.isfinite().nonzero()[:, 0]
    state.goal[rows] = 0
    along_ray(state, rows, state.best[rows], steps=3)
    state.goal[rows] = TIGHTENING * state.smallest[rows]
    if state.constraint.domain.is_image:  # No change is smaller than one grey level.
        state.goal = state.goal.where(state.goal * GREY_LEVELS >= 1, state.smallest)


def margins_at(state: SearchState, change: Tensor) -> tuple[Tensor, Tensor]:
    """Return the margins and scores at ``change``. Those of clean inputs are known already."""
    margins, scores = state.clean.margin.clone(), state.clean.scores.clone()
    rows = (change.flatten(1).any(1) & (state.left > 0)).nonzero()[:, 0]
    if len(rows):
        reply = state.attempt(rows, change[rows])
        margins[rows], scores[rows] = reply.margin, reply.scores
    return margins.nan_to_num(-torch.inf), scores


def published_step(state: SearchState) -> float:
    """Return the published step of P-RGF and GFCS, as a share of the radius.

    The papers take steps of 2 within an L2 radius of √(0.001·D), and of 0.005 within 0.05 in L∞.
    """
    if state.constraint.norm == "linf":
        return 0.1
    return min(0.25, 2 / (0.001 * state.x[0].numel()) ** 0.5)
