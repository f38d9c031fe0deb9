"""A user's model behind one calling convention, with what is known about it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from foolmeter.core.domain import unit_factor
from foolmeter.core.errors import InputError, shape_text
from foolmeter.core.keys import key_of, module_key
from foolmeter.core.samples import Classes, Samples
from foolmeter.targets.port import Port, declared_text, matches


class Networked(nn.Module):
    """Calls a module in eval mode, in its own dtype and on its own device, and leaves it unchanged.

    ``planar`` is for EEG networks that want ``(n, 1, channels, times)``.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.planar, self.scale = module, False, 1.0
        self._learning = False

    @contextmanager
    def learning(self) -> Iterator[None]:
        """For our own copy of a module: let it run in the mode that it is in."""
        self._learning = True
        try:
            yield
        finally:
            self._learning = False

    def forward(self, x: Tensor) -> Tensor:
        weights = chain(self.module.parameters(), self.module.buffers())
        like = next((weight for weight in weights if weight.is_floating_point()), x)
        # The product is also a copy, so a module that works in place cannot alter the inputs.
        given = x.to(like) * self.scale
        with nullcontext() if self._learning else _evaluating(self.module):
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
    """``key`` is set only where content alone decides the answers: our files, and hub models.

    ``shape`` has None for a side that may vary. ``aliases`` are further names for the classes.
    ``parts`` holds the digests of the inputs that ``foolmeter train`` used or set aside.
    ``random`` marks a model that is known to answer at random. ``recipe`` is enough to build it
    again, given its weights. ``port`` is the input that an exported or served model declares.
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
    random: bool = False
    recipe: dict[str, Any] = field(default_factory=dict)
    port: Port | None = None
    served: bool = False
    input_scale: str | None = None
    _factor: float = 1.0

    @classmethod
    def of_module(cls, name: str, module: nn.Module, **known: Any) -> "Model":
        return cls(name, Networked(module), source_key=module_key(module), **known)

    def behind(self, front: nn.Module, key: str) -> "Model":
        """This model, with its inputs passed through ``front``, which ``key`` stands for."""

        def function(x: np.ndarray) -> Any:
            return self(front(torch.from_numpy(x)))

        network = self.network and Networked(nn.Sequential(front, self.network))
        keys = self.key and key_of(self.key, key), key_of(self.source_key, key)
        return replace(
            self,
            function=network or function,
            key=keys[0],
            source_key=keys[1],
            recipe={},
            _factor=1.0,
        )

    def layouts(self, x: Tensor) -> Iterator[str]:
        """Take each way of laying out a batch in turn. The one last yielded stays."""
        if self.port is not None:
            yield from self.port.layouts()
        elif self.network is not None and x.ndim == 3:
            for self.network.planar in (False, True):
                yield self.layout(x)
        else:
            yield self.layout(x)

    def layout(self, x: Tensor) -> str:
        if self.port is not None:
            return self.port.layout
        planar = self.network is not None and self.network.planar
        return "channels first" if x.ndim == 4 else "1 × " * planar + "channels × times"

    @property
    def network(self) -> Networked | None:
        return self.function if isinstance(self.function, Networked) else None

    def __call__(self, x: Tensor) -> Any:
        """The raw answer to a float32 batch in the data's units."""
        if isinstance(self.function, Networked):
            return self.function(x)
        # The product is also a copy, so a function that works in place cannot alter the inputs.
        return self.function((x.detach() * self._factor).cpu().numpy())

    def adapt_to(self, data: Samples) -> None:
        """Refuse data that this model is known not to fit, and convert its voltage unit."""
        if self.port is not None:
            self.port.adapt_to(data, self.name)
            self.resizes_to = self.port.sides
        if self.shape is not None and not matches(self.shape, data.shape):
            raise InputError(
                f"{self.name} takes inputs of shape {declared_text(self.shape)}, but "
                f"{data.name} holds {shape_text(data.shape)}."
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
        self._factor = unit_factor(domain.unit, self.unit)
        if self.network is not None:
            self.network.scale = self._factor
