"""The base class of every defence, and the layer that puts the user's own in front of a model."""

import numpy as np
import torch
from torch import Tensor, nn

from foolmeter.core.errors import InputError, shape_text
from foolmeter.core.streams import seeded, stream


class Defence:
    """A defence with its settings. Give it to `audit` as a ``defence``.

    To write your own, derive from this class and implement `transform`. The audit then replays its
    attacks behind the defence, and also runs them afresh with knowledge of it.
    """

    def transform(self, x: Tensor) -> Tensor | np.ndarray:
        """Return what the model is given in place of ``x``, in the same shape and unit.

        ``x`` is a float32 batch: epochs as ``(n, channels, times)`` in the data's unit, or images
        as ``(n, channels, height, width)`` from 0 to 1. If no gradient passes through this method,
        white box takes its gradient to be that of the identity, which is known as BPDA. Draw any
        random numbers from torch, so that the audit's seed repeats them.
        """
        raise NotImplementedError("a Defence must implement transform(x)")


class UsersLayer(nn.Module):
    """The user's own defence as a torch module. It is tried on an ``example`` batch at once.

    Attributes:
        random: Whether it gave two different outputs for that batch.
    """

    def __init__(self, name: str, defence: Defence, example: Tensor) -> None:
        super().__init__()
        self._name, self._transform = name, defence.transform
        with seeded(stream("defence")):
            first = self._apply_to(example)
            self.random = any(not torch.equal(first, self._apply_to(example)) for _ in range(8))
            self._differentiable = self._passes_gradients(example)

    def forward(self, x: Tensor) -> Tensor:
        if self._differentiable or not x.requires_grad:
            return self._apply_to(x)
        return self._apply_to(x.detach()) + (x - x.detach())

    def _apply_to(self, x: Tensor) -> Tensor:
        try:
            made = self._transform(x.clone())
        except Exception as error:
            raise InputError(
                f"The defence {self._name} failed, with {type(error).__name__}: {error}"
            ) from error
        if not isinstance(made, Tensor | np.ndarray) or made.shape != x.shape:
            shape = f" of shape {shape_text(made.shape)}" if hasattr(made, "shape") else ""
            raise InputError(
                f"The defence {self._name} returned {type(made).__name__}{shape}. Expected a batch "
                f"of the shape that it was given, which is {shape_text(x.shape)}."
            )
        return (made if isinstance(made, Tensor) else torch.from_numpy(made.copy())).to(x)

    @torch.enable_grad()
    def _passes_gradients(self, example: Tensor) -> bool:
        x = example.clone().requires_grad_()
        try:
            made = self._apply_to(x)
            return bool(torch.autograd.grad(made, x, torch.randn_like(made))[0].any())
        except (InputError, RuntimeError):
            return False
