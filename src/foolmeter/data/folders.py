"""Walk a folder, and read one of images: with ``labels.csv``, in class folders, or unlabelled."""

import re
from pathlib import Path

import numpy as np

from foolmeter.core import progress
from foolmeter.core.domain import Domain
from foolmeter.core.errors import InputError, listed
from foolmeter.core.ownership import is_audit_output
from foolmeter.core.samples import Samples
from foolmeter.data.bids import is_beside_bids_data
from foolmeter.data.label_table import read_label_table
from foolmeter.data.labels import index_labels
from foolmeter.data.pictures import PictureFiles

# HEIC is listed although Pillow cannot read it, so that such photos are refused, not skipped.
PICTURES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
PICTURES |= {".ppm", ".pgm", ".heic"}
LABEL_TABLE = "labels.csv"
_SPLIT = re.compile(
    r"(?:.*[-_ ])?(train|val|test|eval|dev|holdout)(?:ing|id|idation|uation)?"
    r"(?:[-_ ]?(?:\d+|set|data|images))?",
    re.IGNORECASE,
)


def read_folder(folder: Path, bits: int | None = None) -> Samples:
    """Read a folder of images, in the order of ``labels.csv`` or else of the sorted paths.

    ``bits`` is the number of bits that 16-bit files use, if the user has stated it.
    """
    found = [path for path in files_under(folder) if path.suffix.lower() in PICTURES]
    tables = [path for path in folder.iterdir() if path.name.casefold() == LABEL_TABLE]
    labels: np.ndarray | None
    if tables:
        paths, labels = read_label_table(tables[0])
        if unlisted := sorted(path.name for path in set(found) - set(paths)):
            progress.say(f"Leaving out images that {tables[0].name} lacks: {listed(unlisted, 3)}.")
    else:
        paths, labels = found, _folder_labels(folder, found)
    name = folder.resolve().name
    y, classes = (None, None) if labels is None else index_labels(name, labels)
    files = tuple(path.absolute() for path in (*tables[:1], *paths))
    source = PictureFiles(paths, bits)
    return Samples(name, Domain(3, 2), source, np.arange(len(paths)), y, classes, files=files)


def is_skipped(path: Path) -> bool:
    """Whether a file or folder is hidden, is an audit's output, or lies beside BIDS data."""
    is_hidden = path.name.startswith((".", "__MACOSX"))
    return is_hidden or is_audit_output(path) or is_beside_bids_data(path)


def files_under(folder: Path) -> list[Path]:
    """Return the files at any depth in sorted order, without those that `is_skipped`."""
    found: list[Path] = []
    for path in sorted(folder.iterdir()):
        if not is_skipped(path):
            found += files_under(path) if path.is_dir() else [path]
    return found


def _folder_labels(folder: Path, paths: list[Path]) -> np.ndarray | None:
    """Return the name of each image's top folder, or None if no image is in a folder."""
    if not paths:
        raise InputError(f"{folder} holds no images and no EEG files. Check the path.")
    places = [path.relative_to(folder).parts for path in paths]
    loose = [parts[0] for parts in places if len(parts) == 1]
    if len(loose) == len(paths):
        return None
    _refuse_splits(folder, [parts for parts in places if len(parts) > 1])
    if loose:
        raise InputError(
            f"{folder} has class folders, but also images outside them ({listed(loose, 3)}). "
            "Move those, or add a labels.csv."
        )
    inner = sorted({parts[:2] for parts in places})
    if len(inner) > 1 and all(len(parts) > 2 and parts[0] == inner[0][0] for parts in places):
        raise InputError(
            f"All images of {folder} are in {inner[0][0]}, which would be their only class, and "
            f"which has the folders {listed((name for _, name in inner), 6)}. Give "
            f"{folder / inner[0][0]} as the data, or add a labels.csv."
        )
    return np.array([parts[0] for parts in places])


def _refuse_splits(folder: Path, places: list[tuple[str, ...]]) -> None:
    """Ask which part to read if the top folders are parts of a data set, such as train and val.

    One such name among other folders is a class: a train is also a vehicle.
    """
    tops = sorted({parts[0] for parts in places})
    splits = {top: found[1].lower() for top in tops if (found := _SPLIT.fullmatch(top))}
    nested = {parts[0] for parts in places if len(parts) > 2}
    are_all, are_nested = len(splits) == len(tops), bool(nested & splits.keys())
    if are_all + are_nested + (len(set(splits.values())) > 1) >= 2:
        held_out = min(splits, key=lambda top: splits[top] == "train")
        raise InputError(
            f"The folders in {folder} are parts of a data set, not classes: {listed(splits)}. "
            f"Which one is meant? Give that folder as the data, such as {folder / held_out}."
        )
