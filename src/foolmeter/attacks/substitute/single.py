"""Train the substitute of the published methods, which is one network of a named architecture."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from foolmeter.attacks.resources import AttackerResources
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.attacks.substitute.loop import Trainer
from foolmeter.core.spatial import resize
from foolmeter.core.streams import seeded
from foolmeter.models.classifier import Card, Classifier
from foolmeter.models.fitting import BATCH, Schedule, fit
from foolmeter.models.graphs import Graphed

# Random initial weights linger in the input gradient, which is all that an attack uses.
INITIAL_SCALE = 0.15
RATE = 5e-3
PASSES, IMAGE_PASSES = 20, 60
FEWEST_STEPS = 50


def shrink(model: nn.Module) -> None:
    """Multiply every filter and weight matrix of the model by `INITIAL_SCALE`, in place."""
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim > 1:
                weight.mul_(INITIAL_SCALE)


def schedule_for(new: int, passes: int = PASSES, fewest: int = FEWEST_STEPS) -> Schedule:
    """Return a schedule whose steps are proportional to the number of ``new`` labels.

    The time of a whole run is then linear in its budget.
    """
    return Schedule(max(fewest, math.ceil(passes * new / BATCH)), RATE, anneal=True)


@dataclass(frozen=True)
class SingleNetwork:
    """The `SubstituteKind` that is one network. Each round goes on from its last weights."""

    architecture: str

    def build(self, resources: AttackerResources) -> Classifier:
        return Classifier(Card.for_data(self.architecture, resources.audited)).to(resources.device)

    def encode(self, resources: AttackerResources, x: Tensor) -> Tensor:
        return resize(x, Card.for_data(self.architecture, resources.audited).shape[1:])

    def start(
        self, first: Labelled, resources: AttackerResources, rng: torch.Generator
    ) -> tuple[nn.Module, Trainer]:
        with seeded(rng):
            model = self.build(resources)
        model.set_scaling(first.x)
        passes = IMAGE_PASSES if resources.audited.domain.is_image else PASSES
        if not resources.audited.domain.is_image:
            shrink(model)

        graphed = Graphed(model)

        def train(known: Labelled, new: int) -> None:
            fit(graphed, (known.x, known.y), schedule_for(new, passes), rng)

        return model, train
