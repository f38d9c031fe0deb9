"""Choose queries by varying the audited inputs and moving them onto the substitute's boundary."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from foolmeter.attacks.ascent import VALUES_PER_PASS
from foolmeter.attacks.resources import AttackerResources
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.core import spatial
from foolmeter.core.distortion import TINY, l2
from foolmeter.core.streams import gaussian_like
from foolmeter.data.splits import shuffled
from foolmeter.models.committee import Committee
from foolmeter.models.covariance import matrix_power, mean_covariance

FEWEST_ORIGINALS = 128
NOISE_WIDTH = 2.0
# The first labels improve the substitute most, so rounds stay small until there are this many.
SLOW_START = 400


def real_inputs(resources: AttackerResources, count: int, rng: torch.Generator) -> Tensor:
    """Draw ``count`` of the audited inputs, which the attacker must see in order to perturb them.

    If there are fewer than `FEWEST_ORIGINALS` of those, the attacker's pool makes up the number.
    """
    pool = resources.audited.take(np.arange(0)) if resources.pool is None else resources.pool
    spare = min(len(pool), max(0, FEWEST_ORIGINALS - len(resources.audited)))
    total = len(resources.audited) + spare
    drawn = shuffled(total, rng)[np.arange(count) % total] - spare
    sources = (resources.audited, drawn[drawn >= 0]), (pool, drawn[drawn < 0] + spare)
    parts = [data.read(rows, resources.audited.shape[1:]) for data, rows in sources if len(rows)]
    return torch.cat(parts).to(resources.device)


def remix(x: Tensor, strength: float, rng: torch.Generator) -> Tensor:
    """Mix the channels of ``(n, channels, times)`` at random, which changes their covariance.

    The mixing is done on whitened channels, so weak spatial directions change as much as strong
    ones.
    """
    centre = x.mean((0, 2), keepdim=True)
    covariance, channels = mean_covariance(x - centre), x.shape[1]
    random = torch.randn(len(x), channels, channels, generator=rng).to(x)
    stretch = torch.linalg.matrix_exp(strength * (random + random.mT) / (2 * channels) ** 0.5)
    mixing = matrix_power(covariance, 0.5) @ stretch @ matrix_power(covariance, -0.5)
    return centre + mixing @ (x - centre)


@torch.enable_grad()
def onto_boundary(model: nn.Module, x: Tensor, steps: int) -> Tensor:
    """Move each input onto the boundary between its two best classes, by Newton's method."""
    rivals, reach = None, l2(x - x.mean(spatial.trailing(x), keepdim=True)) / 2
    for _ in range(steps):
        scores = model(x := x.detach().requires_grad_())
        rivals = scores.topk(2).indices if rivals is None else rivals
        gap = scores.gather(1, rivals).diff()[:, 0]
        gradient = torch.autograd.grad(gap.sum(), x)[0].nan_to_num(0.0, 0.0, 0.0)
        slope = l2(gradient).clamp_min(TINY)
        distance = (gap.detach() / slope).clamp(-reach, reach)
        x = x.detach() - spatial.per_input(distance, x) * (gradient / spatial.per_input(slope, x))
    return x


@dataclass(frozen=True)
class NearBoundary:
    """foolmeter's own `QueryStrategy`, which asks about varied inputs on the boundary.

    Inputs with remixed channels reveal a model that reads band power, and inputs with smooth noise
    reveal one that reads waveforms. Noise hides the weak directions that the first kind relies on,
    so it is added only to a share of the queries, which follows the committee's weight on
    waveforms. ``noise`` is in standard deviations of the data.
    """

    first: int | None = 50
    smallest_round: int = 30
    largest_round: int = 2048
    stretch: float = 0.45
    noise: float = 0.7
    newton_steps: int = 2

    def first_size(self, budget: int) -> int:
        return min(budget // 2, self.first or budget)

    def keep(self, first: Labelled) -> Labelled:
        return first

    def round_size(self, known: Labelled, spent: int) -> int:
        return min(
            max(self.smallest_round, spent // (8 if spent < SLOW_START else 3)), self.largest_round
        )

    def queries(
        self,
        model: nn.Module,
        known: Labelled,
        count: int,
        resources: AttackerResources,
        rng: torch.Generator,
    ) -> Tensor:
        return self.around(real_inputs(resources, count, rng), model, resources, rng)

    def around(
        self, x: Tensor, model: nn.Module, resources: AttackerResources, rng: torch.Generator
    ) -> Tensor:
        """Return one query for each input of ``x``, in the same shape and unit."""
        count, share = len(x), 0.5
        scale = (x - x.mean(spatial.trailing(x), keepdim=True)).std()
        if isinstance(committee := getattr(model, "network", None), Committee):
            x = remix(x, self.stretch, rng)
            share = float(committee.waveform_share.clamp(0.1, 0.9))
        noise = spatial.blur(gaussian_like(x, rng), 13, NOISE_WIDTH)
        noisy = spatial.per_input(torch.rand(count, generator=rng) < share, x).to(x)
        x = resources.audited.domain.clip(x + noisy * noise * (self.noise * scale / noise.std()))
        parts = x.split(max(1, VALUES_PER_PASS // x[0].numel()))
        return torch.cat([onto_boundary(model, part, self.newton_steps) for part in parts])
