"""Train a generator until its loss levels off.

The loss of one small batch is too noisy to show that, so it is measured on fixed images.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from foolmeter.attacks.generative.paper import PaperLoss
from foolmeter.attacks.generative.training import GeneratorTraining, fit_generator
from foolmeter.core.losses import soft_success
from foolmeter.core.training import LATE_SHARE, TrainingLength
from foolmeter.models.generator import Generator, GeneratorSpec
from foolmeter.models.paper_generators import Standardised
from foolmeter.papers.wgap.study import ImageStudy

FIRST_CHECK, STEPS_BETWEEN_CHECKS = 50, 250
CHECKED_IMAGES, IMAGES_AT_ONCE = 256, 64


def is_level(losses: Mapping[int, float]) -> bool:
    """Say whether the last quarter of the steps gave under a tenth of the whole fall in loss.

    ``losses`` maps numbers of steps to the loss after that many.
    """
    last = max(losses)
    earlier = max((steps for steps in losses if steps <= 0.75 * last), default=min(losses))
    whole = losses[min(losses)] - losses[last]
    return whole > 0 and losses[earlier] - losses[last] < LATE_SHARE * whole


def fit_until_level(
    study: ImageStudy, blueprint: GeneratorSpec, training: GeneratorTraining, checkpoint: Path
) -> Generator:
    """Train for the size's fewest steps, and then until the loss is level or the most are done.

    The losses are stored beside the cells, so that a resumed run stops where an unbroken one would.
    """
    fewest, most = study.settings.steps[blueprint.recipe], study.settings.most_steps
    if blueprint.recipe == "paper":
        blueprint = _ChannelsFirst(**vars(blueprint))
    name = f"cells/losses-{checkpoint.stem}"
    stored = study.store.get(name) if checkpoint.exists() else {}
    losses = {int(steps): float(loss) for steps, loss in stored.items()}
    checks = [FIRST_CHECK, *range(fewest - STEPS_BETWEEN_CHECKS, most + 1, STEPS_BETWEEN_CHECKS)]
    for steps in (one for one in checks if one >= max(losses, default=0)):
        generator = fit_generator(blueprint, training, TrainingLength(steps=steps), checkpoint)
        if steps not in losses:
            losses[steps] = _loss(generator, training)
            study.store.put(name, {str(key): np.array(loss) for key, loss in losses.items()})
        if levelled := steps >= fewest and is_level(losses):
            break
    generator.training |= {"levelled": levelled, "losses": losses}
    return generator


@torch.no_grad()
def _loss(generator: Generator, training: GeneratorTraining) -> float:
    """Return the loss of the generator's own recipe on the first few training images."""
    data, network, (surrogate,) = training.data, generator.network, training.surrogates
    assert isinstance(network, Standardised)
    published = PaperLoss(network, [surrogate.scores], data.domain, training.paper_budget, None)

    def loss(x: Tensor) -> Tensor:
        if generator.blueprint.recipe == "paper":
            return published(x, 0, torch.Generator())
        return -soft_success(surrogate.scores(generator(x)), surrogate.scores(x).argmax(1)).mean()

    images = data.read(np.arange(min(len(data), CHECKED_IMAGES))).to(training.device)
    return float(torch.stack([loss(x) for x in images.split(IMAGES_AT_ONCE)]).mean())


class _ChannelsFirst(GeneratorSpec):
    """Builds the network in torch's default layout, in which it trains faster on small images."""

    def build(self, weights: Collection[str] | None = None) -> Standardised:
        network = super().build(weights)
        for weight in network.parameters():
            weight.data = weight.data.contiguous()
        return network
