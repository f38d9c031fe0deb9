"""Read ``labels.csv``, which has an image's file name and its label on each row."""

import re
from pathlib import Path

import numpy as np

from foolmeter.core.errors import InputError
from foolmeter.data.labels import NUMBER, ONE_LABEL_EACH, typed_labels
from foolmeter.data.tables import text_rows

# These are how pandas and spreadsheets write a missing value.
_MISSING = re.compile(r"|nan|NaN|-?[Ii]nf|#?N/A|n/a|#[A-Z/0]+[!?]")


def read_label_table(path: Path) -> tuple[list[Path], np.ndarray]:
    """Return the image files that the table lists, in its order, and the label of each."""
    labels: dict[Path, str] = {}
    for line, (filename, label) in text_rows(path, ("filename", "label")):
        where = f"Line {line} of {path}"
        if not filename or _MISSING.fullmatch(label):
            lacking = ("label" + f", but {label!r}" * bool(label)) if filename else "file name"
            raise InputError(f"{where} has no {lacking}. Fill it in, or remove the row.")
        file = path.parent / filename.replace("\\", "/")
        if not file.is_file():
            raise InputError(
                f"{where} names {filename!r}, which is not in that folder. Correct or remove it."
            )
        if labels.setdefault(file, label) != label:
            raise InputError(
                f"{where} gives {filename} a second label, {label!r}, which makes the data "
                f"multi-label. {ONE_LABEL_EACH} Keep one row for each image."
            )
    if not labels:
        raise InputError(f"{path} lists no images. Add a row for each, below the header.")
    _refuse_lists(path, set(labels.values()))
    return list(labels), typed_labels(list(labels.values()))


def _refuse_lists(path: Path, labels: set[str]) -> None:
    """Refuse a label such as ``cat;dog``, each of whose parts is a label in its own right."""
    for label in sorted(labels):
        parts = set(re.split(r"[;|,\s]+", label))
        if len(parts) > 1 and parts <= labels and not NUMBER.fullmatch(label):
            raise InputError(
                f"{path} is multi-label: {label!r} lists {len(parts)} of its other labels. "
                f"{ONE_LABEL_EACH} Keep one label in each row."
            )
