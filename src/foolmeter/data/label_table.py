"""``labels.csv``: a file name and a label on each row."""

import csv
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from foolmeter.core.errors import InputError

# "1,000" is left out, as it may be one or a thousand.
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]0{1,2}|[.,]\d+e[-+]?\d\d?)?", re.IGNORECASE)


def read_label_table(path: Path) -> tuple[list[Path], np.ndarray]:
    """The files and their labels, which are integers if every one reads as a whole number."""
    labels: dict[Path, str] = {}
    for line, filename, label in _rows(path):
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
    numbers = [Fraction(v.replace(",", ".")) for v in labels.values() if _NUMBER.fullmatch(v)]
    if len(numbers) == len(labels) and all(number.denominator == 1 for number in numbers):
        return list(labels), np.array([int(number) for number in numbers])
    # "Cat" and "cat" are one class, under the spelling that comes first.
    spellings: dict[str, str] = {}
    return list(labels), np.array([spellings.setdefault(v.casefold(), v) for v in labels.values()])


def _rows(path: Path) -> Iterator[tuple[int, str, str]]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        start, separator, header = _find_header(path, lines)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        for row in reader:
            cells, line = [cell.strip() for cell in row], start + reader.line_num
            if any(cells[len(header) :]):
                raise InputError(f"Line {line} of {path} has more cells than the header.")
            if any(cells) and [_heading(cell) for cell in cells] != header:
                named = dict(zip(header, cells, strict=False))
                yield line, named.get("filename", ""), named.get("label", "")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as CSV: {error}") from error


def _heading(cell: str) -> str:
    return re.sub(r"[\s_-]", "", cell).casefold()


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines, start=1):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            header = [_heading(cell) for cell in cells]
            if header.count("filename") == header.count("label") == 1:
                return number, separator, header
    raise InputError(f"{path} needs a header row with one 'filename' and one 'label' column.")
