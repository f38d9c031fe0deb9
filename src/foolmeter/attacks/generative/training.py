"""Train a generator against surrogates, by either recipe."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from foolmeter.attacks.generative import fast, paper
from foolmeter.attacks.resources import Surrogate
from foolmeter.core.losses import margin
from foolmeter.core.samples import Samples
from foolmeter.core.streams import seeded, stream
from foolmeter.core.training import EarlyStopping, TrainingLength, optimise
from foolmeter.models.fast_generator import FastGenerator, is_large_image
from foolmeter.models.focused_generator import FocusedGenerator
from foolmeter.models.generator import Generator, GeneratorSpec
from foolmeter.runtime.devices import mixed_precision

AVERAGED_SHARE = 0.1
HELD_OUT_SHARE, FEWEST_HELD_OUT = 0.1, 8
# The most inputs that are held out, and the steps between two looks at them.
LARGE_REVIEW, SMALL_REVIEW = (64, 400), (512, 100)
PATIENCE = 4
TITLE = "Training the generator"


@dataclass(frozen=True)
class GeneratorTraining:
    """What a generator learns from.

    ``target`` is a column of the surrogates' scores. With ``stops_early``, the fast recipe stops
    before its limit once it no longer improves on held-out inputs.
    """

    data: Samples
    surrogates: Sequence[Surrogate]
    device: torch.device
    seed: int = 0
    target: int | None = None
    paper_budget: float | None = None
    stops_early: bool = False


def fit_generator(
    blueprint: GeneratorSpec,
    training: GeneratorTraining,
    limit: TrainingLength,
    checkpoint: Path | None = None,
) -> Generator:
    """Train a new generator, or go on from ``checkpoint``.

    A step depends on its number alone, so a resumed run ends as an unbroken one would.
    """
    with seeded(stream(training.seed, "generator")):
        network = blueprint.build().to(training.device)
    if isinstance(network, FastGenerator):
        return _fit_fast(blueprint, network, training, limit, checkpoint)
    data, scorers = training.data, [surrogate.scores for surrogate in training.surrogates]
    loss = paper.PaperLoss(network, scorers, data.domain, training.paper_budget, training.target)

    def loss_at(step: int) -> Tensor:
        x, _, rng = _draw(blueprint, training, data, paper.BATCH, step)
        return loss(x, step, rng)

    optimiser = paper.paper_optimiser(network.parameters())
    done = optimise(network, optimiser, loss_at, limit, checkpoint=checkpoint, title=TITLE)
    return Generator(blueprint, network, asdict(done))


def _fit_fast(
    blueprint: GeneratorSpec,
    network: FastGenerator,
    training: GeneratorTraining,
    limit: TrainingLength,
    checkpoint: Path | None,
) -> Generator:
    generator = Generator(blueprint, copy.deepcopy(network))
    data, stopping = _hold_out(generator, training)
    bound, batch = blueprint.constraint(), fast.fast_batch(blueprint.shape, training.device)
    loss: fast.FeatureLoss | fast.OutputLoss
    if isinstance(network, FocusedGenerator):
        example = data.read([0], blueprint.shape[1:]).to(training.device)
        loss = fast.FeatureLoss(network, training.surrogates, bound, example)
    else:
        loss = fast.OutputLoss(network, training.surrogates, bound, training.target)

    def loss_at(step: int) -> Tensor:
        x, rows, rng = _draw(blueprint, training, data, batch, step)
        return loss(x, step, rng) if isinstance(loss, fast.OutputLoss) else loss(x, rows, step, rng)

    done = optimise(
        nn.ModuleList([network, generator.network]),
        fast.fast_optimiser(network),
        loss_at,
        limit,
        after_step=_averaging(network, generator.network),
        stopping=stopping,
        checkpoint=checkpoint,
        title=TITLE,
    )
    generator.training = asdict(done) | {"held_out": len(training.data) - len(data)}
    return generator


def _draw(
    blueprint: GeneratorSpec, training: GeneratorTraining, data: Samples, count: int, step: int
) -> tuple[Tensor, list[int], torch.Generator]:
    """Return a step's inputs, their positions in ``data``, and its source of random numbers."""
    rng = stream(training.seed, "step", step)
    rows = torch.randint(len(data), (count,), generator=rng).numpy()
    return data.read(rows, blueprint.shape[1:]).to(training.device), rows.tolist(), rng


def _hold_out(
    generator: Generator, training: GeneratorTraining
) -> tuple[Samples, EarlyStopping | None]:
    """Return the inputs to train on, and what scores ``generator`` on the others.

    The score is a smoothed share of the held-out inputs on which it fails to fool the surrogates.
    Data of fewer than 80 inputs is all trained on.
    """
    data, shape = training.data, generator.blueprint.shape
    most, every = LARGE_REVIEW if is_large_image(shape) else SMALL_REVIEW
    count = min(most, int(HELD_OUT_SHARE * len(data)))
    if count < FEWEST_HELD_OUT:
        return data, None
    order = torch.randperm(len(data), generator=stream(training.seed, "held out")).numpy()
    held_out = data.read(order[:count], shape[1:]).to(training.device)
    batches = held_out.split(2 * fast.fast_batch(shape, training.device))
    bound, labels = generator.blueprint.constraint(), list[Tensor]()

    def scores(surrogate: Surrogate, inputs: Sequence[Tensor]) -> Tensor:
        with mixed_precision(held_out):
            return torch.cat([surrogate.scores(x).float() for x in inputs])

    @torch.no_grad()
    def failure() -> float:
        if not labels:
            labels.extend(scores(one, batches).argmax(1) for one in training.surrogates)
        adversarial = [x + generator.perturbation(x, bound) for x in batches]
        pairs = zip(training.surrogates, labels, strict=True)
        margins = [margin(scores(one, adversarial), own, training.target) for one, own in pairs]
        return float(torch.cat(margins).neg().sigmoid().mean())

    stopping = EarlyStopping(failure, every, PATIENCE, training.stops_early)
    return data.take(np.sort(order[count:])), stopping


def _averaging(network: nn.Module, average: nn.Module) -> Callable[[int], None]:
    """Keep a mean of about the last tenth of the steps.

    It does the work of a falling learning rate, without needing to know when training will end.
    """

    @torch.no_grad()
    def update(step: int) -> None:
        for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
            mean.lerp_(weight, 1 / (1 + AVERAGED_SHARE * step))

    return update
