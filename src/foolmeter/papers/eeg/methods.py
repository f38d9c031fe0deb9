"""Query synthesis and the Jacobian method, with the paper's first set, rounds and training."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from foolmeter.attacks.resources import AttackerResources
from foolmeter.attacks.substitute.jacobian import JacobianQueries
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.attacks.substitute.loop import Trainer
from foolmeter.attacks.substitute.single import SingleNetwork
from foolmeter.attacks.substitute.synthesis import SynthesisQueries
from foolmeter.core.streams import seeded
from foolmeter.core.training import Trained
from foolmeter.models.fitting import BATCH, Schedule, fit
from foolmeter.models.graphs import Graphed
from foolmeter.papers.eeg.protocol import (
    BISECTIONS,
    JACOBIAN_STEP,
    SUBSTITUTE_WAIT,
    VALIDATION_SHARE,
    Training,
)


def fit_as_published(
    model: nn.Module, x: Tensor, y: Tensor, training: Training, wait: int, rng: torch.Generator
) -> Trained:
    """Train with Adam, class weights and early stopping.

    Every fourth row is held out for validation, so a row keeps its role as the set grows. The
    patience is lengthened to ``wait`` steps if it is shorter.
    """
    held = torch.arange(len(x), device=x.device) % round(1 / VALIDATION_SHARE) == 1
    per_pass = math.ceil(int((~held).sum()) / BATCH)
    patience = max(training.patience, math.ceil(wait / per_pass))
    schedule = Schedule(training.passes * per_pass, training.rate, patience=patience)
    return fit(model, (x[~held], y[~held]), schedule, rng, (x[held], y[held]))


@dataclass(frozen=True)
class EarlyStopped(SingleNetwork):
    """A substitute that is trained with early stopping, and warm-started in each round.

    ``pretrained`` holds the weights after S0, if the other method has trained them already.
    """

    training: Training
    pretrained: dict[str, Tensor] | None = None
    trainings: list[Trained] = field(default_factory=list)

    def start(
        self, first: Labelled, resources: AttackerResources, rng: torch.Generator
    ) -> tuple[nn.Module, Trainer]:
        with seeded(rng):
            model = self.build(resources).eval()
        if self.pretrained is not None:
            model.load_state_dict(self.pretrained)

        graphed = Graphed(model)

        def train(known: Labelled, new: int) -> None:
            if self.pretrained is None or len(known) > len(first):
                done = fit_as_published(
                    graphed, known.x, known.y, self.training, SUBSTITUTE_WAIT, rng
                )
                self.trainings.append(done)

        return model, train


@dataclass(frozen=True)
class PublishedQueries:
    """The queries of ``method``, which is "jacobian" or "synthesis", as the paper schedules them.

    All ``labelled`` epochs of group B are labelled first, and each class is then cut to ``each``.
    A Jacobian round doubles the set. A round of synthesis adds ``round`` epochs, the paper's n_max.
    """

    method: str
    labelled: int
    each: int
    round: int
    spread: float

    def first_size(self, budget: int) -> int:
        return self.labelled

    def keep(self, first: Labelled) -> Labelled:
        return first.balanced(self.each)

    def round_size(self, known: Labelled, spent: int) -> int:
        return len(known) if self.method == "jacobian" else self.round

    def queries(
        self,
        model: nn.Module,
        known: Labelled,
        count: int,
        resources: AttackerResources,
        rng: torch.Generator,
    ) -> Tensor:
        jacobian, synthesis = (
            JacobianQueries(JACOBIAN_STEP),
            SynthesisQueries(BISECTIONS, self.spread),
        )
        strategy = jacobian if self.method == "jacobian" else synthesis
        return strategy.queries(model, known, count, resources, rng)
