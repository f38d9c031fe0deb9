"""Read image files with Pillow, as upright 8-bit RGB."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from foolmeter.core import progress
from foolmeter.core.errors import InputError
from foolmeter.core.records import Shape
from foolmeter.core.threads import each

MAX_PIXELS = 64_000_000
QUARTER_TURNS = {5, 6, 7, 8}
# Cameras and scanners put this many bits into the low end of a 16-bit file.
DEPTHS = (8, 10, 12, 14, 16)


class PictureFiles:
    """A source of images that keeps their paths and sizes, and decodes a file when it is read.

    All 16-bit files share one scale, so that a dark image stays darker than the others. It is that
    of ``bits``, or else of the least of `DEPTHS` that holds their brightest value.
    """

    def __init__(self, paths: Sequence[Path], bits: int | None = None) -> None:
        self.paths = paths
        found = each(_inspect, paths, math.prod(_inspect(paths[0]).shape))
        self._shapes = [one.shape for one in found]
        self.bits = _depth([one for one in found if one.brightest is not None], bits)

    def shape(self, row: int) -> Shape:
        return self._shapes[row]

    def read(self, row: int) -> np.ndarray:
        return read_picture(self.paths[row], self.bits)


@dataclass(frozen=True)
class _Picture:
    """An image's upright shape, and its brightest value if the file has 16 bits a channel."""

    path: Path
    shape: Shape
    brightest: int | None
    is_colour: bool


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}×{image.height} is over {MAX_PIXELS:,} pixels")
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}. Repair or remove it.") from error


def _inspect(path: Path) -> _Picture:
    with _opened(path) as image:
        brightest, is_colour = None, not image.mode.startswith("I")
        if not is_colour:
            brightest = int(np.asarray(image).max())
        elif image.format in ("PNG", "TIFF") and ";16" in str(getattr(image, "tile", "")):
            # Pillow keeps only the high byte of 16-bit colour.
            brightest = int(np.asarray(image.convert("RGB")).max()) << 8
        if image.format == "TIFF":
            # Pillow turns a TIFF upright by itself, on loading.
            image.load()
        turned = image.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
        shape = (3, image.width, image.height) if turned else (3, image.height, image.width)
        return _Picture(path, shape, brightest, is_colour)


def _depth(deep: list[_Picture], stated: int | None) -> int:
    """Return the number of bits that the ``deep`` (16-bit) files use."""
    if not deep:
        return 16
    brightest, path = max((one.brightest or 0, one.path) for one in deep)
    bits = stated or next((depth for depth in DEPTHS if brightest < 2**depth), 16)
    if stated and brightest >= 2**stated:
        raise InputError(f"{path} has values up to {brightest:,}, too high for --bits {stated}.")
    if bits < 16 and (colour := [one.path for one in deep if one.is_colour]):
        raise InputError(
            f"{colour[0]} is a 16-bit colour image that seems to use only {bits} bits or fewer. "
            "Pillow reads just its high 8 bits, which are nearly black. Save the images with 8 "
            "bits, or give --bits 16 if they really are that dark."
        )
    if bits < 16 and not stated:
        progress.say(
            f"The 16-bit images in {path.parent} reach only {brightest:,}, so they are read as "
            f"{bits}-bit, with {2**bits - 1:,} as white. Choose another depth with --bits."
        )
    return bits


def read_picture(path: Path, bits: int = 16) -> np.ndarray:
    """Decode a file to uint8 of shape ``(3, height, width)``, with transparent parts on white.

    In a 16-bit grey file, white is the highest value of ``bits`` bits.
    """
    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            # Pillow's own conversion would clip deep greyscale at 255 instead of scaling it.
            white = 1 if image.mode == "F" else 2**bits - 1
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
