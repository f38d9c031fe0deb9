"""``--input-scale``: the normalisation that an exported model expects, and does not hold."""

import math
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor, nn

from foolmeter.core.domain import IMAGENET_MEAN, IMAGENET_STD
from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of
from foolmeter.core.spatial import per_channel
from foolmeter.targets.model import Model

NAMED = {
    "imagenet": (IMAGENET_MEAN, IMAGENET_STD),
    "symmetric": ((0.5,), (0.5,)),
}


class Normalise(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean))
        self.register_buffer("std", torch.tensor(std))

    def forward(self, x: Tensor) -> Tensor:
        x = (x - per_channel(self.mean.to(x), x)) / per_channel(self.std.to(x), x)
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


def read_scale(text: str) -> Normalise:
    if text.lower() in NAMED:
        return Normalise(*NAMED[text.lower()])
    with suppress(ValueError):
        if 0 < (factor := float(text)) < math.inf:
            return Normalise((0.0,), (1 / factor,))
    raise InputError(
        f"Cannot read --input-scale {text!r}. Give a factor, such as 255 or 1e6; imagenet, for its "
        "mean and standard deviation; or symmetric, for -1 to 1."
    )


def scaled(model: Model, text: str) -> Model:
    return replace(model.behind(read_scale(text), key_of(text)), input_scale=text, unit=None)
