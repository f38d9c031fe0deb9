"""Build a substitute for an image model from the attacker's own surrogates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from foolmeter.attacks.resources import AttackerResources, Surrogate
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.attacks.substitute.loop import Trainer
from foolmeter.attacks.substitute.single import schedule_for
from foolmeter.core.meter import rows_per_call
from foolmeter.models.fitting import fit


def _centred_scores(surrogates: Sequence[Surrogate], x: Tensor) -> list[Tensor]:
    """Return each surrogate's scores ``(n, its classes)``, with the mean of each row removed."""
    scores = (surrogate.scores(x).float() for surrogate in surrogates)
    return [values - values.mean(1, keepdim=True) for values in scores]


class _Head(nn.Module):
    """Maps the surrogates' joined scores to logits ``(n, classes)`` for the audited model.

    It adds a weighted sum of the surrogates that have the model's classes to a linear read-out.

    The read-out is what adapts a surrogate of other classes, such as one trained on ImageNet.
    """

    def __init__(self, widths: list[int], shared: list[int], n_classes: int) -> None:
        super().__init__()
        self.widths, self.shared = widths, shared
        self.trust = nn.Parameter(torch.ones(len(shared)) / max(len(shared), 1))
        self.read_out = nn.Parameter(torch.zeros(sum(widths), n_classes))
        self.bias = nn.Parameter(torch.zeros(n_classes))

    def forward(self, scores: Tensor) -> Tensor:
        logits = scores @ self.read_out / scores.shape[1] ** 0.5 + self.bias
        parts = scores.split(self.widths, 1)
        for weight, number in zip(self.trust, self.shared, strict=True):
            logits = logits + weight * parts[number]
        return logits


class _Adapted(nn.Module):
    """The surrogates followed by a trained head. Only the head is among this module's weights."""

    def __init__(self, surrogates: Sequence[Surrogate], head: _Head) -> None:
        super().__init__()
        self.surrogates, self.head = surrogates, head

    def forward(self, x: Tensor) -> Tensor:
        return self.head(torch.cat(_centred_scores(self.surrogates, x), 1))


@dataclass(frozen=True)
class AdaptedSurrogates:
    """The `SubstituteKind` that trains a small head on top of fixed surrogates.

    It keeps only the surrogates' scores for each labelled image, so training is very quick.
    """

    @torch.no_grad()
    def build(self, resources: AttackerResources) -> _Adapted:
        example = resources.audited.read([0]).to(resources.device)
        widths = [part.shape[1] for part in _centred_scores(resources.surrogates, example)]
        shared = [number for number, one in enumerate(resources.surrogates) if one.same_classes]
        return _Adapted(resources.surrogates, _Head(widths, shared, resources.n_classes)).to(
            resources.device
        )

    @torch.no_grad()
    def encode(self, resources: AttackerResources, x: Tensor) -> Tensor:
        parts = x.split(rows_per_call(x, 64))
        return torch.cat(
            [torch.cat(_centred_scores(resources.surrogates, part), 1) for part in parts]
        )

    def start(
        self, first: Labelled, resources: AttackerResources, rng: torch.Generator
    ) -> tuple[nn.Module, Trainer]:
        model = self.build(resources)

        def train(known: Labelled, new: int) -> None:
            fit(model.head, (known.x, known.y), replace(schedule_for(new), rate=0.02), rng)

        return model, train
