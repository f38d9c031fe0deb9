"""RGF and P-RGF (Cheng et al. 2019), which estimate gradients by finite differences."""

import math
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from foolmeter.attacks.ascent import ONE_STEP, advance
from foolmeter.attacks.base import Needs
from foolmeter.attacks.search.attack import BallSearch, margins_at, published_step
from foolmeter.attacks.search.prior_weight import full_space_weight, subspace_weight
from foolmeter.attacks.search.state import SearchState, Stop
from foolmeter.attacks.transfer import goal_on
from foolmeter.core.distortion import TINY, unit
from foolmeter.core.spatial import per_input
from foolmeter.core.streams import gaussian_like
from foolmeter.options import parsers
from foolmeter.options.base import check_settings

NORM_PROBES = 10
COARSE_SIDE, SIGNAL_COARSENING = 50, 4
ENERGY_FACTOR = 3.5
PIXEL_PROBE, SIGNAL_PROBE = 1e-4, 0.01


class _Differences:
    """Measures slopes of the model's cross-entropy by finite differences.

    ``places`` are the perturbed inputs at which the slopes are taken, and ``losses`` ``(n,)`` the
    cross-entropy there. ``length`` ``(n,)`` is the L2 norm of each input's probes, in the data's
    unit.
    """

    def __init__(self, state: SearchState, change: Tensor) -> None:
        self.state, self.size = state, change[0].numel()
        self.places = state.constraint.settle(state.x, change, per_input(state.goal, change))
        self.losses = self.loss(torch.arange(len(change)), margins_at(state, change)[1][:, None])[
            :, 0
        ]
        self.longest = state.goal * (self.size**0.5 if state.constraint.norm == "linf" else 1)
        self.shortest = SIGNAL_PROBE * self.longest
        if state.constraint.domain.is_image:
            self.shortest = torch.full_like(state.goal, PIXEL_PROBE * self.size**0.5)
        if state.resources.answers_at_random:
            self.shortest = 10 * self.shortest
        self.length = self.shortest.clone()

    def loss(self, rows: Tensor, scores: Tensor) -> Tensor:
        """Return the loss ``(rows, k)`` for log-probabilities ``(rows, k, classes)``."""
        if (target := self.state.resources.target) is not None:
            return scores[..., target]
        labels = self.state.labels[rows].clamp_min(0)
        return -scores.take_along_dim(labels[:, None, None], 2)[..., 0]

    def along(self, rows: Tensor, directions: Tensor, length: Tensor | None = None) -> Tensor:
        """Return the slopes ``(rows, k)`` along unit directions ``(rows or 1, k, ...)``.

        Each slope costs one query, and is 0 if that query was not answered.
        """
        length = self.length[rows] if length is None else length
        probes = torch.addcmul(self.places[rows, None], per_input(length, directions), directions)
        scores = self.state.probe(rows, self.state.constraint.domain.clip(probes)).scores
        slopes = (self.loss(rows, scores) - self.losses[rows, None]) / length[:, None]
        return slopes.nan_to_num(0.0, 0.0, 0.0)

    def lengthen(self, rows: Tensor, factor: float) -> Tensor:
        """Lengthen the probes of rows whose scores did not move, and return those that can go on.

        A row whose probes are already longer than its eps is given up as having flat scores.
        """
        rows = rows[self.state.left[rows] > 0]
        self.length[rows] *= factor
        beyond = self.length[rows] > factor * self.longest[rows]
        self.state.give_up(rows[beyond], Stop.FLAT_SCORES)
        return rows[~beyond]

    def restore(self, rows: Tensor) -> None:
        """Go back to the shortest probes wherever two of them both move the loss."""
        if len(rows := rows[self.length[rows] > self.shortest[rows]]):
            moved = self.along(rows, self.noise(2)[None], self.shortest[rows]).all(1)
            self.length[rows[moved]] = self.shortest[rows[moved]]

    def noise(self, number: int, sides: tuple[int, ...] | None = None) -> Tensor:
        """Draw ``number`` random unit directions, at a resolution of ``sides`` if that is given."""
        channels, *full = self.places.shape[1:]
        drawn = gaussian_like(self.places, self.state.rng, (number, channels, *(sides or full)))
        drawn = F.interpolate(drawn, full) if sides else drawn
        return unit(self.state.constraint.restrict(drawn))


@dataclass(kw_only=True)
class RGF(BallSearch):
    """Estimate the gradient from the scores along random directions, and step along it.

    This is the random gradient-free baseline of Cheng et al. (2019), "Improving black-box
    adversarial attacks with a transfer-based prior".

    Attributes:
        coarse: Whether the directions are drawn at a low resolution, as in the paper's RGF_D.
        probes: The number of directions for each estimate, which is the paper's q.
    """

    coarse: bool = False
    probes: int = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self, probes=parsers.count)

    def climb(self, state: SearchState, change: Tensor) -> None:
        slopes, norms = _Differences(state, change), torch.zeros_like(state.goal)
        for iteration in count():
            if not len(rows := state.active()):
                return
            if iteration % 2:
                slopes.restore(rows)
            gradient = self._estimate(slopes, rows, iteration, norms)
            x, radius, constraint = state.x[rows], state.radius(rows), state.constraint
            change[rows] = advance(
                x, change[rows], gradient, published_step(state), constraint, radius
            )
            slopes.places[rows] = constraint.settle(x, change[rows], radius)
            scores = state.ask(rows, slopes.places[rows] - x).scores
            slopes.losses[rows] = slopes.loss(rows, scores[:, None])[:, 0]

    def _estimate(
        self, slopes: _Differences, rows: Tensor, iteration: int, norms: Tensor
    ) -> Tensor:
        return self._sample(slopes, rows, torch.zeros_like(slopes.places), torch.zeros_like(norms))

    def _sides(self, x: Tensor) -> tuple[int, ...] | None:
        """Return the low resolution at which directions are drawn, or None for the full one."""
        if not self.coarse:
            return None
        if x.ndim == 3:
            return (math.ceil(x.shape[2] / SIGNAL_COARSENING),)
        return tuple(min(side, COARSE_SIDE) for side in x.shape[2:])

    def _sample(
        self, slopes: _Differences, rows: Tensor, priors: Tensor, weights: Tensor
    ) -> Tensor:
        """Estimate the gradient of ``rows`` as the sum of each probe's direction times its slope.

        A direction is √λ times the input's prior, plus a random part at right angles to that prior.
        ``weights`` ``(n,)`` holds each input's λ.
        """
        total, waiting = torch.zeros_like(priors), rows
        while len(waiting):
            prior, weight = priors[waiting].flatten(1), weights[waiting, None]
            found = torch.zeros_like(prior)
            for size in slopes.state.portions(waiting, self.probes):
                noise = slopes.noise(size, self._sides(priors)).flatten(1)
                overlap = prior @ noise.T
                across = ((1 - weight) / (1 - overlap.square()).clamp_min(1e-6)).sqrt()
                along = weight.sqrt() - across * overlap
                probes = (across[..., None] * noise).addcmul_(along[..., None], prior[:, None])
                slope = slopes.along(waiting, probes.unflatten(2, priors.shape[1:]))
                found.addmm_(slope * across, noise).addcmul_(
                    (slope * along).sum(1, keepdim=True), prior
                )
            total[waiting] = found.unflatten(1, priors.shape[1:])
            waiting = slopes.lengthen(waiting[~found.any(1)], 5)
        return total[rows]


@dataclass(kw_only=True)
class PriorRGF(RGF):
    """Estimate the gradient as `RGF` does, with directions that lean towards the surrogates' own.

    This is P-RGF of Cheng et al. (2019), "Improving black-box adversarial attacks with a
    transfer-based prior". The defaults give the paper's P-RGF_D.

    Attributes:
        coarse: Whether the directions are drawn at a low resolution.
        average: Whether to mix the surrogates' gradient with an unbiased estimate afterwards.
    """

    needs: ClassVar[Needs] = ("scores", "surrogate")
    coarse: bool = True
    average: bool = False

    def _estimate(
        self, slopes: _Differences, rows: Tensor, iteration: int, norms: Tensor
    ) -> Tensor:
        state, priors, rise = slopes.state, torch.zeros_like(slopes.places), torch.zeros_like(norms)
        goals = [
            goal_on(one, state.labels[rows], state.resources.target)
            for one in state.resources.surrogates
        ]
        x = state.x[rows]
        gradient = ONE_STEP.gradient(goals, x, slopes.places[rows] - x, state.constraint, state.rng)
        priors[rows] = unit(state.constraint.restrict(gradient))
        if iteration == 3 or iteration % 10 == 0:
            parts = [
                slopes.along(rows, slopes.noise(n)[None]) for n in state.portions(rows, NORM_PROBES)
            ]
            squares = sum(part.square().sum(1) for part in parts)
            norms[rows] = torch.as_tensor(squares * slopes.size / NORM_PROBES).to(norms).sqrt()
        waiting = rows[priors[rows].flatten(1).any(1)]
        while len(waiting):
            rise[waiting] = slopes.along(waiting, priors[waiting, None])[:, 0]
            waiting = slopes.lengthen(waiting[rise[waiting] == 0], 2)
        priors *= per_input(rise.sign(), priors)
        weights = self._weights((rise.abs() / norms.clamp_min(TINY)).clamp_max(1), priors)
        unsure = rows[weights[rows] < 1]
        if not self.average:
            priors[unsure] = self._sample(slopes, unsure, priors, weights)
        elif len(unsure):
            both = torch.stack(
                [priors[unsure], unit(super()._estimate(slopes, unsure, iteration, norms))], 1
            )
            mix = slopes.along(unsure, both)
            mix[:, 0].clamp_(min=0)
            priors[unsure] = torch.einsum("nk,nk...->n...", mix, both)
        return priors[rows]

    def _weights(self, cosines: Tensor, like: Tensor) -> Tensor:
        """Return the prior's weight λ* ``(n,)``, given its estimated cosine with the gradient.

        With ``average``, the weight is 1 where the prior alone is good enough, and otherwise 0.
        """
        sides, full = self._sides(like), like[0].numel()
        size = like.shape[1] * math.prod(sides) if sides else full
        energy = min(1.0, ENERGY_FACTOR * size / full)
        if self.average:
            return (cosines.square() >= 2 * energy * self.probes / (size + self.probes - 1)).float()
        if sides:
            return subspace_weight(cosines, size, self.probes, energy)
        return full_space_weight(cosines, size, self.probes)
