"""Hold the settings of a defence's training, and run the schedule that all defences share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from foolmeter.core.constraints import Constraint
from foolmeter.core.samples import Samples
from foolmeter.core.streams import seeded, stream
from foolmeter.core.training import Trained, TrainingLength, optimise

# A loss is given a step's random generator, the share of the training that is done, and the step.
Loss = Callable[[torch.Generator, float, int], Tensor]


@dataclass(frozen=True)
class DefenceTraining:
    """The data, the perturbations and the length of a defence's training.

    The labels of ``data``, if it has any, are the model's class numbers.
    """

    data: Samples
    constraint: Constraint
    limit: TrainingLength
    device: torch.device
    seed: int = 0
    checkpoint: Path | None = None

    def draw(self, count: int, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """Draw ``count`` positions in the data, and return them with inputs of its usual size."""
        rows = torch.randint(len(self.data), (count,), generator=rng)
        return rows, self.data.read(rows.numpy(), self.data.shape[1:]).to(self.device)

    def train(
        self,
        module: nn.Module,
        loss: Loss,
        rate: float,
        after_step: Callable[[int], None] | None = None,
    ) -> Trained:
        """Train ``module`` with Adam, at a ``rate`` that warms up and then falls along a cosine.

        A step depends on its number alone, so a resumed run ends as an unbroken one would.
        """
        weights = [weight for weight in module.parameters() if weight.requires_grad]
        optimiser, share = torch.optim.Adam(weights, rate, (0.9, 0.99)), 0.0

        def pace(done: TrainingLength) -> None:
            nonlocal share
            share = done.share_of(self.limit)
            warmth = min(1, (done.steps + 1) / 20)
            optimiser.param_groups[0]["lr"] = rate * warmth * (1 + math.cos(math.pi * share)) / 2

        def loss_at(step: int) -> Tensor:
            with seeded(rng := stream(self.seed, "step", step)):
                return loss(rng, share, step)

        return optimise(
            module,
            optimiser,
            loss_at,
            self.limit,
            before_step=pace,
            after_step=after_step,
            checkpoint=self.checkpoint,
            title="Training the defence",
        )
