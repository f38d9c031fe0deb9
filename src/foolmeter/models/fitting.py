"""Train a classifier on labelled examples, for ``foolmeter train`` and for every substitute."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.core.streams import fork, seeded
from foolmeter.core.training import EarlyStopping, Trained, TrainingLength, optimise
from foolmeter.models.layers import HalfDropout, Network

BATCH = 64
# Keras' 0.01 leaves the running statistics far behind the weights on a few hundred epochs.
NORM_MOMENTUM = 0.1


@dataclass(frozen=True)
class Schedule:
    """The settings for training with Adam on class-weighted cross-entropy.

    ``rate`` is the learning rate, which ``anneal`` lowers to zero over the second half of
    ``steps``. ``patience`` is the number of passes over the data without improvement after which to
    stop.
    """

    steps: int
    rate: float = 1e-3
    anneal: bool = False
    patience: int = 40


def class_weights(y: Tensor) -> Tensor:
    """Return a weight ``(n,)`` for each example, inverse to its class's frequency, averaging 1."""
    y = y if y.ndim == 1 else y.argmax(1)
    weights = 1 / y.bincount()[y].float()
    return weights / weights.mean()


@torch.no_grad()
def predict(model: nn.Module, x: Tensor) -> Tensor:
    """Return the model's output for all of ``x``, computed in batches without gradients."""
    return torch.cat([model(part) for part in x.split(BATCH)])


def cross_entropy(logits: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """Return the mean cross-entropy, with ``weights`` ``(n,)`` for the examples.

    ``logits`` is ``(n, classes)``, or ``(n, classes, members)``, in which case the members' losses
    are summed. ``y`` holds class numbers ``(n,)`` or probabilities ``(n, classes)``.
    """
    labels = y if logits.ndim == 2 else y[..., None].expand(*y.shape, logits.shape[2])
    losses = F.cross_entropy(logits, labels, reduction="none").reshape(len(y), -1).sum(1)
    return (losses * weights).mean()


def fit(
    model: nn.Module,
    examples: tuple[Tensor, Tensor],
    schedule: Schedule,
    rng: torch.Generator,
    validation: tuple[Tensor, Tensor] | None = None,
    title: str = "",
) -> Trained:
    """Train on ``(x, y)``. With ``validation``, stop early and keep the best weights."""
    x, y = examples
    weights, batches = class_weights(y), _batches(len(x), rng, x.device)
    optimiser = torch.optim.Adam(model.parameters(), schedule.rate, fused=True)
    networks = [layer for layer in model.modules() if isinstance(layer, Network)]
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.momentum = NORM_MOMENTUM

    def loss_at(step: int) -> Tensor:
        rows = next(batches)
        return cross_entropy(model(x.index_select(0, rows)), y[rows], weights[rows])

    def after_step(step: int) -> None:
        for network in networks:
            network.constrain()
        if schedule.anneal:
            optimiser.param_groups[0]["lr"] = schedule.rate * min(1, 2 - 2 * step / schedule.steps)

    stopping = None
    if validation is not None:
        held_x, held_y = validation
        stopping = EarlyStopping(
            lambda: float(cross_entropy(predict(model, held_x), held_y, class_weights(held_y))),
            every=math.ceil(len(x) / BATCH),
            patience=schedule.patience,
        )
    limit = TrainingLength(steps=schedule.steps)
    with _seeded_dropout(model, rng, x.device):
        return optimise(
            model, optimiser, loss_at, limit, after_step=after_step, stopping=stopping, title=title
        )


@contextmanager
def _seeded_dropout(model: nn.Module, rng: torch.Generator, device: torch.device) -> Iterator[None]:
    """Make dropout depend on ``rng`` alone.

    On a CPU the layers get a private generator, so that several networks can train in parallel
    threads. On other devices the global generator is seeded.
    """
    if device.type != "cpu":
        with seeded(rng):
            yield
        return
    layers = [layer for layer in model.modules() if isinstance(layer, HalfDropout)]
    own = fork(rng)
    for layer in layers:
        layer.rng = own
    try:
        yield
    finally:
        for layer in layers:
            layer.rng = None


def _batches(count: int, rng: torch.Generator, device: torch.device) -> Iterator[Tensor]:
    """Yield the row numbers of each batch, in shuffled passes over ``count`` examples, for ever.

    Batches differ in size by at most one. On CUDA they are filled up to one size, which lets a
    single CUDA graph serve them all.
    """
    parts = math.ceil(count / BATCH)
    while True:
        order = torch.randperm(count, generator=rng)
        if device.type == "cuda":
            order = order[torch.arange(parts * BATCH) % count]
        yield from order.to(device).tensor_split(parts)
