"""The training objectives of the fast generator, whose perturbation always fills its bound.

Images are computed in bfloat16 where the hardware has it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.attacks.generative.evidence import Evidence
from foolmeter.attacks.resources import Surrogate
from foolmeter.attacks.transforms import blend_epochs, crop_around, resize_and_pad, zoomed
from foolmeter.core import spatial
from foolmeter.core.constraints import Constraint
from foolmeter.core.distortion import TINY
from foolmeter.core.features import Block, features, find_blocks, nearest_blocks
from foolmeter.core.jpeg import jpeg
from foolmeter.core.losses import soft_success
from foolmeter.core.streams import pick, uniform
from foolmeter.models.fast_generator import IMAGE_TILE, FastGenerator, is_large_image
from foolmeter.models.focused_generator import FocusedGenerator
from foolmeter.models.generator import stretch
from foolmeter.runtime.devices import mixed_precision

CROP = 144
FEATURE_DEPTHS = 0.63, 0.82, 0.93
ZOOMS = 0.78, 1.05
JPEG_SHARE, JPEG_QUALITIES = 0.1, (60, 90)
PATTERN_STEPS = 200
# Under an L2 bound, the perturbation is about this much stronger on the object than on average.
FOCUS_GAIN = 1.4
DISTANCE_WEIGHT = 0.5


def fast_batch(shape: Sequence[int], device: torch.device) -> int:
    """Return the batch size. On a CPU, many small steps learn faster than a few large ones."""
    if not is_large_image(shape):
        return 32
    return 2 if device.type == "cpu" else 16


def fast_optimiser(network: FastGenerator) -> torch.optim.Optimizer:
    """Return Adam, with a higher learning rate for the patterns than for the layers."""
    tiles = [network.pattern, network.place]
    layers = [weight for layer in network.children() for weight in layer.parameters()]
    groups = [{"params": tiles, "lr": 0.03}, {"params": layers, "lr": 2e-3}]
    return torch.optim.Adam(groups, betas=(0.8, 0.99), fused=True)


@dataclass(frozen=True)
class OutputLoss:
    """The loss on the surrogates' scores, for a batch ``(n, channels, *axes)`` in the data's units.

    It serves signals, small images and targeted training. The surrogates take turns, a step each.
    """

    network: FastGenerator
    surrogates: Sequence[Surrogate]
    constraint: Constraint
    target: int | None

    def __call__(self, x: Tensor, step: int, rng: torch.Generator) -> Tensor:
        surrogate, large = self.surrogates[step % len(self.surrogates)], is_large_image(x.shape[1:])
        x = blend_epochs(x, rng) if x.ndim == 3 else x.flip(3) if pick(2, rng) else x
        with mixed_precision(x):
            output = self.network(x, *_phase_and_steering(step, rng)) if large else self.network(x)
        adversarial = x + stretch(x, output, self.constraint)
        with mixed_precision(x):
            scores = surrogate.scores(resize_and_pad(adversarial, rng) if large else adversarial)
            with torch.no_grad():
                labels = (surrogate.scores(x) if self.target is None else scores).argmax(1)
        return -soft_success(scores.float(), labels, self.target).mean()


class FeatureLoss:
    """The loss for large images without a target, which has two parts that share no weights.

    The texture learns to change the surrogates' inner features on crops of the object, which
    transfers better and costs less than changing their scores. The saliency learns to predict the
    first surrogate's class activation map.
    """

    def __init__(
        self,
        network: FocusedGenerator,
        surrogates: Sequence[Surrogate],
        constraint: Constraint,
        example: Tensor,
    ) -> None:
        self.network, self.evidence = network, Evidence(surrogates[0], example)
        self.layers = [_FeatureLayers.of(one, example) for one in surrogates]
        self.by_output = OutputLoss(network, surrogates, constraint, None)
        self.on_object = constraint.scaled(FOCUS_GAIN if network.focused else 1)

    def __call__(self, x: Tensor, rows: list[int], step: int, rng: torch.Generator) -> Tensor:
        """Return the loss for the images ``x``, whose numbers in the training set are ``rows``."""
        layers = self.layers[step % len(self.layers)]
        if not layers.blocks:
            return self.by_output(x, step, rng)
        shares = self.evidence(x, rows)
        if pick(2, rng):
            x, shares = x.flip(3), shares.flip(3)
        loss = self._texture_loss(layers, x, shares, step, rng)
        if self.network.focused:
            predicted = self.network.saliency(self.network.standardise(x))
            loss = loss + F.cross_entropy(predicted.flatten(1), shares.flatten(1))
        return loss

    def _texture_loss(
        self, layers: "_FeatureLayers", x: Tensor, shares: Tensor, step: int, rng: torch.Generator
    ) -> Tensor:
        if layers.zoom is not None:
            x = crop_around(x, shares, max(CROP, 8 << self.network.depth), rng)
        with mixed_precision(x):
            output = self.network.unfocused(x, *_phase_and_steering(step, rng))
        pair = torch.cat([x, x + stretch(x, output, self.on_object)])
        # A deployed model may compress or resize what it is given.
        if uniform(0, 1, rng) < JPEG_SHARE:
            pair = jpeg(pair, round(uniform(*JPEG_QUALITIES, rng)))
        pair = zoomed(pair, x.shape[2:], (layers.zoom or 1) * uniform(*ZOOMS, rng))
        clean, adversarial = (pair if layers.zoom else spatial.resize(pair, x.shape[2:])).chunk(2)
        with mixed_precision(pair):
            with torch.no_grad():
                befores = features(layers.model, layers.blocks, clean)
            afters = features(layers.model, layers.blocks, adversarial)
        pairs = zip(befores, afters, strict=True)
        return torch.stack([_likeness(a.float(), b.float()) for a, b in pairs]).sum()


@dataclass(frozen=True)
class _FeatureLayers:
    """The blocks of a surrogate whose outputs are compared. It may have none.

    If ``zoom`` is set, ``model`` accepts crops, which must first be resized by that factor.
    """

    model: nn.Module
    blocks: list[Block]
    zoom: float | None

    @classmethod
    @torch.no_grad()
    def of(cls, surrogate: Surrogate, x: Tensor) -> "_FeatureLayers":
        """Choose the blocks that are nearest to `FEATURE_DEPTHS`."""
        blocks = nearest_blocks(find_blocks(surrogate.network, x), FEATURE_DEPTHS)
        body, zoom = surrogate.for_crops(x, round(CROP * ZOOMS[0])) or (surrogate.network, None)
        return cls(body, blocks, zoom)


def _likeness(before: Tensor, after: Tensor) -> Tensor:
    """Return the mean cosine of the features at each position, less their relative distance."""
    cosine = F.cosine_similarity(before, after, 1 if before.ndim == 4 else -1).mean()
    change, size = (one.flatten(1).norm(dim=1) for one in (after - before, before))
    return cosine - DISTANCE_WEIGHT * (change / size.clamp_min(TINY)).mean()


def _phase_and_steering(step: int, rng: torch.Generator) -> tuple[list[int], float]:
    """Shift the pattern at random, and let it settle before the network starts to alter it.

    At a fixed phase the pattern would learn to exploit the edges of the crop.
    """
    phase = [2 * pick(IMAGE_TILE // 2, rng) for _ in range(2)]
    return phase, min(1, max(0, step / PATTERN_STEPS - 1))
