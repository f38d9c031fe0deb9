"""The set of allowed perturbations: a norm ball, cut by any subspaces and the domain's bounds."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from foolmeter.core import distortion
from foolmeter.core.distortion import TINY
from foolmeter.core.domain import Domain
from foolmeter.core.rounding import to_float32_grid, to_pixel_grid
from foolmeter.core.spatial import delay, in_parts, per_input
from foolmeter.core.streams import signs
from foolmeter.core.subspaces import Subspace

NORMS = {"linf": distortion.linf, "l2": distortion.l2}
CLIPPING_ROUNDS = 6


@dataclass(frozen=True)
class Constraint:
    """``eps`` is in the data's units, or with ``relative`` a share of each input's own norm.

    With ``quoted_for``, an L2 ``eps`` holds for inputs of that many values, and others get the
    same RMS. ``jitter`` is the most samples by which the perturbation may land early or late.
    """

    domain: Domain
    norm: str
    eps: float
    relative: bool = False
    quoted_for: int | None = None
    subspaces: tuple[Subspace, ...] = ()
    jitter: int = 0

    def scaled(self, factor: float) -> "Constraint":
        return replace(self, eps=self.eps * factor)

    def size(self, change: Tensor) -> Tensor:
        """Each input's norm, shaped to broadcast against the batch."""
        return per_input(NORMS[self.norm](change), change)

    def radius(self, x: Tensor) -> Tensor:
        """Each input's bound, shaped to broadcast against the batch."""
        if self.relative:
            return self.eps * self.size(x)
        growth = (x[0].numel() / self.quoted_for) ** 0.5 if self.quoted_for else 1.0
        return per_input(x.new_full((len(x),), self.eps * growth), x)

    def unit(self, change: Tensor) -> Tensor:
        return change / self.size(change).clamp_min(TINY)

    def restrict(self, change: Tensor) -> Tensor:
        for subspace in self.subspaces:
            change = subspace(change)
        return change

    def leak(self, change: Tensor) -> Tensor:
        """The share of each perturbation's energy that lies outside the subspaces."""
        outside = distortion.l2(change - self.restrict(change))
        return (outside / distortion.l2(change).clamp_min(TINY)).square()

    def steepest(self, gradient: Tensor) -> Tensor:
        """The direction of norm 1 that climbs fastest. `project` restores the subspaces."""
        if self.norm == "linf" and not self.subspaces:
            return gradient.sign()
        # Dividing by the peak first keeps the squares of a tiny gradient from underflowing.
        peak = per_input(distortion.linf(gradient), gradient)
        gradient = self.restrict(gradient / peak.clamp_min(TINY))
        return gradient.sign() if self.norm == "linf" else self.unit(gradient)

    def project(self, x: Tensor, change: Tensor, radius: Tensor | None = None) -> Tensor:
        """An allowed perturbation near ``change``. One that is allowed already stays as it is.

        The norm and the domain's bounds always hold. Clipping an image may leak out of a subspace.
        ``radius`` stands in for each input's own bound.
        """
        radius = self.radius(x) if radius is None else radius
        change = self.restrict(change)
        if self.norm == "linf":
            change = self._clip_peaks(change, radius)
        if self.norm == "l2" or self.subspaces:
            change = change * (radius / self.size(change).clamp_min(TINY)).clamp_max(1)
        return self.domain.clip(x + change) - x if self.domain.is_image else change

    def fill(self, x: Tensor, direction: Tensor) -> Tensor:
        """The largest allowed perturbation along ``direction``, differentiably."""
        change = self.restrict(direction)
        # The second pass wins back most of what clipping to an image's bounds took.
        for _ in range(2 if self.domain.is_image else 1):
            change = self.domain.clip(x + self.unit(change) * self.radius(x)) - x
        return change

    def draw(self, x: Tensor, rng: torch.Generator) -> Tensor:
        """Random signs of the full size."""
        return in_parts(self.saturate, x, signs(x.shape, rng).to(x))

    def saturate(self, x: Tensor, direction: Tensor) -> Tensor:
        """One step of the full size in the steepest direction."""
        change = self.steepest(direction) * self.radius(x)
        return self.fill(x, change) if self.norm == "l2" else self.project(x, change)

    def land(self, change: Tensor, rng: torch.Generator) -> Tensor:
        """The perturbation as it arrives: each rolled by its own random delay, under jitter."""
        if not self.jitter:
            return change
        return delay(
            change, torch.randint(-self.jitter, self.jitter + 1, (len(change),), generator=rng)
        )

    def settle(self, x: Tensor, change: Tensor, radius: Tensor | None = None) -> Tensor:
        """The adversarial input itself: projected, and exactly storable without passing eps."""
        return in_parts(self._settle, x, change, self.radius(x) if radius is None else radius)

    def _settle(self, x: Tensor, change: Tensor, radius: Tensor) -> Tensor:
        change = self.project(x, change.nan_to_num(0.0, 0.0, 0.0), radius)
        if self.domain.is_image:
            return to_pixel_grid(x, change, radius, self.norm)
        return to_float32_grid(x, change)

    def _clip_peaks(self, change: Tensor, radius: Tensor) -> Tensor:
        if not self.subspaces:
            return change.clamp(-radius, radius)
        # Clipping leaves the subspace and returning to it grows new peaks, so alternate. Taking
        # off twice the excess converges in far fewer rounds than plain clipping does.
        for _ in range(CLIPPING_ROUNDS):
            change = change - 1.9 * self.restrict(change - change.clamp(-radius, radius))
        return change
