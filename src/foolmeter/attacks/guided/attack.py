"""``guided``: begin from the attacker's best guess, learn from each answer, and search on."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from foolmeter.attacks.base import Stage, Surrogate
from foolmeter.attacks.guided.guides import Guide, surrogate_guides
from foolmeter.attacks.guided.teaching import Tutor
from foolmeter.attacks.guided.walk import Walk
from foolmeter.attacks.search.attack import Memory, Search
from foolmeter.attacks.search.boundary import bisect, find_starts
from foolmeter.attacks.search.hunt import Hunt, Reply
from foolmeter.attacks.search.square import bumps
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

    def search(self, hunt: Hunt, stage: Stage | None, memory: Memory) -> None:
        tutor = None if hunt.constraint.domain.is_image else Tutor.find(hunt, stage, memory)
        guides = surrogate_guides(hunt.kit)
        if tutor is not None:
            guides.insert(0, Guide(Surrogate("substitute", "", tutor.model, lambda s: s, True)))
        walk, everyone = Walk(hunt, guides, memory), hunt.active()
        _open(walk, tutor)
        if tutor is not None:
            while tutor.teach(hunt):
                _guess(walk, guides[:1], tutor)
            tutor.remember(memory)
        if self.minimise:
            hunt.goal.zero_()
        if self.scored:
            walk.by_scores()
        _reach_boundary(walk)
        walk.by_labels()
        memory["winners"] = walk.winners()
        hunt.offer(everyone, walk.change(walk.heading[everyone], hunt.bound[everyone]))


def _open(walk: Walk, tutor: Tutor | None) -> None:
    """Try the guesses of the substitute, surrogates and generator; or else Square's start."""
    hunt, learnt = walk.hunt, int(tutor is not None)
    for guides in (walk.guides[:learnt], walk.guides[learnt:]):
        if guides:
            _guess(walk, guides, tutor)
    if len(rows := hunt.active()) and hunt.kit.generator is not None:
        _consider(walk, rows, hunt.kit.generator.perturbation(hunt.x[rows], hunt.constraint))
    if len(rows := rows[~walk.heading[rows].flatten(1).any(1)]):
        _consider(walk, rows, bumps(hunt.x[rows], hunt.rng))


def _guess(walk: Walk, guides: list[Guide], tutor: Tutor | None) -> None:
    hunt = walk.hunt
    if len(rows := hunt.active()):
        before = walk.heading[rows]
        walk.heading[rows] = 0
        steps = IMAGE_STEPS if hunt.constraint.domain.is_image else SIGNAL_STEPS
        _climb(walk, guides, rows, range(steps))
        guess, walk.heading[rows] = walk.heading[rows], before
        reply = _consider(walk, rows, guess)
        if tutor is not None:
            tutor.hear(hunt, hunt.x[rows] + walk.change(guess, walk.radius[rows]), reply)


def _climb(walk: Walk, guides: list[Guide], rows: Tensor, steps: range) -> None:
    """Without a query: the heading is the running sum of the guides' gradients."""
    restrict = walk.hunt.constraint.restrict
    for step in steps:
        pull = unit(
            restrict(torch.stack([unit(walk.follow(guide, rows)) for guide in guides]).sum(0))
        )
        walk.heading[rows] = unit(walk.heading[rows] * min(step, INERTIA) ** 0.5 + pull)


def _consider(walk: Walk, rows: Tensor, direction: Tensor) -> Reply:
    """Ask about a new heading, and take it unless the scores say that the old one was better."""
    heading = unit(walk.hunt.constraint.restrict(direction))
    reply = walk.ask(rows, heading, walk.radius[rows])
    taken = ~(reply.margin < walk.margins[rows])
    walk.heading[rows[taken]] = heading[taken]
    known = reply.margin >= walk.margins[rows]
    walk.margins[rows[known]], walk.scores[rows[known]] = reply.margin[known], reply.scores[known]
    return reply


def _reach_boundary(walk: Walk) -> None:
    """Lengthen each guess until it fools, or else start from a real input; then bisect."""
    hunt = walk.hunt

    def unfooled() -> Tensor:
        return (hunt.left * hunt.smallest.isinf()).nonzero()[:, 0]

    for _ in range(GROWTHS):
        if not len(rows := unfooled()):
            break
        walk.radius[rows] *= GROWTH
        if walk.guides:
            _climb(walk, walk.guides, rows, range(IMAGE_STEPS, IMAGE_STEPS + FURTHER_STEPS))
        walk.stand(rows)
    if len(rows := unfooled()):
        find_starts(
            hunt, rows, lambda step: walk.change(unit(step), NORMS[hunt.constraint.norm](step))
        )
        walk.heading[rows] = unit(hunt.best[rows]).where(
            per_input(hunt.smallest[rows].isfinite(), hunt.x), walk.heading[rows]
        )
    if len(rows := hunt.active()):
        walk.radius[rows] = hunt.smallest[rows]
        start = hunt.best[rows]
        walk.radius[rows] *= bisect(hunt, rows, lambda share: share * start, BISECTIONS).flatten()
