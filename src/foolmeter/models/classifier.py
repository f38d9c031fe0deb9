"""Wrap one of foolmeter's networks with its input scaling and class names, and save or load it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from foolmeter.core.errors import InputError, look_up, shape_text
from foolmeter.core.records import Shape
from foolmeter.core.samples import Classes, Samples
from foolmeter.core.spatial import per_channel, resize
from foolmeter.core.streams import seeded, stream
from foolmeter.core.tensor_files import load_tensors, prefixed, save_tensors, tupled, under
from foolmeter.models.committee import Committee
from foolmeter.models.deep import DeepCNN
from foolmeter.models.eegnet import EEGNet
from foolmeter.models.layers import Network
from foolmeter.models.shallow import ShallowCNN
from foolmeter.models.small_cnn import LARGEST_SIDE, SmallCNN

COMMITTEE = "committee"
ARCHITECTURES: dict[str, type[Network]] = {
    "eegnet": EEGNet,
    "deep": DeepCNN,
    "shallow": ShallowCNN,
    "cnn": SmallCNN,
}


@dataclass(frozen=True)
class Card:
    """A classifier's architecture and classes, and the inputs that it was built for.

    ``shape`` is that of one input, channels first. ``sfreq`` is in Hz.
    """

    architecture: str
    shape: Shape
    classes: Classes
    unit: str | None = None
    sfreq: float | None = None
    ch_names: tuple[str, ...] = ()

    @classmethod
    def for_data(cls, architecture: str, data: Samples) -> "Card":
        """Describe a classifier for ``data``. It resizes large images to a smaller working size."""
        assert data.classes is not None
        domain, shape = data.domain, data.shape
        if (look_up(ARCHITECTURES, architecture, "architecture") is SmallCNN) != domain.is_image:
            raise InputError(
                f"{architecture} does not fit {domain.noun} of shape {shape_text(shape)}. "
                f"Use {'cnn' if domain.is_image else 'eegnet, deep or shallow'}."
            )
        if domain.is_image:
            shrink = min(1, LARGEST_SIDE / max(shape[1:]))
            shape = (shape[0], *(max(1, round(side * shrink)) for side in shape[1:]))
        name = architecture.lower()
        return cls(name, shape, data.classes, domain.unit, domain.sfreq, domain.ch_names)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Card":
        return cls(**tupled(fields | {"classes": Classes(**tupled(fields["classes"]))}))

    def network(self) -> nn.Module:
        """Build the architecture with freshly initialised weights."""
        channels, *sides = self.shape
        if self.architecture == COMMITTEE:
            return Committee(channels, sides[0], len(self.classes), self.sfreq)
        sizes = self.shape if len(sides) == 1 else (channels,)
        return ARCHITECTURES[self.architecture](*sizes, len(self.classes))


class Classifier(nn.Module):
    """Maps a batch ``(n, channels, *axes)`` in the data's units to logits ``(n, classes)``.

    ``parts`` maps ``train``, ``pool`` and ``test`` to the digests of the inputs in each split.
    ``history`` records how the training went.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card
        self.parts: dict[str, np.ndarray] = {}
        self.history: dict[str, Any] = {}
        self.network = card.network()
        self.register_buffer("mean", torch.zeros(card.shape[0]))
        self.register_buffer("std", torch.ones(()))

    def forward(self, x: Tensor) -> Tensor:
        return self.network(self.scale(resize(x, self.card.shape[1:]) if x.ndim == 4 else x))

    def scale(self, x: Tensor) -> Tensor:
        """Centre each channel of ``x``, and divide all of them by one standard deviation."""
        return (x - per_channel(self.mean, x)) / self.std

    def set_scaling(self, x: Tensor) -> None:
        """Fit the scaling to ``x``. One scale serves all channels, so a flat one does no harm."""
        variance, mean = torch.var_mean(x, (0, *range(2, x.ndim)), correction=0)
        spread = variance.mean().sqrt()
        self.mean.copy_(mean)
        self.std.copy_(torch.where(spread > 0, spread, 1))

    def save(self, path: str | Path) -> None:
        """Write a safetensors file that `load_classifier` can open."""
        parts = {name: torch.from_numpy(digests) for name, digests in self.parts.items()}
        tensors = prefixed("weights.", self.state_dict()) | prefixed("parts.", parts)
        details = {"card": asdict(self.card), "history": self.history}
        save_tensors(Path(path), "model", tensors, details)


def classifier_with(card: dict[str, Any], weights: dict[str, Tensor]) -> Classifier:
    """Rebuild a classifier in eval mode from its `Card`, as JSON, and its weights."""
    with seeded(stream()):
        model = Classifier(Card.from_json(card))
    model.load_state_dict(weights)
    return model.eval()


def load_classifier(path: str | Path) -> Classifier:
    """Open a file written by ``foolmeter train``, as a torch module in eval mode."""
    tensors, details = load_tensors(Path(path), "model")
    model = classifier_with(details["card"], under("weights.", tensors))
    model.parts = {name: digests.numpy() for name, digests in under("parts.", tensors).items()}
    model.history = details["history"]
    return model
