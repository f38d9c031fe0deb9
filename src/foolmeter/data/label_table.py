"""``labels.csv``: a file name and a label on each row."""

from pathlib import Path

import numpy as np

from foolmeter.core.errors import InputError
from foolmeter.data.arrays import typed_labels
from foolmeter.data.tables import heading, table_rows


def _is_header(headings: list[str]) -> bool:
    return headings.count("filename") == headings.count("label") == 1


def read_label_table(path: Path) -> tuple[list[Path], np.ndarray]:
    labels: dict[Path, str] = {}
    rows = table_rows(path, _is_header, "one 'filename' and one 'label' column")
    headings = [heading(cell) for cell in next(rows)[1]]
    for line, cells in rows:
        filename, label = (cells[headings.index(name)] for name in ("filename", "label"))
        where = f"Line {line} of {path}"
        if not filename or not label:
            raise InputError(f"{where} has no {'label' if filename else 'file name'}.")
        file = path.parent / filename.replace("\\", "/")
        if not file.is_file():
            raise InputError(f"{where} names {filename!r}, which is not in that folder.")
        if labels.setdefault(file, label) != label:
            raise InputError(f"{where} gives {filename} a second label, {label!r}.")
    if not labels:
        raise InputError(f"{path} lists no images.")
    return list(labels), typed_labels(list(labels.values()))
