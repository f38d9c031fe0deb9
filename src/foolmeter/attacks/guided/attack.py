"""``guided``: begin from the attacker's best guess, learn from each answer, and search on."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from foolmeter.attacks.base import Threat
from foolmeter.attacks.guided.guides import Guide, surrogate_guides
from foolmeter.attacks.guided.refinement import OnlineSubstitute
from foolmeter.attacks.guided.walk import RandomWalk
from foolmeter.attacks.resources import Surrogate
from foolmeter.attacks.search.attack import Search
from foolmeter.attacks.search.boundary import bisect, find_starts
from foolmeter.attacks.search.square import bumps
from foolmeter.attacks.search.state import Reply, SearchState
from foolmeter.attacks.substitute.attack import Substitute
from foolmeter.attacks.substitute.loop import FEWEST_QUERIES, Extraction
from foolmeter.core.constraints import NORMS
from foolmeter.core.distortion import unit
from foolmeter.core.spatial import per_input
from foolmeter.options import parsers
from foolmeter.options.base import check_settings

IMAGE_STEPS, SIGNAL_STEPS, FURTHER_STEPS = 10, 4, 2
INERTIA = 6
GROWTH, GROWTHS = 1.4, 10
BISECTIONS = 4


@dataclass(kw_only=True)
class Guided(Search):
    """Start from the attacker's best guess, learn from every answer, and search on from there.

    This is foolmeter's own attack, and the first of the default ones. On epochs it trains the
    substitute of `Substitute`, and the queries about each input go on improving that for all the
    others. On images it starts from the surrogates' gradients or a generator. Inputs that still
    hold get a random search, which uses scores if the attacker sees them.

    Attributes:
        setup_queries: The cap on the one-off queries that train the first substitute. By default
            it is the audit's ``queries``, which is 1,000. None are spent on images.
    """

    remembers: ClassVar[bool] = True
    uses_scores: ClassVar[bool] = True
    setup_queries: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self, setup_queries=parsers.query_budget)

    def budgets(self, one_off: int, per_input: int) -> tuple[int, int]:
        own = one_off if self.setup_queries is None else self.setup_queries
        return super().budgets(own, per_input)

    def learner(self, threat: Threat) -> Extraction | None:
        # On images, one-off labels teach too little to be worth their cost.
        learns = threat.queries >= FEWEST_QUERIES and not threat.is_image
        return Substitute().learner(threat) if learns else None

    def search(self, state: SearchState) -> None:
        memory = state.memory
        substitute = None if state.constraint.domain.is_image else OnlineSubstitute.find(state)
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
        if state.scored:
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
