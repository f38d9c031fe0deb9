"""Measure an image processor, to make a differentiable copy of it.

The processors of image classifiers resize, crop or pad each axis, and then mix and scale the
colours. All of that is linear, so a few probe images reveal it, whichever library or options
produced it. The copy is then compared with the processor on a further image.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from foolmeter.core.domain import GREY_LEVELS

# From uint8 images (n, channels, height, width) to the network's input (n, C, H, W).
Processor = Callable[[np.ndarray], Tensor]

FILTERS = tuple(Image.Resampling)
# The copy's largest root mean square error, in grey levels. Rounding to 8 bits accounts for 0.4.
TOLERANCE = 1.0


@dataclass(frozen=True)
class Axis:
    """What a processor does along one axis of ``length`` pixels.

    It keeps ``kept`` pixels from ``start``, and resizes them to ``resized`` with a Pillow filter.
    It returns ``size`` pixels of the result from ``offset``, which is negative where it pads.
    """

    length: int
    start: int
    kept: int
    resized: int
    offset: int
    size: int
    filter: Image.Resampling

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Transform float32 rows ``(n, length)`` to ``(n, size)``, with zeros as padding."""
        part = Image.fromarray(np.ascontiguousarray(rows[:, self.start : self.start + self.kept]))
        resized = part.resize((self.resized, len(rows)), self.filter)
        return np.array(resized.crop((self.offset, 0, self.offset + self.size, len(rows))))


@lru_cache(maxsize=32)
def _matrix(axis: Axis) -> np.ndarray:
    return axis.apply(np.eye(axis.length, dtype=np.float32))


@dataclass(frozen=True)
class Colours:
    """A processor's colour steps: it returns ``(mix @ pixel - mean) / std`` for a pixel on 0-1."""

    mix: Tensor
    mean: Tensor
    std: Tensor


@dataclass(frozen=True)
class Geometry:
    """A processor's resizing and cropping of images of one size.

    ``padding`` is the colour on 0-1 of any border that it adds, as an image that is zero elsewhere.
    """

    rows: Axis
    columns: Axis
    padding: np.ndarray | None = None

    @property
    def crops(self) -> bool:
        """Whether part of the image is discarded."""
        return any(a.kept < a.length or a.resized > a.size for a in (self.rows, self.columns))

    def linear(self, x: Tensor) -> Tensor:
        """Resize and crop a batch, or a change to one, and pad it with zeros."""
        rows, columns = (
            torch.from_numpy(_matrix(axis)).to(x) for axis in (self.rows, self.columns)
        )
        return rows.T @ (x @ columns)

    def __call__(self, x: Tensor) -> Tensor:
        x = self.linear(x)
        return x if self.padding is None else x + torch.from_numpy(self.padding).to(x)


def measure_colours(processor: Processor, channels: int, sides: tuple[int, ...]) -> Colours:
    """Find a processor's colour steps from a black image and one of each primary colour."""
    plain = np.vstack([np.zeros(channels), GREY_LEVELS * np.eye(channels)]).astype(np.uint8)
    output = processor(np.broadcast_to(plain[..., None, None], (*plain.shape, *sides)))
    black, *primaries = output[:, :, output.shape[2] // 2, output.shape[3] // 2].float()
    gains = torch.stack(primaries, 1) - black[:, None]
    std = 1 / gains.sum(1)
    return Colours(gains * std[:, None], -black * std, std)


def measure_geometry(
    processor: Processor, colours: Colours, sides: tuple[int, ...]
) -> Geometry | None:
    """Copy what a processor does to images of ``sides`` pixels, or return None if no copy fits."""
    rng, channels = np.random.default_rng(0), colours.mix.shape[1]
    mix, mean, std = (one.numpy() for one in (colours.mix, colours.mean, colours.std))

    def processed(image: np.ndarray) -> np.ndarray:
        """Return the processor's output for one image, in grey levels."""
        output = processor(np.broadcast_to(image.astype(np.uint8), (1, channels, *sides)))[0]
        return GREY_LEVELS * (output.float().numpy() * std[:, None, None] + mean[:, None, None])

    black, axes = processed(np.zeros(1)), []
    for axis, length in enumerate(sides):
        ramp = np.linspace(0, GREY_LEVELS, length).round()
        stripes = rng.integers(48, 208, length)
        seen = []
        for line in (ramp, stripes):
            image = (processed(np.expand_dims(line, 1 - axis)) - black)[0]
            seen.append(image.take(image.shape[1 - axis] // 2, 1 - axis))
        if not np.isfinite(seen).all():
            return None
        axes.append(_fit_axis(stripes, *seen))
    padding = (np.linalg.pinv(mix) @ black.reshape(len(black), -1)).reshape(-1, *black.shape[1:])
    geometry = Geometry(axes[0], axes[1], padding / GREY_LEVELS if padding.max() > 0.5 else None)
    # Noise shows a wrong filter, and the blocks show a step that depends on the content.
    blocks = rng.integers(48, 160, (channels, 4, 4))
    for axis, length in enumerate(sides, 1):
        blocks = blocks.take(np.arange(length) * 4 // length, axis)
    image = blocks + rng.integers(0, 48, blocks.shape)
    copied = GREY_LEVELS * geometry(torch.from_numpy(image / GREY_LEVELS).float()).numpy()
    error = np.einsum("oc,chw->ohw", mix, copied) - processed(image)
    return geometry if np.sqrt(np.mean(error**2)) <= TOLERANCE else None


def _fit_axis(stripes: np.ndarray, seen_ramp: np.ndarray, seen_stripes: np.ndarray) -> Axis:
    """Estimate the scale from a ramp, and then choose the steps that best reproduce the stripes."""
    length, size, row = len(stripes), len(seen_ramp), stripes[None].astype(np.float32)
    shown = np.flatnonzero(seen_stripes > 1)
    margin = GREY_LEVELS * min(0.25, 1 / length)  # a filter flattens the ramp at its ends
    inner = shown[np.abs(seen_ramp[shown] - GREY_LEVELS / 2) < GREY_LEVELS / 2 - margin]
    slope = np.polyfit(inner, seen_ramp[inner], 1)[0] if len(inner) > 1 else 0.0
    scale = slope * (length - 1) / GREY_LEVELS if slope > 0.01 / size else length / size

    def error(axis: Axis) -> float:
        return float(np.square(axis.apply(row)[0] - seen_stripes).mean())

    return min(_candidates(length, size, scale), key=error)


def _candidates(length: int, size: int, scale: float) -> Iterator[Axis]:
    """Yield the ways to make ``size`` pixels of ``length``, at about ``scale`` inputs for each."""

    def near(value: float) -> range:
        reach = 2 + value * min(0.25, 0.002 + 2 / length)
        return range(max(1, round(value - reach)), round(value + reach) + 1)

    def centred(spare: int) -> list[int]:
        return sorted({0, spare // 2, (spare + 1) // 2})

    for kind in FILTERS:
        for resized in (size, *near(length / scale)):
            for offset in centred(resized - size):
                yield Axis(length, 0, length, resized, offset, size, kind)
        for kept in near(size * scale):
            for start in centred(length - kept) if kept < length else ():
                yield Axis(length, start, kept, size, 0, size, kind)
