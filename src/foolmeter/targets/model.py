"""A user's model behind one calling convention, with what is known about it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from foolmeter.core.domain import unit_factor
from foolmeter.core.errors import InputError, shape_text
from foolmeter.core.samples import Classes, Samples


class Networked(nn.Module):
    """Calls a module in eval mode, in its own dtype and on its own device, and leaves it unchanged.

    ``planar`` is for EEG networks that want ``(n, 1, channels, times)``.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.planar, self.scale = module, False, 1.0

    def forward(self, x: Tensor) -> Tensor:
        weights = chain(self.module.parameters(), self.module.buffers())
        like = next((weight for weight in weights if weight.is_floating_point()), x)
        # The product is also a copy, so a module that works in place cannot alter the inputs.
        given = x.to(like) * self.scale
        with _evaluating(self.module):
            output = self.module(given[:, None] if self.planar else given)
        output = getattr(output, "logits", output)
        output = output[0] if isinstance(output, tuple | list) else output
        return torch.as_tensor(output).to(x.device)

    def train(self, mode: bool = True) -> "Networked":
        return self


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    training = [layer for layer in module.modules() if layer.training]
    for layer in training:
        layer.training = False
    try:
        yield
    finally:
        for layer in training:
            layer.training = True


@dataclass
class Model:
    """``key`` is set only where content alone decides the answers: our files, and timm.

    ``shape`` has None for a side that may vary. ``aliases`` are further names for the classes.
    ``parts`` holds the digests of the inputs that ``foolmeter train`` used or set aside.
    """

    name: str
    function: Networked | Callable[[np.ndarray], Any]
    key: str | None = None
    source_key: str = ""
    classes: Classes | None = None
    aliases: tuple[str, ...] = ()
    shape: tuple[int | None, ...] | None = None
    resizes_to: tuple[int, ...] | None = None
    unit: str | None = None
    sfreq: float | None = None
    ch_names: tuple[str, ...] = ()
    parts: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def network(self) -> Networked | None:
        return self.function if isinstance(self.function, Networked) else None

    def __call__(self, x: Tensor) -> Any:
        """The raw answer to a float32 batch in the data's units."""
        if isinstance(self.function, Networked):
            return self.function(x)
        return self.function(x.detach().cpu().numpy().copy())

    def adapt_to(self, data: Samples) -> None:
        """Refuse data that this model is known not to fit, and convert its voltage unit."""
        if self.shape is not None and not _matches(self.shape, data.shape):
            wanted = "×".join("any" if side is None else str(side) for side in self.shape)
            raise InputError(
                f"{self.name} takes inputs of shape {wanted}, but {data.name} holds "
                f"{shape_text(data.shape)}."
            )
        domain = data.domain
        if self.sfreq and domain.sfreq and abs(self.sfreq / domain.sfreq - 1) > 1e-3:
            raise InputError(
                f"{self.name} was trained at {self.sfreq:g} Hz, but {data.name} is sampled at "
                f"{domain.sfreq:g} Hz. Resample the data."
            )
        own, given = ([n.casefold() for n in names] for names in (self.ch_names, domain.ch_names))
        if own != given and sorted(own) == sorted(given):
            raise InputError(
                f"{data.name} has the channels of {self.name} in another order. "
                f"Reorder them to: {', '.join(self.ch_names)}."
            )
        if self.network is not None:
            self.network.scale = unit_factor(domain.unit, self.unit)


def _matches(wanted: tuple[int | None, ...], shape: tuple[int, ...]) -> bool:
    pairs = zip(wanted, shape, strict=False)
    return len(wanted) == len(shape) and all(want in (None, side) for want, side in pairs)
