"""From ``--data`` to the images that are trained on, and the others that are attacked."""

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
from foolmeter.papers.wgap.protocol import SIZES

EXPECTED = (
    "Give a folder that holds train/ and eval/ (or val/), each a folder of photographs, with a "
    "labels.csv or class folders in eval/ if there are labels; or one set of images, to be split."
)
TESTED_SHARE, FEWEST_IMAGES = 0.25, 4


@dataclass(frozen=True)
class _Squares:
    """The middle square of each image, in RGB, at one size."""

    source: Source
    side: int

    def shape(self, row: int) -> Shape:
        return 3, self.side, self.side

    def read(self, row: int) -> np.ndarray:
        x = to_tensor(self.source.read(row)[None]).expand(-1, 3, -1, -1)
        least = min(x.shape[2:])
        square = window(x, [(side - least) // 2 for side in x.shape[2:]], (least, least))
        return to_stored(resize(square, (self.side, self.side)).clamp(0, 1))[0]


def read_images(specs: tuple[Any, ...], size_name: str, seed: int) -> tuple[Samples, Samples]:
    size = SIZES[size_name]
    if len(specs) > 1 or (not specs and size.pretrained):
        raise InputError(f"--size {size_name} needs one --data. {EXPECTED}")
    spec = (
        specs[0] if specs else replace(load_data(simulate_images(48, size.side, 9)), name="shapes")
    )
    parts = [_images(one) for one in _folders(spec)]
    if len(parts) == 1:
        order = shuffled(len(parts[0]), stream(seed, "images"))
        count = min(size.images, round(TESTED_SHARE * len(order)))
        parts = [parts[0].take(np.sort(rows)) for rows in (order[count:], order[:count])]
    chosen = []
    for part, most in zip(parts, (size.training_images, size.images), strict=True):
        if len(part) < FEWEST_IMAGES:
            raise InputError(f"{part.name} has too few images to train and test on. {EXPECTED}")
        part = part.take(np.sort(shuffled(len(part), stream(seed, "some"))[:most]))
        domain = replace(part.domain, channels=3)
        chosen.append(replace(part, domain=domain, source=_Squares(part.source, size.side)))
    training, tested = chosen
    unseen = np.flatnonzero(~np.isin(training.digests, tested.digests))
    if len(unseen) < FEWEST_IMAGES:
        raise InputError(f"{training.name} holds the very images of {tested.name}. {EXPECTED}")
    training = training if len(unseen) == len(training) else training.take(unseen)
    return training, tested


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
