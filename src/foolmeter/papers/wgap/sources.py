"""Read ``--data`` into the images that are trained on, and the others that are attacked."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core.errors import InputError
from foolmeter.core.records import Shape
from foolmeter.core.samples import Samples, Source, to_stored, to_tensor
from foolmeter.core.spatial import resize, window
from foolmeter.core.streams import stream
from foolmeter.data.load import load_data
from foolmeter.data.simulated_images import simulate_images
from foolmeter.data.splits import shuffled
from foolmeter.papers.wgap.protocol import LARGEST_SMALL_IMAGE, PREVIEW, SIZES, Size

EXPECTED = (
    "Give a folder that holds train/ and eval/ (or val/), each a folder of images, with a "
    "labels.csv or class folders if there are labels; or one set of images, to be split."
)
TESTED_SHARE, FEWEST_IMAGES = 0.25, 4
# Level 3 of the db2 wavelet needs this many pixels a side.
SMALLEST_SIDE = 24


@dataclass(frozen=True)
class Images:
    """The two parts of the data, and the size of the run that suits them.

    ``for_paper_models`` says that they were resized for the paper's ImageNet models.
    """

    training: Samples
    tested: Samples
    size: Size
    for_paper_models: bool


@dataclass(frozen=True)
class _Squares:
    """A source that gives the middle square of each image, in RGB and ``side`` pixels wide."""

    source: Source
    side: int

    def shape(self, row: int) -> Shape:
        return 3, self.side, self.side

    def read(self, row: int) -> np.ndarray:
        x = to_tensor(self.source.read(row)[None]).expand(-1, 3, -1, -1)
        least = min(x.shape[2:])
        square = window(x, [(side - least) // 2 for side in x.shape[2:]], (least, least))
        return to_stored(resize(square, (self.side, self.side)).clamp(0, 1))[0]


def read_images(specs: tuple[Any, ...], size_name: str, seed: int, own_models: bool) -> Images:
    """Choose the images of a run. No image that is attacked is among those trained on."""
    if len(specs) > 1 or (not specs and size_name != "smoke"):
        raise InputError(f"--size {size_name} needs one --data, not {len(specs)}. {EXPECTED}")
    if specs:
        parts = [_images(one) for one in _folders(specs[0])]
    else:
        parts = [replace(load_data(simulate_images(48, SIZES["smoke"].side, 9)), name="shapes")]
    size, for_paper_models = _size_for(parts[0], size_name, own_models)
    if len(parts) == 1:
        order = shuffled(len(parts[0]), stream(seed, "images"))
        count = min(size.images, round(TESTED_SHARE * len(order)))
        parts = [parts[0].take(np.sort(rows)) for rows in (order[count:], order[:count])]
    training, tested = (
        _chosen(part, most, size.side, seed)
        for part, most in zip(parts, (size.training_images, size.images), strict=True)
    )
    unseen = np.flatnonzero(~np.isin(training.digests, tested.digests))
    if len(unseen) < FEWEST_IMAGES:
        raise InputError(f"{training.name} holds the very images of {tested.name}. {EXPECTED}")
    training = training if len(unseen) == len(training) else training.take(unseen)
    return Images(training, tested, size, for_paper_models)


def _size_for(data: Samples, name: str, own_models: bool) -> tuple[Size, bool]:
    """Return the size of the run, and whether it attacks the paper's own models.

    Images keep their own side for the user's models. So do small labelled images at the small
    size, where small CNNs are trained on them if the user gives no models.
    """
    side = min(data.shape[1:])
    small = side <= LARGEST_SMALL_IMAGE
    if not own_models and not (name == "small" and small and data.y is not None):
        return PREVIEW if name == "small" else SIZES[name], name != "smoke"
    if side < SMALLEST_SIDE:
        raise InputError(
            f"The images of {data.name} are {side} pixels a side, and the paper's three wavelet "
            f"levels need at least {SMALLEST_SIDE}. Use larger images."
        )
    size = PREVIEW if name == "small" and not small else SIZES[name]
    return replace(size, side=min(side, SIZES["full"].side)), False


def _chosen(part: Samples, most: int, side: int, seed: int) -> Samples:
    """Return up to ``most`` images in random order, so that the first few are a fair sample."""
    if len(part) < FEWEST_IMAGES:
        raise InputError(f"{part.name} has too few images to train and test on. {EXPECTED}")
    part = part.take(shuffled(len(part), stream(seed, "some"))[:most])
    domain = replace(part.domain, channels=3)
    return replace(part, domain=domain, source=_Squares(part.source, side))


def _folders(spec: Any) -> list[Any]:
    if not isinstance(spec, str | os.PathLike):
        return [spec]
    root = Path(spec).expanduser()
    root = root / "images" if (root / "images" / "train").is_dir() else root
    training = [root / "train"] * (root / "train").is_dir()
    tested = [root / name for name in ("eval", "val", "test") if (root / name).is_dir()][:1]
    if bool(training) != bool(tested):
        raise InputError(f"{root / ('eval' if training else 'train')} cannot be found. {EXPECTED}")
    return [*training, *tested] or [root]


def _images(spec: Any) -> Samples:
    try:
        data = load_data(spec)
    except InputError as error:
        raise InputError(f"{error} {EXPECTED}") from error
    if not data.domain.is_image:
        raise InputError(f"{data.name} holds EEG, not images. {EXPECTED}")
    return data
