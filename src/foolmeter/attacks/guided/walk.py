"""Search over directions at random, and learn which kinds of move succeed.

Each input has a heading of unit length, and its perturbation is the largest along it within a
radius. A move turns the heading by some angle. With scores, it is kept if the margin rises. With
labels, the radius shrinks by the angle's cosine, and it is kept if the input is still fooled.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from foolmeter.attacks.guided import textures
from foolmeter.attacks.guided.guides import Guide
from foolmeter.attacks.search.square import bumps
from foolmeter.attacks.search.state import Memory, Reply, SearchState
from foolmeter.core.distortion import perpendicular, unit
from foolmeter.core.spatial import per_input, resize

Move = Callable[[Tensor], Tensor]
# Angles are in radians. They adapt so that `WANTED_RATE` of the moves succeed.
GUIDE_ANGLE, RANDOM_ANGLE = 0.4, 0.5
SMALLEST_ANGLE, LARGEST_ANGLE = 0.01, 0.9
WANTED_RATE = 0.25
# These are how fast an angle adapts for a kind of move, for an input, and for the two together.
SHARED_RATE, ROW_RATE, OWN_RATE = 0.05, 0.1, 0.3
GUIDE_ODDS = 40
SUCCESSES_KEPT = 8
MOST_TIES = 6
TIGHTENING = 0.92


class RandomWalk:
    """The random search on one batch, with each input's ``heading`` and ``radius``.

    ``heading`` has the shape of the batch, and ``radius`` is ``(n,)`` in the data's unit. A kind of
    move is chosen in proportion to the square of its angle, since that is what a success gains. A
    guide's gradient has `GUIDE_ODDS` times the odds of a random direction.

    An angle grows when a move is kept and shrinks when it is not. It has three factors: one for the
    input and the kind, one for the input, and one for the kind. The last is kept for later batches.
    """

    def __init__(self, state: SearchState, guides: list[Guide], memory: Memory) -> None:
        self.state, self.guides, x = state, guides, state.x
        self.heading, self.gradient, self.opposite = torch.zeros(3, *x.shape, device=x.device)
        self.radius = state.bound.clone()
        self.margins, self.scores = (
            torch.full_like(state.bound, -torch.inf),
            state.clean.scores.clone(),
        )
        self.moves: list[Move] = [partial(self.guide_gradient, guide) for guide in guides]
        self.moves += (
            [lambda rows: textures.reweighted(self.gradient[rows], state.rng)] if guides else []
        )
        self.moves.append(lambda rows: textures.reweighted(self.heading[rows], state.rng))
        self.moves += [
            partial(self._texture, level, regular)
            for level in textures.levels(x)
            for regular in (False, True)
        ]
        self.moves.append(self._reuse_success)
        self._earlier = memory.get("winners", x[:0])
        first = [GUIDE_ANGLE] * len(guides) + [RANDOM_ANGLE] * (len(self.moves) - len(guides))
        self._first = x.new_tensor(first).log()
        self._odds = math.log(GUIDE_ODDS) * (
            torch.arange(len(first), device=x.device) < len(guides)
        )
        self._shared = memory.setdefault(f"angles of {len(first)}", torch.zeros_like(self._first))
        self._own = x.new_zeros(len(x), len(first))
        self._opposite_kind = torch.full_like(state.labels, -1)

    def change(self, heading: Tensor, radius: Tensor) -> Tensor:
        """Return the largest perturbation along each heading that lies within its ``radius``."""
        constraint, radius = self.state.constraint, per_input(radius, heading)
        return radius * (heading.sign() if constraint.norm == "linf" else heading)

    def guide_gradient(self, guide: Guide, rows: Tensor) -> Tensor:
        """Return a guide's gradient at the present perturbations of ``rows``, and keep it."""
        change = self.change(self.heading[rows], self.radius[rows])
        self.gradient[rows] = gradient = guide.gradient(self.state, rows, change, self.scores[rows])
        return gradient

    def ask(self, rows: Tensor, heading: Tensor, radius: Tensor) -> Reply:
        """Query the perturbations that these headings and radii give, at one query for each row."""
        return self.state.attempt(rows, self.change(heading, radius), radius)

    def ask_present(self, rows: Tensor) -> Reply:
        """Query the present headings, and record their margins and scores."""
        reply = self.ask(rows, self.heading[rows], self.radius[rows])
        self.margins[rows] = reply.margin.nan_to_num(-torch.inf)
        self.scores[rows] = reply.scores.where(~reply.scores.isnan(), self.scores[rows])
        return reply

    def search_scores(self) -> None:
        """Keep the moves that raise the margin, until the budget ends or the scores stay flat.

        When minimising, an input that has been fooled goes on with a smaller radius.
        """
        state = self.state
        while len(rows := (state.left * (state.ties < MOST_TIES)).nonzero()[:, 0]):
            if len(won := rows[(self.margins[rows] > 0) & (state.goal[rows] == 0)]):
                self.radius[won] *= TIGHTENING
                self.ask_present(won)
                continue
            kinds, _, tried = self._propose(rows)
            reply = self.ask(rows, tried, self.radius[rows])
            kept = reply.margin > self.margins[rows]
            self.margins[rows[kept]], self.scores[rows[kept]] = (
                reply.margin[kept],
                reply.scores[kept],
            )
            self._adapt(rows, kinds, tried, kept)

    def search_labels(self) -> None:
        """Keep the moves that fool at a smaller radius. Each input must start as a fooled one."""
        while len(rows := self.state.active()):
            kinds, angles, tried = self._propose(rows)
            radius = torch.maximum(self.radius[rows] * angles.cos(), self.state.goal[rows])
            kept = self.ask(rows, tried, radius).fooled
            self.radius[rows[kept]] = radius[kept]
            self._adapt(rows, kinds, tried, kept)

    def successes(self) -> Tensor:
        """Return up to `SUCCESSES_KEPT` headings that have fooled an input.

        Those of this batch come first, the hardest-won at the top, and then those of earlier
        batches.
        """
        fooled_at = self.state.fooled_at
        rows = fooled_at.argsort(descending=True, stable=True)[
            : min(SUCCESSES_KEPT, int((fooled_at > 0).sum()))
        ]
        return torch.cat([self.heading[rows], resize(self._earlier, self.heading.shape[2:])])[
            :SUCCESSES_KEPT
        ]

    def _reuse_success(self, rows: Tensor) -> Tensor:
        """Return, for each row, a heading that has fooled some input, or else a random pattern."""
        if not len(found := self.successes()):
            return bumps(self.heading[rows], self.state.rng)
        return found[torch.randint(len(found), (len(rows),), generator=self.state.rng)]

    def _texture(self, level: int, regular: bool, rows: Tensor) -> Tensor:
        return textures.texture(self.state.x, level, regular, self.state.rng).expand_as(
            self.heading[: len(rows)]
        )

    def _propose(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each row's kind of move, its angle in radians, and the heading that it leads to.

        A random direction that has just failed is tried once more with the opposite sign.
        """
        logs = self._first + self._shared + self._own[rows]
        logs = logs.clamp(math.log(SMALLEST_ANGLE), math.log(LARGEST_ANGLE))
        kinds = torch.multinomial(
            (2 * logs + self._odds).softmax(1).cpu(), 1, generator=self.state.rng
        )[:, 0].to(rows)
        again = self._opposite_kind[rows] >= 0
        kinds = self._opposite_kind[rows].where(again, kinds)
        directions, heading = self.opposite[rows], self.heading[rows]
        for kind in kinds[~again].unique().tolist():
            own = (kinds == kind) & ~again
            directions[own] = self.moves[kind](rows[own])
        directions = unit(perpendicular(self.state.constraint.restrict(directions), heading))
        self.opposite[rows] = -directions
        self._opposite_kind[rows] = kinds.masked_fill(again | (kinds < len(self.guides)), -1)
        angles = logs.gather(1, kinds[:, None])[:, 0].exp()
        tried = torch.addcmul(heading, per_input(angles.tan(), heading), directions)
        return kinds, angles, unit(tried)

    def _adapt(self, rows: Tensor, kinds: Tensor, tried: Tensor, kept: Tensor) -> None:
        """Adopt the headings that were ``kept``, and adapt the angles to the rate of success."""
        self.heading[rows[kept]], self._opposite_kind[rows[kept]] = tried[kept], -1
        excess_success = kept.float() - WANTED_RATE
        self._own[rows] += ROW_RATE * excess_success[:, None]
        self._own[rows, kinds] += OWN_RATE * excess_success
        self._own.clamp_(-4, 2)
        self._shared.index_add_(0, kinds, SHARED_RATE * excess_success / len(rows) ** 0.5)
        self._shared -= self._shared.mean()
