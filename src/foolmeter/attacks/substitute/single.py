"""The substitute of the published methods: one network of a named architecture."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from foolmeter.attacks.base import Kit
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.attacks.substitute.loop import Teacher
from foolmeter.core.spatial import resize
from foolmeter.core.streams import seeded
from foolmeter.models.classifier import Card, Classifier
from foolmeter.models.fitting import BATCH, Regimen, fit
from foolmeter.models.graphs import Graphed

# Random initial weights linger in the input gradient, which is all that an attack uses.
INITIAL_SCALE = 0.15
RATE = 5e-3
PASSES, IMAGE_PASSES = 20, 60
FEWEST_STEPS = 50


def shrink(model: nn.Module) -> None:
    """Scale down every filter and weight matrix."""
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim > 1:
                weight.mul_(INITIAL_SCALE)


def regimen_for(new: int, passes: int = PASSES, fewest: int = FEWEST_STEPS) -> Regimen:
    """Steps in proportion to the new labels, so that a run's time is linear in its budget."""
    return Regimen(max(fewest, math.ceil(passes * new / BATCH)), RATE, anneal=True)


@dataclass(frozen=True)
class SingleNetwork:
    """It is warm-started in every round."""

    architecture: str

    def build(self, kit: Kit) -> Classifier:
        return Classifier(Card.for_data(self.architecture, kit.audited)).to(kit.device)

    def encode(self, kit: Kit, x: Tensor) -> Tensor:
        return resize(x, Card.for_data(self.architecture, kit.audited).shape[1:])

    def start(self, first: Labelled, kit: Kit, rng: torch.Generator) -> tuple[nn.Module, Teacher]:
        with seeded(rng):
            model = self.build(kit)
        model.set_scaling(first.x)
        passes = IMAGE_PASSES if kit.audited.domain.is_image else PASSES
        if not kit.audited.domain.is_image:
            shrink(model)

        graphed = Graphed(model)

        def train(known: Labelled, new: int) -> None:
            fit(graphed, (known.x, known.y), regimen_for(new, passes), rng)

        return model, train
