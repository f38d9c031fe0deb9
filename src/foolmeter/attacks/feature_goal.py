"""A goal on a surrogate's middle features, which other networks share more than its scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.attacks.ascent import Goal
from foolmeter.attacks.resources import Surrogate
from foolmeter.attacks.transforms import zoomed
from foolmeter.core import distortion, spatial
from foolmeter.core.distortion import TINY
from foolmeter.core.features import Block, features, find_blocks, nearest_blocks, run_with_features
from foolmeter.core.streams import uniform

DEPTH = 0.45
ZOOMS = 0.7, 0.95
# A probe lies this far from the clean image, as an RMS on the scale from 0 to 1.
PROBE_RMS = 0.035


@dataclass(frozen=True)
class MiddleFeatures:
    """The block of a surrogate that is nearest to `DEPTH`, and how images are brought to it.

    Attributes:
        surrogate: The attacker's model.
        model: Its network, without its own resizing where that can be bypassed.
        block: The block whose output is attacked.
        sides: The height and width at which ``model`` normally sees an image.
        any_size: Whether ``model`` takes smaller images too, which then cost less.
    """

    surrogate: Surrogate
    model: nn.Module
    block: Block
    sides: Sequence[int]
    any_size: bool

    @classmethod
    @torch.no_grad()
    def of(cls, surrogate: Surrogate, x: Tensor) -> "MiddleFeatures | None":
        """Return the surrogate's middle for images like ``x``, or None if it has no such block."""
        model, sides = surrogate.unresized or (surrogate.network, x.shape[2:])
        x = spatial.resize(x[:1], sides)
        for block in nearest_blocks(find_blocks(model, x), [DEPTH]):
            try:
                small = run_with_features(model, block, zoomed(x, sides, ZOOMS[0]))[1]
                any_size = small.ndim == 4 and small.shape[1] == block.shape[0]
            except (RuntimeError, AssertionError, ValueError):  # it insists on one size
                any_size = False
            return cls(surrogate, model, block, sides, any_size)
        return None

    def goal(self, by_scores: Goal, x: Tensor, probes: int, rng: torch.Generator) -> Goal:
        """Return the goal of moving the features of ``x`` in the way that serves ``by_scores``.

        Its scores are those of two classes, of which the second is the progress that was made.
        """
        weights = self._importance(by_scores, x, probes, rng)

        def progress(images: Tensor) -> Tensor:
            (found,) = features(self.model, [self.block], self._shrunk(images, rng))
            total = (found * _resampled(weights, found.shape[1:])).flatten(1).sum(1)
            return F.pad(total[:, None], (1, 0))

        return Goal(progress, torch.zeros_like(by_scores.labels))

    @torch.enable_grad()
    def _importance(self, by_scores: Goal, x: Tensor, probes: int, rng: torch.Generator) -> Tensor:
        """Average the loss's gradient by the features over ``x`` and adversarial probes near it.

        What is peculiar to the surrogate changes from probe to probe, and cancels. The result is
        divided by the size of the features, so that several surrogates count alike.
        """
        probe, total, sizes = x, x.new_zeros(len(x), *self.block.shape), []
        for left in reversed(range(probes)):
            probe = probe.detach().requires_grad_()
            output, found = run_with_features(self.model, self.block, self._shrunk(probe, rng))
            loss = by_scores.loss(self.surrogate.read(output))
            gradients = torch.autograd.grad(loss, [found, probe] if left else [found])
            total += _unit(_resampled(gradients[0], self.block.shape))
            sizes.append(_norm(found.detach()))
            if left:
                probe = x + PROBE_RMS * x[0].numel() ** 0.5 * _unit(gradients[1])
        return _unit(total) / sizes[0]

    def _shrunk(self, x: Tensor, rng: torch.Generator) -> Tensor:
        small = zoomed(x, self.sides, uniform(*ZOOMS, rng))
        return small if self.any_size else spatial.resize(small, self.sides)


def _resampled(maps: Tensor, shape: Sequence[int]) -> Tensor:
    return maps if maps.shape[1:] == shape else F.interpolate(maps, shape[1:], mode="bilinear")


def _norm(x: Tensor) -> Tensor:
    return spatial.per_input(distortion.l2(x), x).clamp_min(TINY)


def _unit(x: Tensor) -> Tensor:
    x = x.nan_to_num(0.0, 0.0, 0.0)
    return x / _norm(x)
