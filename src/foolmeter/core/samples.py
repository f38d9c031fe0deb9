"""Hold a data set, whose inputs are read on demand, with any labels and subjects."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from foolmeter.core.domain import GREY_LEVELS, Domain
from foolmeter.core.keys import key_of
from foolmeter.core.records import Rows, Shape
from foolmeter.core.spatial import resize
from foolmeter.core.spread import signal_spread
from foolmeter.core.threads import each

VALUES_PER_BATCH = 2**22
# A search compares a batch's inputs with one another, which must not grow with the data.
MOST_PER_BATCH = 2048
MARK_PAIRS, FEWEST_VALUES_TO_MARK = 128, 32


class Source(Protocol):
    """A store of inputs, which are float32 signals or uint8 images with their channels first."""

    def shape(self, row: int) -> Shape: ...

    def read(self, row: int) -> np.ndarray: ...


@dataclass(frozen=True)
class ArraySource:
    """A `Source` whose inputs are the rows of one array in memory."""

    array: np.ndarray

    def shape(self, row: int) -> Shape:
        return self.array.shape[1:]

    def read(self, row: int) -> np.ndarray:
        return self.array[row]


@dataclass(frozen=True)
class Classes:
    """The label that stands for each class in files and answers, and its name for people."""

    labels: tuple[str, ...]
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)


def to_tensor(stored: np.ndarray) -> Tensor:
    """Convert stored inputs to float32: signals in the data's unit, and images from 0 to 1."""
    x = torch.from_numpy(stored)
    return x.float().div_(GREY_LEVELS) if x.dtype == torch.uint8 else x


def to_stored(x: Tensor) -> np.ndarray:
    """Convert a batch to the form in which it is stored. This undoes `to_tensor`."""
    x = x.detach().cpu()
    return (x * GREY_LEVELS).round().to(torch.uint8).numpy() if x.ndim == 4 else x.numpy()


@dataclass(frozen=True, eq=False)
class Samples:
    """A data set, which consists of some ``rows`` of a `Source`.

    ``y`` holds class numbers, which index ``classes``. It and ``subjects`` have a value for each of
    ``rows``. A position is an index into ``rows``. ``files`` are those that the data was read from,
    which no command may replace.
    """

    name: str
    domain: Domain
    source: Source
    rows: Rows
    y: Rows | None = None
    classes: Classes | None = None
    subjects: np.ndarray | None = None
    simulated: bool = False
    files: tuple[Path, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Rows) -> "Samples":
        """Return the inputs at these positions as a data set, without copying them."""
        y = None if self.y is None else self.y[positions]
        subjects = None if self.subjects is None else self.subjects[positions]
        return replace(self, rows=self.rows[positions], y=y, subjects=subjects)

    def read(self, positions: Rows | Sequence[int], sides: Shape | None = None) -> Tensor:
        """Return these inputs as a float32 batch, resized to ``sides`` if that is given.

        Inputs of different sizes can be read together only with ``sides``.
        """
        if sides is None or isinstance(self.source, ArraySource):
            x = to_tensor(self.stored(positions))
            return x if sides is None else resize(x, sides)
        return torch.cat([resize(self.read([position]), sides) for position in positions])

    def stored(self, positions: Rows | Sequence[int]) -> np.ndarray:
        """Return a copy of these inputs as they are stored. They must all have one shape."""
        if isinstance(self.source, ArraySource):
            return self.source.array[self.rows[positions]]
        return np.stack(self._each(self.source.read, self.rows[positions]))

    def _each(self, work: Callable[[int], Any], rows: Rows) -> list[Any]:
        values = math.prod(self.source.shape(rows[0])) if len(rows) else 0
        return each(work, rows.tolist(), values)

    def batches(self) -> Iterator[Rows]:
        """Yield all positions, in groups of one shape that are small enough to hold in memory."""
        by_shape = defaultdict(list)
        for position, shape in enumerate(self.shapes):
            by_shape[shape].append(position)
        for shape, positions in by_shape.items():
            size = min(max(1, VALUES_PER_BATCH // math.prod(shape)), MOST_PER_BATCH)
            for start in range(0, len(positions), size):
                yield np.array(positions[start : start + size])

    @cached_property
    def shapes(self) -> list[Shape]:
        """The shape of each input, with its channels first."""
        return [self.source.shape(row) for row in self.rows]

    @cached_property
    def shape(self) -> Shape:
        """The commonest shape of an input, with its channels first."""
        return Counter(self.shapes).most_common(1)[0][0]

    @cached_property
    def std(self) -> float:
        """The standard deviation of a signal (see `signal_spread`), or of all of an image's values.

        It is rounded to float32, as its last bits depend on the threads, and eps follows from it.
        """
        if not self.domain.is_image:
            return float(np.float32(signal_spread(map(self.read, self.batches()))))
        count, total, squares = 0, 0.0, 0.0
        for positions in self.batches():
            values = self.read(positions).double().flatten()
            count += len(values)
            total += float(values.sum())
            squares += float(values @ values)
        return float(np.float32(math.sqrt(max(squares / count - (total / count) ** 2, 0))))

    @cached_property
    def digests(self) -> Rows:
        """A hash of each input's content, as int64, which survives reordering and renaming."""
        return np.array(
            self._each(lambda row: int(key_of(self.source.read(row)), 16) >> 1, self.rows)
        )

    @cached_property
    def marks(self) -> Rows:
        """A number for each input, by which a model's file records the inputs that it has seen.

        An epoch's mark says which value is the larger in each of `MARK_PAIRS` pairs within its
        channels, so it survives a change of unit, offset or scale. Images, and epochs with too
        few differing values to be told apart in that way, are marked by their digests.
        """
        if self.domain.is_image:
            return self.digests
        channels, times = self.shape
        draws = np.frombuffer(hashlib.shake_128(b"marks").digest(12 * MARK_PAIRS), "<u4")
        channel, first, second = draws.reshape(3, -1) % np.array([[channels], [times], [times]])
        marks = self.digests.copy()
        for positions in self.batches() if channels * times >= FEWEST_VALUES_TO_MARK else ():
            x = self.stored(positions)
            orders = np.sign(x[:, channel, first] - x[:, channel, second]).astype(np.int8)
            for position, order in zip(positions, orders, strict=True):
                if 2 * np.count_nonzero(order) > MARK_PAIRS:
                    marks[position] = int(key_of(order), 16) >> 1
        return marks

    def among(self, recorded: Rows | Sequence[int]) -> np.ndarray:
        """Whether each input is one of those that a file has ``recorded``, by mark or by digest."""
        if not len(recorded):
            return np.zeros(len(self), dtype=bool)
        return np.isin(self.marks, recorded) | np.isin(self.digests, recorded)

    @cached_property
    def key(self) -> str:
        """A hash of the inputs, their order and their domain."""
        return key_of(self.digests, self.rows, self.domain)
