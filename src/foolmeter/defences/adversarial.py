"""Train a model adversarially, by PGD (Madry et al. 2018) or TRADES (Zhang et al. 2019)."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.attacks.ascent import Ascent, Goal
from foolmeter.attacks.resources import Scorer
from foolmeter.core.records import FAILED
from foolmeter.core.streams import uniform
from foolmeter.core.training import Trained
from foolmeter.defences.schedule import DefenceTraining
from foolmeter.models.fitting import class_weights, cross_entropy
from foolmeter.models.layers import Network
from foolmeter.targets.model import TorchModel

INNER = Ascent(steps=2, step=0.75)
# These are for TRADES. The share is the part of each training label that is the original model's
# own answer, which keeps the fine-tuning from overfitting a small data set.
DIVERGENCE_WEIGHT, SOFT_LABEL_SHARE = 1.0, 0.7
RATES = {"epochs": 7e-3, "images": 3e-4}
BATCH, BATCH_VALUES = 64, 2**21
WARM_UP = 0.1
SEGMENTS, KEPT_WHOLE = 8, 0.25


def _recombined(x: Tensor, y: Tensor, rng: torch.Generator) -> Tensor:
    """Make new epochs ``(n, channels, times)`` from segments of several of the same class.

    Each segment keeps its place in time. On few epochs, this augmentation wins back some of the
    accuracy that robustness costs.
    """
    alike = (y[:, None] == y).float().cpu()
    donors = torch.multinomial(alike, SEGMENTS + 1, replacement=True, generator=rng).to(x.device)
    offset = uniform(0, 1, rng)
    segment = (torch.arange(x.shape[2], device=x.device) * SEGMENTS / x.shape[2] + offset).long()
    whole = round(KEPT_WHOLE * len(x))
    return torch.cat([x[:whole], x.gather(0, donors[:, None, segment].expand_as(x))[whole:]])


def train_adversarially(
    front: nn.Module, network: TorchModel, read: Scorer, method: str, training: DefenceTraining
) -> Trained:
    """Fine-tune ``network`` in place, on adversarial inputs that are made anew at every step.

    ``front`` is applied before the network, and ``read`` turns its output into log-probabilities.
    ``method`` is ``pgd`` or ``trades``. All classes have the same weight, as in balanced accuracy.
    """
    data = training.data
    assert data.y is not None
    labels = torch.from_numpy(data.y).to(training.device)
    weights = class_weights(labels)
    batch = max(2, min(BATCH, BATCH_VALUES // torch.Size(data.shape).numel()))
    limited = [layer for layer in network.modules() if isinstance(layer, Network)]

    original = copy.deepcopy(network)

    def scores(x: Tensor) -> Tensor:
        return read(network(front(x))).float()

    def loss(rng: torch.Generator, share: float, step: int) -> Tensor:
        rows, x = training.draw(batch, rng)
        y, bound = labels[rows], training.constraint.scaled(min(1, 0.2 + share / WARM_UP))
        x = _recombined(x, y, rng) if x.ndim == 3 else x
        away_from = torch.full_like(y, FAILED) if method == "trades" else y
        change = INNER([Goal(scores, away_from)], x, bound, rng)
        with network.learning():
            if method == "pgd":
                return cross_entropy(scores(x + change), y, weights[rows])
            # Both passes must drop the same units, or the divergence would measure the dropout.
            with torch.random.fork_rng([x.device] if x.is_cuda else []):
                clean = scores(x)
            attacked = scores(x + change)
        divergence = F.kl_div(attacked, clean, reduction="batchmean", log_target=True)
        with torch.no_grad():
            wanted = read(original(x)).float().exp()
        wanted = torch.lerp(F.one_hot(y, wanted.shape[1]).float(), wanted, SOFT_LABEL_SHARE)
        return cross_entropy(clean, wanted, weights[rows]) + DIVERGENCE_WEIGHT * divergence

    def after_step(step: int) -> None:
        for layer in limited:
            layer.constrain()

    return training.train(network.module, loss, RATES[data.domain.noun], after_step)
