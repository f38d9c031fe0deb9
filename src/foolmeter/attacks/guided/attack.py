"""Start from the attacker's best guess, learn from each answer, and search on from there."""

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

# These are the gradient steps for a first guess, and after each enlargement of one that failed.
IMAGE_STEPS, SIGNAL_STEPS, FURTHER_STEPS = 10, 4, 2
# A heading outweighs a new gradient by at most the square root of this.
INERTIA = 6
# A guess that fails is enlarged by this factor, at most this many times.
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
        # On images, one-off labels reveal too little to be worth their cost.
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
        _try_first_guesses(walk, substitute)
        if substitute is not None:
            while substitute.refine(state):
                _try_guides(walk, guides[:1], substitute)
            substitute.save_to(memory)
        if self.minimise:
            state.goal.zero_()
        if state.scored:
            walk.search_scores()
        _reach_boundary(walk)
        walk.search_labels()
        memory["winners"] = walk.successes()
        state.offer(everyone, walk.change(walk.heading[everyone], state.bound[everyone]))


def _try_first_guesses(walk: RandomWalk, substitute: OnlineSubstitute | None) -> None:
    """Try the guesses of the substitute, the surrogates and the generator, in that order.

    An input for which none of them gives a direction starts from the pattern that `Square` uses.
    """
    state, split = walk.state, int(substitute is not None)
    for guides in (walk.guides[:split], walk.guides[split:]):
        if guides:
            _try_guides(walk, guides, substitute)
    if len(rows := state.active()) and state.resources.generator is not None:
        _try_heading(
            walk, rows, state.resources.generator.perturbation(state.x[rows], state.constraint)
        )
    if len(rows := rows[~walk.heading[rows].flatten(1).any(1)]):
        _try_heading(walk, rows, bumps(state.x[rows], state.rng))


def _try_guides(walk: RandomWalk, guides: list[Guide], substitute: OnlineSubstitute | None) -> None:
    """Compute a new heading for each active input from the guides' gradients, and query it."""
    state = walk.state
    if len(rows := state.active()):
        before = walk.heading[rows]
        walk.heading[rows] = 0
        steps = IMAGE_STEPS if state.constraint.domain.is_image else SIGNAL_STEPS
        _ascend(walk, guides, rows, range(steps))
        guess, walk.heading[rows] = walk.heading[rows], before
        reply = _try_heading(walk, rows, guess)
        if substitute is not None:
            substitute.add_answers(
                state, state.x[rows] + walk.change(guess, walk.radius[rows]), reply
            )


def _ascend(walk: RandomWalk, guides: list[Guide], rows: Tensor, steps: range) -> None:
    """Turn the headings of ``rows`` along the guides' gradients, with momentum and no query."""
    restrict = walk.state.constraint.restrict
    for step in steps:
        pull = unit(
            restrict(
                torch.stack([unit(walk.guide_gradient(guide, rows)) for guide in guides]).sum(0)
            )
        )
        walk.heading[rows] = unit(walk.heading[rows] * min(step, INERTIA) ** 0.5 + pull)


def _try_heading(walk: RandomWalk, rows: Tensor, direction: Tensor) -> Reply:
    """Query a new heading, and adopt it unless the scores show that the old one was better."""
    heading = unit(walk.state.constraint.restrict(direction))
    reply = walk.ask(rows, heading, walk.radius[rows])
    taken = ~(reply.margin < walk.margins[rows])
    walk.heading[rows[taken]] = heading[taken]
    known = reply.margin >= walk.margins[rows]
    walk.margins[rows[known]], walk.scores[rows[known]] = reply.margin[known], reply.scores[known]
    return reply


def _reach_boundary(walk: RandomWalk) -> None:
    """Bring each active input to a point just across the decision boundary.

    Each perturbation is enlarged until it fools the model. If it never does, the step to a real
    input of another class takes its place. Bisection then shrinks it.
    """
    state = walk.state

    def unfooled() -> Tensor:
        return (state.left * state.smallest.isinf()).nonzero()[:, 0]

    for _ in range(GROWTHS):
        if not len(rows := unfooled()):
            break
        walk.radius[rows] *= GROWTH
        if walk.guides:
            _ascend(walk, walk.guides, rows, range(IMAGE_STEPS, IMAGE_STEPS + FURTHER_STEPS))
        walk.ask_present(rows)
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
