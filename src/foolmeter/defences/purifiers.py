"""Train the two networks that clean an input: ComDefend and the guided denoiser."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.attacks.ascent import ONE_STEP, Ascent, Goal
from foolmeter.attacks.resources import Scorer, Surrogate
from foolmeter.attacks.transforms import random_crop
from foolmeter.core import spatial
from foolmeter.core.distortion import TINY, dot
from foolmeter.core.features import features, find_blocks
from foolmeter.core.records import FAILED
from foolmeter.core.streams import gaussian_like, pick, stream
from foolmeter.core.training import Trained
from foolmeter.defences.comdefend import TILE, ComDefendNetwork
from foolmeter.defences.schedule import DefenceTraining

RATE = 3e-3
CODE_PENALTY = 1e-4
# More noise than this removes more of an attack, and more of the image.
INPUT_NOISE, NOISE_WIDTH = 17 / 255, 0.85
IMAGES_PER_STEP, TILES_PER_IMAGE = 4, 2
CROP, CROPS_PER_GROUP, SMALL_INPUTS_PER_GROUP = 128, 4, 32
ATTACK_STEPS = (1, 1, 2, 1, 1, 1, 1, 4)
STEPS_PER_GROUP, GROUPS_KEPT = 8, 256
WARM_UP, SLOPE_WEIGHT = 0.8, 6.0


def train_comdefend(network: ComDefendNetwork, training: DefenceTraining) -> Trained:
    """Train ComDefend to rebuild tiles of images. The small size also learns to drop noise."""

    def loss(rng: torch.Generator, share: float, step: int) -> Tensor:
        images = spatial.extend_to_multiple(training.draw(IMAGES_PER_STEP, rng)[1], TILE)
        tiles = torch.cat([random_crop(images, TILE, rng) for _ in range(TILES_PER_IMAGE)])
        grain = spatial.blur(gaussian_like(tiles, rng), 7, NOISE_WIDTH)
        code = network.code(tiles + network.small * INPUT_NOISE * grain / grain.std())
        return F.mse_loss(network.decode(code), tiles) + CODE_PENALTY * code.square().mean()

    return training.train(network, loss, RATE)


def train_denoiser(
    network: nn.Module, guide: Surrogate, by: str, small: bool, training: DefenceTraining
) -> Trained:
    """Train the denoiser to make attacked inputs look like their originals to the ``guide`` model.

    ``by`` is ``feature``, ``logit`` or ``pixel``, and says where the two are compared. The small
    size also penalises the first-order effect of the remaining error on the model's loss. That
    needs no pass through the model, so for most of the training it takes the place of the guided
    loss.
    """
    outputs = _GuideOutputs.of(
        guide, by, training.data.read([0], training.data.shape[1:]).to(training.device)
    )

    @lru_cache(GROUPS_KEPT)
    def group(number: int) -> _Examples:
        return _examples(training, outputs, number)

    def loss(rng: torch.Generator, share: float, step: int) -> Tensor:
        made = 2 + step // STEPS_PER_GROUP
        x, change, slope = group(made - 1 - pick(min(made, GROUPS_KEPT), rng))
        sizes = spatial.per_input(2 * torch.rand(len(x), generator=rng), x).to(x)
        cleaned = network(training.data.domain.clip(x + sizes * change))
        terms = []
        if small:
            terms.append((cleaned - x).square().mean().sqrt() / change.std().clamp_min(TINY))
            terms += [] if by == "pixel" else [SLOPE_WEIGHT * dot(slope, cleaned - x).abs().mean()]
        if not small or share >= WARM_UP:
            with torch.no_grad():
                wanted = outputs.compared(x)
            terms.append(
                F.l1_loss(outputs.compared(cleaned), wanted) / wanted.std().clamp_min(TINY)
            )
        return torch.stack(terms).sum()

    return training.train(network, loss, RATE)


@dataclass(frozen=True)
class _GuideOutputs:
    """Functions from a batch to the model's ``scores``, and to the values that are ``compared``.

    With ``crops``, both take crops of `CROP` pixels a side in place of whole images.
    """

    scores: Scorer
    compared: Scorer
    crops: bool

    @classmethod
    @torch.no_grad()
    def of(cls, guide: Surrogate, by: str, x: Tensor) -> "_GuideOutputs":
        large = x.ndim == 4 and min(x.shape[2:]) > CROP
        model, zoom = (large and guide.for_crops(x, CROP)) or (guide.network, None)

        def sized(batch: Tensor) -> Tensor:
            return spatial.resize(batch, [round(CROP * zoom)] * 2) if zoom else batch

        def logits(batch: Tensor) -> Tensor:
            values = guide.read(model(sized(batch)))
            return values - values.mean(1, keepdim=True)

        last = find_blocks(model, sized(x))[-1:] if by == "feature" else []

        def compared(batch: Tensor) -> Tensor:
            if last:
                return features(model, last, sized(batch))[0]
            return batch if by == "pixel" else logits(batch)

        return cls(logits, compared, zoom is not None)


class _Examples(NamedTuple):
    """Clean inputs ``x``, a perturbation ``change`` for each, and the gradient of the model's loss.

    That gradient is ``slope``. It is scaled so that FGSM at eps raises the loss by 1.
    """

    x: Tensor
    change: Tensor
    slope: Tensor


def _examples(training: DefenceTraining, outputs: _GuideOutputs, number: int) -> _Examples:
    """Attack a few random inputs at eps, in 1 to 4 steps. One in eight gets noise instead."""
    rng, bound = stream(training.seed, "examples", number), training.constraint
    large = training.data.domain.is_image and min(training.data.shape[1:]) > CROP / 2
    x = training.draw(CROPS_PER_GROUP if large else SMALL_INPUTS_PER_GROUP, rng)[1]
    x = x.flip(3) if x.ndim == 4 and pick(2, rng) else x
    if outputs.crops:
        if bound.norm == "l2":
            bound = replace(bound, quoted_for=bound.quoted_for or x[0].numel())
        x = torch.cat([random_crop(one, CROP, rng) for one in x.split(1)])
    goal = Goal(outputs.scores, torch.full((len(x),), FAILED, device=x.device))
    slope = ONE_STEP.gradient([goal], x, torch.zeros_like(x), bound, rng)
    change = bound.saturate(x, slope)
    slope = slope / spatial.per_input(dot(slope, change), x).clamp_min(TINY)
    if (steps := ATTACK_STEPS[number % len(ATTACK_STEPS)]) > 1:
        change = Ascent(steps, 1 / steps**0.5)([goal], x, bound, rng)
    noisy = spatial.per_input(torch.rand(len(x), generator=rng) < 1 / 8, x).to(x.device)
    return _Examples(x, torch.where(noisy, bound.draw(x, rng), change), slope)
