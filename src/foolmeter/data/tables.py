"""Text tables as people save them: any common separator, titles above the header, empty rows."""

import csv
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from foolmeter.core.errors import InputError

_GAPS = re.compile(r"[\s_-]")
SEPARATORS = ",;\t|"


def heading(cell: str) -> str:
    return _GAPS.sub("", cell).casefold()


def table_rows(
    path: Path, is_header: Callable[[list[str]], bool], wanted: str
) -> Iterator[tuple[int, list[str]]]:
    """The header, then each row that is neither empty nor the header again, with its line number.

    ``is_header`` is given a row of headings. ``wanted`` describes it, for the error if none is.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            start, separator, header = _find_header(path, file, is_header, wanted)
            yield start, header
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
            first = heading(header[0])
            for row in reader:
                cells, line = list(map(str.strip, row)), start + reader.line_num
                if len(cells) != len(header):
                    if any(cells[len(header) :]):
                        raise InputError(f"Line {line} of {path} has more cells than the header.")
                    cells = (cells + [""] * len(header))[: len(header)]
                if any(cells) and not (
                    heading(cells[0]) == first and is_header(list(map(heading, cells)))
                ):
                    yield line, cells
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as CSV: {error}") from error


def _find_header(
    path: Path, lines: Iterator[str], is_header: Callable[[list[str]], bool], wanted: str
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines, start=1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if is_header([heading(cell) for cell in cells]):
                return number, separator, [cell.strip() for cell in cells]
    raise InputError(f"{path} needs a header row with {wanted}.")
