"""Save and load the file that ``foolmeter harden`` writes."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from foolmeter.core.streams import seeded, stream
from foolmeter.core.tensor_files import load_tensors, prefixed, save_tensors, tupled, under
from foolmeter.defences.spec import DefenceSpec

KIND = "hardened model"


@dataclass
class Hardened:
    """A defence with its weights, and what is known of the model behind it.

    ``front`` holds the layers that go before the model. ``base`` has the model's ``name``, and its
    ``card`` or ``timm`` name if it can be rebuilt from that. ``weights`` are the model's, if it is
    a torch module. ``parts`` records the inputs that were trained on, as in a `Classifier`.
    """

    defence: DefenceSpec
    front: nn.Module
    base: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)
    parts: dict[str, np.ndarray] = field(default_factory=dict)
    history: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        """Write a safetensors file that `read_hardened` can open."""
        parts = {name: torch.from_numpy(digests) for name, digests in self.parts.items()}
        tensors = prefixed("front.", self.front.state_dict()) | prefixed("parts.", parts)
        tensors |= prefixed("weights.", self.weights)
        details = {"defence": asdict(self.defence), "base": self.base, "history": self.history}
        save_tensors(path, KIND, tensors, details)


def read_hardened(path: Path) -> Hardened:
    """Open a safetensors file from ``foolmeter harden``, with its layers frozen in eval mode."""
    tensors, details = load_tensors(path, KIND)
    defence = DefenceSpec(**tupled(details["defence"]))
    with seeded(stream()):
        front = defence.build()
    front.load_state_dict(under("front.", tensors))
    parts = {name: digests.numpy() for name, digests in under("parts.", tensors).items()}
    weights = under("weights.", tensors)
    return Hardened(
        defence,
        front.eval().requires_grad_(False),
        details["base"],
        weights,
        parts,
        details["history"],
    )
