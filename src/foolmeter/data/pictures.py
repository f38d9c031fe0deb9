"""One image file as upright 8-bit RGB."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from foolmeter.core.errors import InputError
from foolmeter.core.records import Shape
from foolmeter.core.threads import each

MAX_PIXELS = 64_000_000
QUARTER_TURNS = {5, 6, 7, 8}


class PictureFiles:
    """A source that keeps paths and sizes, and decodes a file each time it is read."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self._shapes = each(_shape_of, paths, math.prod(_shape_of(paths[0])))

    def shape(self, row: int) -> Shape:
        return self._shapes[row]

    def read(self, row: int) -> np.ndarray:
        return read_picture(self.paths[row])


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}×{image.height} is over {MAX_PIXELS:,} pixels")
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}. Repair or remove it.") from error


def _shape_of(path: Path) -> Shape:
    with _opened(path) as image:
        if image.format == "TIFF":
            # Pillow turns a TIFF upright by itself, on loading.
            image.load()
        turned = image.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
        return (3, image.width, image.height) if turned else (3, image.height, image.width)


def read_picture(path: Path) -> np.ndarray:
    """Decode to uint8 ``(3, height, width)``. Transparent parts are laid on white."""
    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            # Pillow's own conversion would clip deep greyscale at 255 instead of scaling it.
            white = 1 if image.mode == "F" else 65535
            values = np.asarray(image) / white
            if not 0 <= values.min() <= values.max() <= 1:
                raise ValueError(f"its values lie outside 0 to {white}")
            image = Image.fromarray(np.rint(values * 255).astype(np.uint8))
        if image.has_transparency_data:
            page = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(page, image.convert("RGBA"))
        return (
            np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
            .transpose(2, 0, 1)
            .copy()
        )
