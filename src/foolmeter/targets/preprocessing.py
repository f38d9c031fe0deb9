"""An image network behind its library's own preprocessing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from foolmeter.core.domain import GREY_LEVELS
from foolmeter.core.errors import InputError, shape_text
from foolmeter.core.resizing import Resizing
from foolmeter.core.spatial import per_channel
from foolmeter.targets.pixels import GRID_TOLERANCE
from foolmeter.targets.processor_copy import Colours, Geometry, measure_colours, measure_geometry

# A processor is first measured on a landscape image of this size, which shows any crop.
PROBE_SIDES = (240, 320)


@dataclass(frozen=True)
class _OnArrays:
    """Applies a function of Pillow images to uint8 images ``(n, channels, height, width)``."""

    process: Callable[[list[Image.Image]], Tensor]

    def __call__(self, pixels: np.ndarray) -> Tensor:
        planes = ([Image.fromarray(plane) for plane in image] for image in pixels)
        return self.process([Image.merge("RGB" if len(one) == 3 else "L", one) for one in planes])


class Normalise(nn.Module):
    """Subtracts ``mean`` and divides by ``std``. Each has one value, or one for each channel."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean))
        self.register_buffer("std", torch.tensor(std))

    def forward(self, x: Tensor) -> Tensor:
        x = (x - per_channel(self.mean.to(x), x)) / per_channel(self.std.to(x), x)
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


class _Recolour(Normalise):
    """The copy of a processor's colour steps, such as a flip to BGR and the normalisation."""

    mix: Tensor

    def __init__(self, colours: Colours) -> None:
        super().__init__(tuple(colours.mean.tolist()), tuple(colours.std.tolist()))
        self.register_buffer("mix", colours.mix, persistent=False)
        eye = torch.eye(*colours.mix.shape)
        self.mixes = len(eye) != eye.shape[1] or not torch.allclose(colours.mix, eye, atol=1e-4)

    def mixed(self, x: Tensor) -> Tensor:
        """Mix the channels of a batch, without normalising it."""
        return torch.einsum("oc,nchw->nohw", self.mix.to(x), x) if self.mixes else x

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self.mixed(x))


class Preprocessed(Resizing):
    """Runs ``network`` on images ``(n, channels, height, width)`` on 0-1, behind ``process``.

    An 8-bit image goes through ``process`` itself, as a Pillow image, so it gets exactly the scores
    that the model's owner gets. Any other image is rounded to 8 bits first, and the remainder is
    passed through a linear copy of ``process`` and added, so that an attack's small probes still
    move the scores. Gradients and ONNX exports use the copy alone.
    """

    def __init__(
        self, network: nn.Module, process: Callable[[list[Image.Image]], Tensor], channels: int
    ) -> None:
        processor = _OnArrays(process)
        colours = measure_colours(processor, channels, PROBE_SIDES)
        sizes = [
            tuple(processor(np.zeros((1, channels, *sides), np.uint8)).shape[2:])
            for sides in (PROBE_SIDES, PROBE_SIDES[::-1])
        ]
        super().__init__(nn.Sequential(_Recolour(colours), network), sizes[0])
        self.has_fixed_size = sizes[0] == sizes[1]
        self._processor, self._colours = processor, colours
        self._copies: dict[tuple[int, ...], Geometry | None] = {}

    def copy_for(self, sides: tuple[int, ...] = PROBE_SIDES) -> Geometry | None:
        """Return the checked copy for images of ``sides`` pixels, or None if none matches."""
        if sides not in self._copies:
            self._copies[sides] = measure_geometry(self._processor, self._colours, sides)
        return self._copies[sides]

    def forward(self, x: Tensor) -> Tensor:
        recolour, network = self.body.children()
        assert isinstance(recolour, _Recolour)
        sides = tuple(x.shape[2:])
        if x.requires_grad or torch.compiler.is_compiling():
            if (copy := self.copy_for(sides)) is None:
                raise InputError(
                    f"foolmeter cannot match this model's image processor on {shape_text(sides)} "
                    "images with a differentiable copy, as it does more than resize, crop, pad "
                    "and scale colours. Use black-box attacks, and another model as a surrogate."
                )
            return self.body(copy(x))
        remainder = x.float() * GREY_LEVELS
        levels = remainder.round().clamp_(0, GREY_LEVELS)
        given = self._processor(levels.to(torch.uint8).cpu().numpy()).to(x)
        remainder = remainder.sub_(levels)
        between = (
            torch.maximum(remainder.amax((1, 2, 3)), -remainder.amin((1, 2, 3))) > GRID_TOLERANCE
        )
        if between.any() and (copy := self.copy_for(sides)) is not None:
            change = recolour.mixed(copy.linear(remainder.to(x)))
            gains = between[:, None] / (GREY_LEVELS * recolour.std.to(x))
            given = given.addcmul(change, gains[..., None, None])
        return network(given.contiguous(memory_format=torch.channels_last))
