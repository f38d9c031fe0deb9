"""A folder of images: with ``labels.csv``, in class folders, or unlabelled."""

from pathlib import Path

import numpy as np

from foolmeter.core import progress
from foolmeter.core.domain import Domain
from foolmeter.core.errors import InputError, listed
from foolmeter.core.ownership import is_audit_output
from foolmeter.core.samples import Samples
from foolmeter.data.arrays import index_labels
from foolmeter.data.label_table import read_label_table
from foolmeter.data.pictures import PictureFiles

# HEIC is listed although Pillow cannot read it, so that such photos are refused, not skipped.
PICTURES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
PICTURES |= {".ppm", ".pgm", ".heic"}


def read_folder(folder: Path) -> Samples:
    """Rows follow ``labels.csv``, or else the sorted paths."""
    found = [path for path in files_under(folder) if path.suffix.lower() in PICTURES]
    tables = [path for path in folder.iterdir() if path.name.casefold() == "labels.csv"]
    labels: np.ndarray | None
    if tables:
        paths, labels = read_label_table(tables[0])
        if unlisted := sorted(path.name for path in set(found) - set(paths)):
            progress.say(f"Leaving out images that {tables[0].name} lacks: {listed(unlisted, 3)}.")
    else:
        paths, labels = found, _folder_labels(folder, found)
    name = folder.resolve().name
    y, classes = (None, None) if labels is None else index_labels(name, labels)
    return Samples(name, Domain(3, 2), PictureFiles(paths), np.arange(len(paths)), y, classes)


def files_under(folder: Path) -> list[Path]:
    """In sorted order, without hidden ones."""
    found: list[Path] = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")) or is_audit_output(path):
            continue
        found += files_under(path) if path.is_dir() else [path]
    return found


def _folder_labels(folder: Path, paths: list[Path]) -> np.ndarray | None:
    if not paths:
        raise InputError(f"{folder} holds no images and no EEG files.")
    loose = [path.name for path in paths if path.parent == folder]
    if len(loose) == len(paths):
        return None
    if loose:
        raise InputError(
            f"{folder} has class folders, but also images outside them ({listed(loose, 3)}). "
            "Move those, or add a labels.csv."
        )
    return np.array([path.relative_to(folder).parts[0] for path in paths])
