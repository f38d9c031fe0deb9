"""HopSkipJump (Chen, Jordan and Wainwright 2020), which walks along the decision boundary."""

import math
from dataclasses import dataclass
from itertools import count

import torch
from torch import Tensor

from foolmeter.attacks.search.attack import Search
from foolmeter.attacks.search.boundary import along_ray, bisect, find_starts
from foolmeter.attacks.search.state import SearchState
from foolmeter.core.distortion import l2, unit
from foolmeter.core.domain import GREY_LEVELS
from foolmeter.core.records import FAILED
from foolmeter.core.spatial import per_input
from foolmeter.core.streams import gaussian_like
from foolmeter.options import parsers
from foolmeter.options.base import check_settings

PROBE_SHARE = 0.01
MOST_HALVINGS = 12


@dataclass(kw_only=True)
class HopSkipJump(Search):
    """Walk along the decision boundary towards the clean input, with labels alone.

    Each round estimates the boundary's normal from random probes, steps along it, and bisects back
    to the boundary. The method is that of Chen, Jordan and Wainwright (2020), "HopSkipJumpAttack: a
    query-efficient decision-based attack".

    Attributes:
        probes: The probes of the first round. Round t has √t times as many.
    """

    probes: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self, probes=parsers.count)

    def search(self, state: SearchState) -> None:
        if self.minimise:
            state.goal.zero_()
        find_starts(state, state.active())
        # A probe moves the boundary by about its length over √D, so bisect finer than that.
        steps = math.ceil(math.log2(state.x[0].numel() ** 0.5 / PROBE_SHARE))
        change = state.best.clone()
        for iteration in count(1):
            if not len(rows := state.active()):
                return
            if iteration == 1:
                change[rows] = _back_to_boundary(state, rows, change[rows], steps)
            # The last estimate is cut short, to leave the queries that make use of it.
            spare = int(state.left[rows].median()) - steps - 2
            probes = max(2, min(int(self.probes * iteration**0.5), spare))
            normal = _normal(state, rows, change[rows], probes)
            jumped = _jump(state, rows, change[rows], normal, iteration)
            change[rows] = _back_to_boundary(state, rows, jumped, steps)


def _normal(state: SearchState, rows: Tensor, change: Tensor, probes: int) -> Tensor:
    """Estimate the boundary's normal at ``state.x[rows] + change`` from random ``probes``.

    Each probe's direction is weighted by its side of the boundary, which is ±1, less the mean side.
    """
    domain, shape = state.constraint.domain, change.shape[1:]
    centre, length = domain.storable(state.x[rows] + change), PROBE_SHARE * l2(change)
    if domain.is_image:  # A shorter probe would be rounded away.
        length = length.clamp_min(0.5 * shape.numel() ** 0.5 / GREY_LEVELS)
    length = per_input(length, change)[:, None]
    weighted, plain = torch.zeros_like(change).flatten(1), torch.zeros_like(change).flatten(1)
    sides = []
    for size in state.portions(rows, probes):
        noise = gaussian_like(change, state.rng, (size, *shape))
        noise = unit(state.constraint.restrict(noise))
        reply = state.probe(rows, domain.storable(torch.addcmul(centre[:, None], length, noise)))
        answered = (reply.labels != FAILED).float()
        sides.append((2 * reply.fooled - 1) * answered)
        weighted.addmm_(sides[-1], noise.flatten(1))
        plain.addmm_(answered, noise.flatten(1))
    side = torch.cat([change.new_zeros(len(rows), 0), *sides], 1)
    mean = (side.sum(1) / side.abs().sum(1).clamp_min(1))[:, None]
    return (weighted - mean * (mean.abs() < 1) * plain).view_as(change)


def _jump(
    state: SearchState, rows: Tensor, change: Tensor, normal: Tensor, iteration: int
) -> Tensor:
    """Step along the normal by the distance over √iteration, halving the step until it fools."""
    constraint = state.constraint
    step = (
        constraint.restrict(constraint.steepest(normal)) * constraint.size(change) / iteration**0.5
    )
    jumped, waiting = change.clone(), torch.arange(len(rows), device=rows.device)
    for halvings in range(MOST_HALVINGS):
        tried = change[waiting] + step[waiting] / 2**halvings
        fooled = state.ask(rows[waiting], tried).fooled
        jumped[waiting[fooled]] = tried[fooled]
        if not len(waiting := waiting[~fooled & (state.left[rows[waiting]] > 0)]):
            break
    x = state.x[rows]
    return constraint.domain.clip(x + jumped) - x


def _back_to_boundary(state: SearchState, rows: Tensor, change: Tensor, steps: int) -> Tensor:
    """Shrink perturbations that fool to the boundary, in ``steps`` bisections.

    Under L∞ they are clipped, unless that would leave a subspace. Otherwise they are scaled.
    """
    if state.constraint.norm == "l2" or state.constraint.subspaces:
        return along_ray(state, rows, change, steps)
    peak = state.constraint.size(change)

    def clipped(share: Tensor) -> Tensor:
        return change.clamp(-share * peak, share * peak)

    return clipped(bisect(state, rows, clipped, steps))
