"""Train a generator against surrogates, by either recipe."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from foolmeter.attacks.generative import fast, paper
from foolmeter.attacks.resources import Surrogate
from foolmeter.core.samples import Samples
from foolmeter.core.streams import seeded, stream
from foolmeter.core.training import TrainingLength, optimise
from foolmeter.models.fast_generator import FastGenerator
from foolmeter.models.generator import Generator, GeneratorSpec

AVERAGED_SHARE = 0.1


@dataclass(frozen=True)
class GeneratorTraining:
    """What a generator learns from. ``target`` is a column of the surrogates' scores."""

    data: Samples
    surrogates: Sequence[Surrogate]
    device: torch.device
    seed: int = 0
    target: int | None = None
    paper_budget: float | None = None


def fit_generator(
    blueprint: GeneratorSpec,
    training: GeneratorTraining,
    limit: TrainingLength,
    checkpoint: Path | None = None,
) -> Generator:
    """A step depends on its number alone, so a resumed run ends as an unbroken one would."""
    data, sides = training.data, blueprint.shape[1:]
    with seeded(stream(training.seed, "generator")):
        network = blueprint.build().to(training.device)
    result: nn.Module = network
    state: nn.Module = network
    after_step = None
    loss: Callable[[Tensor, int, torch.Generator], Tensor]
    if isinstance(network, FastGenerator):
        example = data.read([0], sides).to(training.device)
        loss = fast.FastLoss(
            network, training.surrogates, blueprint.constraint(), training.target, example
        )
        optimiser, batch = (
            fast.fast_optimiser(network),
            fast.fast_batch(blueprint.shape, training.device),
        )
        result = copy.deepcopy(network)
        state, after_step = nn.ModuleList([network, result]), _averaging(network, result)
    else:
        scorers = [surrogate.scores for surrogate in training.surrogates]
        loss = paper.PaperLoss(
            network, scorers, data.domain, training.paper_budget, training.target
        )
        optimiser, batch = paper.paper_optimiser(network.parameters()), paper.BATCH

    def loss_at(step: int) -> Tensor:
        rng = stream(training.seed, "step", step)
        rows = torch.randint(len(data), (batch,), generator=rng).numpy()
        return loss(data.read(rows, sides).to(training.device), step, rng)

    title = "Training the generator"
    done = optimise(
        state, optimiser, loss_at, limit, after_step=after_step, checkpoint=checkpoint, title=title
    )
    return Generator(blueprint, result, asdict(done))


def _averaging(network: nn.Module, average: nn.Module) -> Callable[[int], None]:
    """Keep a mean of about the last tenth of the steps.

    It does the work of a falling learning rate, without needing to know when training will end.
    """

    @torch.no_grad()
    def update(step: int) -> None:
        for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
            mean.lerp_(weight, 1 / (1 + AVERAGED_SHARE * step))

    return update
