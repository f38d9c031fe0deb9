"""``guided``: begin from the attacker's best guess, learn from each answer, and search on."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from foolmeter.attacks.base import Snapshot, Surrogate
from foolmeter.attacks.guided.guides import Guide, surrogate_guides
from foolmeter.attacks.guided.refinement import OnlineSubstitute
from foolmeter.attacks.guided.walk import RandomWalk
from foolmeter.attacks.search.attack import Memory, Search
from foolmeter.attacks.search.boundary import bisect, find_starts
from foolmeter.attacks.search.square import bumps
from foolmeter.attacks.search.state import Reply, SearchState
from foolmeter.attacks.substitute.loop import Extraction
from foolmeter.core.constraints import NORMS
from foolmeter.core.distortion import unit
from foolmeter.core.spatial import per_input

IMAGE_STEPS, SIGNAL_STEPS, FURTHER_STEPS = 10, 4, 2
INERTIA = 6
GROWTH, GROWTHS = 1.4, 10
BISECTIONS = 4


@dataclass(frozen=True)
class Guided(Search):
    """``extraction`` learns the first substitute of a model of signals, from one-off queries."""

    remembers: ClassVar[bool] = True
    scored: bool = False
    extraction: Extraction | None = None

    @property
    def reads_scores(self) -> bool:
        return self.scored

    @property
    def learner(self) -> Extraction | None:
        return self.extraction

    def search(self, state: SearchState, snapshot: Snapshot | None, memory: Memory) -> None:
        substitute = (
            None
            if state.constraint.domain.is_image
            else OnlineSubstitute.find(state, snapshot, memory)
        )
        guides = surrogate_guides(state.resources)
        if substitute is not None:
            guides.insert(
                0, Guide(Surrogate("substitute", "", substitute.model, lambda s: s, True))
            )
        walk, everyone = RandomWalk(state, guides, memory), state.active()
        _open(walk, substitute)
        if substitute is not None:
            while substitute.teach(state):
                _guess(walk, guides[:1], substitute)
            substitute.remember(memory)
        if self.minimise:
            state.goal.zero_()
        if self.scored:
            walk.by_scores()
        _reach_boundary(walk)
        walk.by_labels()
        memory["winners"] = walk.winners()
        state.offer(everyone, walk.change(walk.heading[everyone], state.bound[everyone]))


def _open(walk: RandomWalk, substitute: OnlineSubstitute | None) -> None:
    """Try the guesses of the substitute, surrogates and generator; or else Square's start."""
    state, learnt = walk.state, int(substitute is not None)
    for guides in (walk.guides[:learnt], walk.guides[learnt:]):
        if guides:
            _guess(walk, guides, substitute)
    if len(rows := state.active()) and state.resources.generator is not None:
        _consider(
            walk, rows, state.resources.generator.perturbation(state.x[rows], state.constraint)
        )
    if len(rows := rows[~walk.heading[rows].flatten(1).any(1)]):
        _consider(walk, rows, bumps(state.x[rows], state.rng))


def _guess(walk: RandomWalk, guides: list[Guide], substitute: OnlineSubstitute | None) -> None:
    state = walk.state
    if len(rows := state.active()):
        before = walk.heading[rows]
        walk.heading[rows] = 0
        steps = IMAGE_STEPS if state.constraint.domain.is_image else SIGNAL_STEPS
        _climb(walk, guides, rows, range(steps))
        guess, walk.heading[rows] = walk.heading[rows], before
        reply = _consider(walk, rows, guess)
        if substitute is not None:
            substitute.hear(state, state.x[rows] + walk.change(guess, walk.radius[rows]), reply)


def _climb(walk: RandomWalk, guides: list[Guide], rows: Tensor, steps: range) -> None:
    """Without a query: the heading is the running sum of the guides' gradients."""
    restrict = walk.state.constraint.restrict
    for step in steps:
        pull = unit(
            restrict(torch.stack([unit(walk.follow(guide, rows)) for guide in guides]).sum(0))
        )
        walk.heading[rows] = unit(walk.heading[rows] * min(step, INERTIA) ** 0.5 + pull)


def _consider(walk: RandomWalk, rows: Tensor, direction: Tensor) -> Reply:
    """Ask about a new heading, and take it unless the scores say that the old one was better."""
    heading = unit(walk.state.constraint.restrict(direction))
    reply = walk.ask(rows, heading, walk.radius[rows])
    taken = ~(reply.margin < walk.margins[rows])
    walk.heading[rows[taken]] = heading[taken]
    known = reply.margin >= walk.margins[rows]
    walk.margins[rows[known]], walk.scores[rows[known]] = reply.margin[known], reply.scores[known]
    return reply


def _reach_boundary(walk: RandomWalk) -> None:
    """Lengthen each guess until it fools, or else start from a real input; then bisect."""
    state = walk.state

    def unfooled() -> Tensor:
        return (state.left * state.smallest.isinf()).nonzero()[:, 0]

    for _ in range(GROWTHS):
        if not len(rows := unfooled()):
            break
        walk.radius[rows] *= GROWTH
        if walk.guides:
            _climb(walk, walk.guides, rows, range(IMAGE_STEPS, IMAGE_STEPS + FURTHER_STEPS))
        walk.stand(rows)
    if len(rows := unfooled()):
        find_starts(
            state, rows, lambda step: walk.change(unit(step), NORMS[state.constraint.norm](step))
        )
        walk.heading[rows] = unit(state.best[rows]).where(
            per_input(state.smallest[rows].isfinite(), state.x), walk.heading[rows]
        )
    if len(rows := state.active()):
        walk.radius[rows] = state.smallest[rows]
        start = state.best[rows]
        walk.radius[rows] *= bisect(state, rows, lambda share: share * start, BISECTIONS).flatten()
