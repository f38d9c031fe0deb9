"""Our training objective: upset a surrogate's middle layers, on small crops, under a hard bound."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from foolmeter.attacks.base import Surrogate
from foolmeter.attacks.transforms import blend_epochs, random_crop, resize_and_pad
from foolmeter.core import spatial
from foolmeter.core.constraints import Constraint
from foolmeter.core.devices import mixed_precision
from foolmeter.core.distortion import TINY
from foolmeter.core.features import Block, features, find_blocks
from foolmeter.core.jpeg import jpeg
from foolmeter.core.losses import soft_success
from foolmeter.core.streams import pick, uniform
from foolmeter.models.fast_generator import IMAGE_TILE, FastGenerator
from foolmeter.models.generator import stretch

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
    """On a CPU, many small steps teach more per second than a few large ones."""
    if not _is_large_image(shape):
        return 32
    return 2 if device.type == "cpu" else 16


def fast_optimiser(network: FastGenerator) -> torch.optim.Optimizer:
    tiles = [network.pattern, network.place]
    layers = [weight for layer in network.children() for weight in layer.parameters()]
    groups = [{"params": tiles, "lr": 0.03}, {"params": layers, "lr": 2e-3}]
    return torch.optim.Adam(groups, betas=(0.8, 0.99), fused=True)


@dataclass(frozen=True)
class _Probe:
    """How a surrogate's features are read. With ``zoom``, ``model`` takes crops at that scale."""

    model: nn.Module
    blocks: list[Block]
    zoom: float | None = None

    def with_output(self) -> "_Probe":
        """Read the model's own output too, as its last block."""
        return replace(self, blocks=[*self.blocks, Block("output", self.model, 1.0)])

    @classmethod
    @torch.no_grad()
    def of(cls, surrogate: Surrogate, x: Tensor) -> "_Probe | None":
        every = find_blocks(surrogate.network, x)
        if not every:
            return None
        nearest = [min(every, key=lambda b: abs(b.depth - depth)) for depth in FEATURE_DEPTHS]
        blocks = [block for block in every if block in nearest]
        body, zoom = surrogate.for_crops(x, round(CROP * ZOOMS[0])) or (surrogate.network, None)
        return cls(body, blocks, zoom)


def _zoomed(sides: Sequence[int], zoom: float) -> list[int]:
    """Sizes come in steps of 8, as each new one makes the convolutions plan afresh."""
    return [max(8, 8 * round(side * zoom / 8)) for side in sides]


class FastLoss:
    """Large untargeted images are scored by features, which transfer better and cost less.

    That starts on crops, and goes on with whole images and the surrogate's output as well.
    Signals, small images and targeted training are scored by the output alone.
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
        self.teachers = [(s, _Probe.of(s, example) if by_features else None) for s in surrogates]

    def __call__(self, x: Tensor, step: int, rng: torch.Generator) -> Tensor:
        surrogate, probe = self.teachers[step % len(self.teachers)]
        x = blend_epochs(x, rng) if x.ndim == 3 else x.flip(3) if pick(2, rng) else x
        if probe is not None and step >= CROP_STEPS:
            x, probe = x[: len(x) // 2], probe.with_output()
        elif probe is not None and probe.zoom is not None:
            side = max(CROP, 8 << self.network.depth)
            x = torch.cat([random_crop(one, side, rng) for one in x.split(1)])
        with mixed_precision(x):
            output = self._generate(x, step, rng)
        adversarial = x + stretch(x, output, self.constraint)
        if probe is None:
            return self._by_output(surrogate, x, adversarial, rng)
        return self._by_features(surrogate, probe, torch.cat([x, adversarial]), rng)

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
        self, surrogate: Surrogate, probe: _Probe, pair: Tensor, rng: torch.Generator
    ) -> Tensor:
        """Through a random resize and, now and then, JPEG, as a deployed model may apply them."""
        if uniform(0, 1, rng) < JPEG_SHARE:
            pair = jpeg(pair, round(uniform(*JPEG_QUALITIES, rng)))
        sides = pair.shape[2:]
        pair = spatial.resize(pair, _zoomed(sides, (probe.zoom or 1) * uniform(*ZOOMS, rng)))
        clean, adversarial = (pair if probe.zoom else spatial.resize(pair, sides)).chunk(2)
        with mixed_precision(pair):
            with torch.no_grad():
                befores = features(probe.model, probe.blocks, clean)
            afters = features(probe.model, probe.blocks, adversarial)
        gains = []
        if probe.blocks[-1].module is probe.model:
            was, now = (surrogate.read(outputs.pop().float()) for outputs in (befores, afters))
            gains.append(OUTPUT_WEIGHT * soft_success(now, was.argmax(1)).mean())
        gains += [
            (after - before).float().square().mean()
            / before.float().square().mean().clamp_min(TINY)
            for before, after in zip(befores, afters, strict=True)
        ]
        return -torch.stack(gains).sum()
