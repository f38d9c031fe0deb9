"""Fit our batches to the input that an exported or served model declares, and pick its output."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch

from foolmeter.core.domain import GREY_LEVELS
from foolmeter.core.errors import InputError, listed, shape_text
from foolmeter.core.records import Shape
from foolmeter.core.samples import Samples
from foolmeter.core.spatial import resize

Declared = tuple[int | None, ...]
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
SCORE_WORDS = ("logit", "prob", "score", "softmax", "pred", "class", "label")
SIGNAL_LAYOUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "channels × times": lambda x: x,
    "1 × channels × times": lambda x: x[:, None],
    "channels × times × 1": lambda x: x[..., None],
    "times × channels": lambda x: x.transpose(0, 2, 1),
    "1 × times × channels": lambda x: x.transpose(0, 2, 1)[:, None],
    "flattened": lambda x: x.reshape(len(x), -1),
}
IMAGE_LAYOUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "channels first": lambda x: x,
    "channels last": lambda x: x.transpose(0, 2, 3, 1),
    "flattened": lambda x: x.reshape(len(x), -1),
}


@dataclass
class Port:
    """``declared`` begins with the batch axis, has None where any length will do, or is unknown."""

    declared: Declared | None
    dtype: np.dtype
    layout: str = ""
    sides: Shape | None = None
    grey: bool = False
    _fitting: list[str] = field(default_factory=list)

    def adapt_to(self, data: Samples, name: str) -> None:
        """Images are brought to a fixed size, and to grey, if the model wants that."""
        if self.layout:
            return
        shape, wanted = data.shape, self.declared and self.declared[1:]
        if data.domain.is_image and wanted and len(wanted) == 3:
            last = wanted[0] not in (1, 3) and wanted[2] in (1, 3)
            channels, *sides = (wanted[2], *wanted[:2]) if last else wanted
            self.sides = tuple(side for side in sides if side) if all(sides) else None
            self.grey = (channels, shape[0]) == (1, 3)
            shape = (1 if self.grey else shape[0], *(self.sides or shape[1:]))
        example = np.broadcast_to(np.uint8(0), (1, *shape))
        for layout, arrange in (IMAGE_LAYOUTS if data.domain.is_image else SIGNAL_LAYOUTS).items():
            if self.declared is None or matches(self.declared[1:], arrange(example).shape[1:]):
                self._fitting.append(layout)
        if not self._fitting:
            raise InputError(
                f"{name} takes inputs of shape {declared_text(wanted or ())}, but {data.name} "
                f"holds {shape_text(data.shape)}."
            )
        self.layout = self._fitting[0]

    def layouts(self) -> Iterator[str]:
        """Take each layout that fits in turn. The one last yielded stays."""
        for self.layout in self._fitting:  # noqa: B020
            yield self.layout

    def batches(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        """The arrays to send, with their numbers of real rows. The rest fill a fixed batch."""
        image = x.ndim == 4
        if self.sides is not None:
            x = resize(torch.from_numpy(x), self.sides).numpy()
        if self.grey:
            x = np.einsum("nchw,c->nhw", x, LUMA)[:, None]
        if self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            x = np.rint(x * GREY_LEVELS if image else x).clip(limits.min, limits.max)
        x = (IMAGE_LAYOUTS if image else SIGNAL_LAYOUTS)[self.layout](x)
        size = (self.declared and self.declared[0]) or len(x)
        for start in range(0, len(x), size):
            part = x[start : start + size]
            padded = part if len(part) == size else part[np.arange(size) % len(part)]
            yield np.ascontiguousarray(padded, dtype=self.dtype), len(part)


def matches(wanted: Declared, shape: Shape) -> bool:
    pairs = zip(wanted, shape, strict=False)
    return len(wanted) == len(shape) and all(want in (None, side) for want, side in pairs)


def declared_text(wanted: Declared) -> str:
    return "×".join("any" if side is None else str(side) for side in wanted)


def choose_output(outputs: Mapping[str, np.ndarray], named: str | None, scores: bool) -> str:
    """The output that ``--output`` names, or the only one that can be the model's answer.

    Where there are both labels and scores, an attacker who sees only labels gets the model's own.
    """
    if named is not None:
        if named not in outputs:
            raise InputError(f"The model has no output {named!r}. It has: {listed(outputs)}.")
        return named
    flat = [
        name for name, v in outputs.items() if math.prod(v.shape[1:]) == max(v.shape[1:], default=1)
    ]
    labels = [
        name for name in flat if outputs[name].dtype.kind != "f" and outputs[name][:1].size == 1
    ]
    others = [name for name in flat if name not in labels]
    candidates = (others or labels if scores else labels or others) or list(outputs)
    for word in ("", *SCORE_WORDS):
        if len(found := [name for name in candidates if word in name.lower()]) == 1:
            return found[0]
    raise InputError(
        f"The model has several outputs: {listed(outputs)}. Name the scores with --output."
    )
