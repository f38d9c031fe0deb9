"""The training objective of the fast generator.

It maximises the change in a surrogate's intermediate features, mostly on small crops, with the
perturbation held to its bound. Images are computed in bfloat16 where the hardware has it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from foolmeter.attacks.resources import Surrogate
from foolmeter.attacks.transforms import blend_epochs, random_crop, resize_and_pad
from foolmeter.core import spatial
from foolmeter.core.constraints import Constraint
from foolmeter.core.distortion import TINY
from foolmeter.core.features import Block, features, find_blocks
from foolmeter.core.jpeg import jpeg
from foolmeter.core.losses import soft_success
from foolmeter.core.streams import pick, uniform
from foolmeter.models.fast_generator import IMAGE_TILE, FastGenerator
from foolmeter.models.generator import stretch
from foolmeter.runtime.devices import mixed_precision

CROP = 128
SMALL_IMAGE = 64
FEATURE_DEPTHS = 0.55, 0.72
ZOOMS = 0.72, 1.05
JPEG_SHARE, JPEG_QUALITIES = 0.1, (60, 90)
PATTERN_STEPS, CROP_STEPS = 300, 2000
OUTPUT_WEIGHT = 0.3


def _is_large_image(shape: Sequence[int]) -> bool:
    return len(shape) == 3 and max(shape[1:]) > SMALL_IMAGE


def fast_batch(shape: Sequence[int], device: torch.device) -> int:
    """Return the batch size. On a CPU, many small steps learn faster than a few large ones."""
    if not _is_large_image(shape):
        return 32
    return 2 if device.type == "cpu" else 16


def fast_optimiser(network: FastGenerator) -> torch.optim.Optimizer:
    """Return Adam, with a higher learning rate for the patterns than for the layers."""
    tiles = [network.pattern, network.place]
    layers = [weight for layer in network.children() for weight in layer.parameters()]
    groups = [{"params": tiles, "lr": 0.03}, {"params": layers, "lr": 2e-3}]
    return torch.optim.Adam(groups, betas=(0.8, 0.99), fused=True)


@dataclass(frozen=True)
class _FeatureLayers:
    """The blocks of a surrogate whose outputs are compared.

    If ``zoom`` is set, ``model`` accepts crops, which must first be resized by that factor.
    """

    model: nn.Module
    blocks: list[Block]
    zoom: float | None = None

    def with_output(self) -> "_FeatureLayers":
        """Return a copy that also reads the model's own output, as its last block."""
        return replace(self, blocks=[*self.blocks, Block("output", self.model, 1.0)])

    @classmethod
    @torch.no_grad()
    def of(cls, surrogate: Surrogate, x: Tensor) -> "_FeatureLayers | None":
        """Choose the blocks nearest to `FEATURE_DEPTHS`, or return None if there are none."""
        every = find_blocks(surrogate.network, x)
        if not every:
            return None
        nearest = [min(every, key=lambda b: abs(b.depth - depth)) for depth in FEATURE_DEPTHS]
        blocks = [block for block in every if block in nearest]
        body, zoom = surrogate.for_crops(x, round(CROP * ZOOMS[0])) or (surrogate.network, None)
        return cls(body, blocks, zoom)


def _zoomed(sides: Sequence[int], zoom: float) -> list[int]:
    """Scale ``sides`` to multiples of 8, since each new size makes convolutions plan afresh."""
    return [max(8, 8 * round(side * zoom / 8)) for side in sides]


class FastLoss:
    """The loss of one training step, on a batch ``(n, channels, *axes)`` in the data's units.

    For large images without a target, the loss is the relative change in the surrogate's features,
    which transfers better and costs less than its output. The first `CROP_STEPS` steps use crops,
    and later ones use whole images and the output as well. Signals, small images and targeted
    training use the output alone. The surrogates take turns, one for each step.
    """

    def __init__(
        self,
        network: FastGenerator,
        surrogates: Sequence[Surrogate],
        constraint: Constraint,
        target: int | None,
        example: Tensor,
    ) -> None:
        self.network, self.constraint, self.target = network, constraint, target
        self.large = _is_large_image(example.shape[1:])
        by_features = self.large and target is None
        self.surrogates = [
            (s, _FeatureLayers.of(s, example) if by_features else None) for s in surrogates
        ]

    def __call__(self, x: Tensor, step: int, rng: torch.Generator) -> Tensor:
        surrogate, layers = self.surrogates[step % len(self.surrogates)]
        x = blend_epochs(x, rng) if x.ndim == 3 else x.flip(3) if pick(2, rng) else x
        if layers is not None and step >= CROP_STEPS:
            x, layers = x[: len(x) // 2], layers.with_output()
        elif layers is not None and layers.zoom is not None:
            side = max(CROP, 8 << self.network.depth)
            x = torch.cat([random_crop(one, side, rng) for one in x.split(1)])
        with mixed_precision(x):
            output = self._generate(x, step, rng)
        adversarial = x + stretch(x, output, self.constraint)
        if layers is None:
            return self._by_output(surrogate, x, adversarial, rng)
        return self._by_features(surrogate, layers, torch.cat([x, adversarial]), rng)

    def _generate(self, x: Tensor, step: int, rng: torch.Generator) -> Tensor:
        if not self.large:
            return self.network(x)
        # At a fixed phase the pattern would learn to exploit the edges of the crop.
        phase = [2 * pick(IMAGE_TILE // 2, rng) for _ in x.shape[2:]]
        return self.network(x, phase, steering=min(1, max(0, step / PATTERN_STEPS - 1)))

    def _by_output(
        self, surrogate: Surrogate, x: Tensor, adversarial: Tensor, rng: torch.Generator
    ) -> Tensor:
        with mixed_precision(x):
            scores = surrogate.scores(
                resize_and_pad(adversarial, rng) if self.large else adversarial
            )
            with torch.no_grad():
                labels = (surrogate.scores(x) if self.target is None else scores).argmax(1)
        return -soft_success(scores.float(), labels, self.target).mean()

    def _by_features(
        self, surrogate: Surrogate, layers: _FeatureLayers, pair: Tensor, rng: torch.Generator
    ) -> Tensor:
        """Compare features after a random resize and sometimes JPEG, as a deployed model may do."""
        if uniform(0, 1, rng) < JPEG_SHARE:
            pair = jpeg(pair, round(uniform(*JPEG_QUALITIES, rng)))
        sides = pair.shape[2:]
        pair = spatial.resize(pair, _zoomed(sides, (layers.zoom or 1) * uniform(*ZOOMS, rng)))
        clean, adversarial = (pair if layers.zoom else spatial.resize(pair, sides)).chunk(2)
        with mixed_precision(pair):
            with torch.no_grad():
                befores = features(layers.model, layers.blocks, clean)
            afters = features(layers.model, layers.blocks, adversarial)
        gains = []
        if layers.blocks[-1].module is layers.model:
            was, now = (surrogate.read(outputs.pop().float()) for outputs in (befores, afters))
            gains.append(OUTPUT_WEIGHT * soft_success(now, was.argmax(1)).mean())
        gains += [
            (after - before).float().square().mean()
            / before.float().square().mean().clamp_min(TINY)
            for before, after in zip(befores, afters, strict=True)
        ]
        return -torch.stack(gains).sum()
