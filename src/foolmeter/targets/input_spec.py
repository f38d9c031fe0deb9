"""Fit our batches to the input that an ONNX file or a server declares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from foolmeter.core.domain import GREY_LEVELS
from foolmeter.core.errors import InputError, shape_text
from foolmeter.core.records import Shape
from foolmeter.core.samples import Samples
from foolmeter.core.spatial import resize
from foolmeter.targets.pixels import with_channels

Declared = tuple[int | None, ...]
SIGNAL_LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "channels × times": lambda x: x,
    "1 × channels × times": lambda x: x[:, None],
    "channels × times × 1": lambda x: x[..., None],
    "times × channels": lambda x: x.mT,
    "1 × times × channels": lambda x: x.mT[:, None],
    "flattened": lambda x: x.reshape(len(x), -1),
}
IMAGE_LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "channels first": lambda x: x,
    "channels last": lambda x: x.permute(0, 2, 3, 1),
    "height × width": lambda x: x[:, 0],
    "flattened": lambda x: x.reshape(len(x), -1),
}


@dataclass
class InputSpec:
    """The shape and dtype of a model's input, and the conversions that bring a batch to them.

    ``declared`` begins with the batch axis, and has None for an axis of any length. It is None if
    the model declares no shape. Images are converted to ``channels`` and resized to ``sides``.
    """

    declared: Declared | None
    dtype: np.dtype
    layout: str = ""
    sides: Shape | None = None
    channels: int | None = None
    _fitting: list[str] = field(default_factory=list)

    def adapt_to(self, data: Samples, name: str) -> None:
        """Find the layouts in which the model ``name`` can take ``data``, and use the first."""
        if self.layout:
            return
        shape, wanted = data.shape, self.declared and self.declared[1:]
        if data.domain.is_image and wanted and len(wanted) == 3:
            last = wanted[0] not in (1, 3) and wanted[2] in (1, 3)
            channels, *sides = (wanted[2], *wanted[:2]) if last else wanted
            self.sides = tuple(side for side in sides if side) if all(sides) else None
            self.channels = channels if {channels, shape[0]} == {1, 3} else None
            shape = (self.channels or shape[0], *(self.sides or shape[1:]))
        elif data.domain.is_image and shape[0] == 3 and wanted in _grey_shapes(shape):
            self.channels, shape = 1, (1, *shape[1:])
        example = torch.empty(1, *shape, device="meta")
        for layout, arrange in (IMAGE_LAYOUTS if data.domain.is_image else SIGNAL_LAYOUTS).items():
            if layout == "height × width" and shape[0] != 1:
                continue
            if self.declared is None or matches(self.declared[1:], arrange(example).shape[1:]):
                self._fitting.append(layout)
        if not self._fitting:
            raise InputError(
                f"{name} takes inputs of shape {declared_text(wanted or ())}, but {data.name} "
                f"holds {shape_text(data.shape)}."
            )
        self.layout = self._fitting[0]

    def layouts(self) -> Iterator[str]:
        """Switch to each layout that fits in turn. The one last yielded stays in use."""
        for self.layout in self._fitting:  # noqa: B020
            yield self.layout

    def arranged(self, x: Tensor) -> Tensor:
        """Give a batch the model's layout and range. The gradient ignores rounding to integers."""
        image, x = x.ndim == 4, with_channels(x, self.channels)
        if self.sides is not None:
            x = resize(x, self.sides)
        if self.dtype.kind in "iu":
            limits, x = np.iinfo(self.dtype), x * GREY_LEVELS if image else x
            x = x.detach().round().clamp(float(limits.min), float(limits.max)) + (x - x.detach())
        return (IMAGE_LAYOUTS if image else SIGNAL_LAYOUTS)[self.layout](x)

    def batches(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        """Yield each array to send with its number of real rows. Other rows pad a fixed batch."""
        x = self.arranged(torch.from_numpy(x)).numpy()
        size = (self.declared and self.declared[0]) or len(x)
        for start in range(0, len(x), size):
            part = x[start : start + size]
            padded = part if len(part) == size else part[np.arange(size) % len(part)]
            yield np.ascontiguousarray(padded, dtype=self.dtype), len(part)


def _grey_shapes(shape: Shape) -> list[Shape]:
    """List the shapes of a grey image that has no axis for channels."""
    return [shape[1:], (shape[1] * shape[2],)]


def matches(wanted: Declared, shape: Shape) -> bool:
    """Say whether ``shape`` is the declared one, in which None stands for any length."""
    pairs = zip(wanted, shape, strict=False)
    return len(wanted) == len(shape) and all(want in (None, side) for want, side in pairs)


def declared_text(wanted: Declared) -> str:
    """Write a declared shape as ``3×any×any``."""
    return "×".join("any" if side is None else str(side) for side in wanted)
