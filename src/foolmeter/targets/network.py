"""Call a user's torch module without changing it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from foolmeter.targets.outputs import OutputChoice, named_outputs
from foolmeter.targets.pixels import with_channels


class TorchModel(nn.Module):
    """Calls a module in eval mode, in its own dtype and on its own device, and returns its scores.

    Inputs are multiplied by ``scale``. ``planar`` adds the axis that EEG networks of input shape
    ``(n, 1, channels, times)`` need, and ``channels`` converts images to grey (1) or RGB (3).
    ``choice`` picks the scores if the module returns a tuple, a list or a dict, unless
    ``first_output`` says that they are a tuple's first member, as they are for skorch.
    """

    def __init__(self, module: nn.Module, choice: OutputChoice | None = None) -> None:
        super().__init__()
        self.module, self.planar, self.scale = module, False, 1.0
        self.channels: int | None = None
        self.choice = choice or OutputChoice()
        self.first_output = self._learning = False

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Let the module run in its current mode, so that our own copy of it can be trained."""
        self._learning = True
        try:
            yield
        finally:
            self._learning = False

    def forward(self, x: Tensor) -> Tensor:
        return self.answer(x)[0]

    def answer(self, x: Tensor) -> tuple[Tensor, Any]:
        """Return the scores, and the module's own labels if the same pass gives them."""
        weights = chain(self.module.parameters(), self.module.buffers())
        like = next((weight for weight in weights if weight.is_floating_point()), x)
        # The product is also a copy, so a module that works in place cannot alter the inputs.
        given = with_channels(x, self.channels).to(like) * self.scale
        with nullcontext() if self._learning else _evaluating(self.module):
            scores, labels = self._run(given[:, None] if self.planar else given)
        return scores.to(x.device), labels

    def _run(self, x: Tensor) -> tuple[Tensor, Any]:
        output, labels = self.module(x), None
        if self.first_output and isinstance(output, tuple) and self.choice.named is None:
            output = output[0]
        elif not isinstance(output, Tensor) and (outputs := named_outputs(output, len(x))):
            output, labels, *_ = *(outputs[name] for name in self.choice.names(outputs)), None
        elif self.choice.named is not None:
            self.choice.names({"0": output})
        scores = torch.as_tensor(output)
        return scores.mean(2) if self._is_cropped(x, scores) else scores, labels

    def _is_cropped(self, x: Tensor, scores: Tensor) -> bool:
        """Say whether the scores are ``(n, classes, crops)``, as in cropped decoding of EEG."""
        if scores.ndim != 3 or 1 in scores.shape[1:] or not (x.ndim == 3 or self.planar):
            return False
        if scores.shape[1] == self.choice.n_classes != scores.shape[2]:
            return True
        owners = (kind.__module__ for one in self.module.modules() for kind in type(one).__mro__)
        return any(owner.startswith("braindecode.") for owner in owners)

    def train(self, mode: bool = True) -> "TorchModel":
        return self


class TorchModelWithFront(TorchModel):
    """A `TorchModel` whose inputs first pass through ``front``, such as a defence."""

    def __init__(self, front: nn.Module, network: TorchModel) -> None:
        super().__init__(nn.Sequential(front, network))

    def _run(self, x: Tensor) -> tuple[Tensor, Any]:
        front, network = self.module.children()
        assert isinstance(network, TorchModel)
        return network.answer(front(x))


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
