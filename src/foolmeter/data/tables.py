"""Read text tables as people save them: with any common separator, titles above, and empty rows."""

import csv
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from foolmeter.core.errors import InputError
from foolmeter.data.labels import NUMBER
from foolmeter.data.sizes import check_size

_GAPS = re.compile(r"[\s_.-]")
_THOUSANDS = re.compile(r"(?<=\d)[.,\s](?=\d{3}\b)")
SEPARATORS = ",;\t|"
LINES_ABOVE_HEADER, ROWS_LOOKED_AT = 1000, 200


def heading(cell: str) -> str:
    """Return a column's name in lower case, without spaces, underscores, dots or hyphens."""
    return _GAPS.sub("", cell).casefold()


@contextmanager
def _opened(path: Path) -> Iterator[IO[str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (csv.Error, OSError) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error


@dataclass(frozen=True)
class Table:
    """A table whose header has been found, in the last of the lines that form its ``head``.

    ``first_lines`` are some of the lines below the header, which tell what the columns hold.
    """

    path: Path
    head: list[str]
    separator: str
    header: list[str]
    first_lines: list[str]

    @cached_property
    def first_rows(self) -> list[list[str]]:
        return _cells(self.first_lines, self.separator)

    @property
    def headings(self) -> list[str]:
        return [heading(cell) for cell in self.header]

    def holds_numbers(self, column: int) -> bool:
        """Whether any of the first rows has a number in this column, however it is grouped."""
        cells = (row[column] for row in self.first_rows if column < len(row))
        return any(NUMBER.fullmatch(_THOUSANDS.sub("", cell)) for cell in cells)

    def read(self, text: Collection[int]) -> Any:
        """Return the rows as a pandas ``DataFrame``, indexed by line number and column position.

        The ``text`` columns are kept as written, and pandas decides the type of the others. A blank
        cell is NaN. Empty rows and repetitions of the header are left out.
        """
        frame = self._parsed(text)
        frame.index += len(self.head) + 1
        for column in frame.columns[len(self.header) :]:
            if (extra := stripped(frame.pop(column).dropna()) != "").any():
                raise self._too_long(extra.idxmax())
        unwanted = self._empty_or_header(frame)
        return frame.drop(unwanted) if unwanted else frame

    def _parsed(self, text: Collection[int]) -> Any:
        import pandas as pd

        check_size(f"Reading {self.path.name} needs", 3 * self.path.stat().st_size)
        # Rows may end in more separators than the header does.
        width = max(map(len, [self.header, *self.first_rows])) + 1
        commas = any("," in cell and NUMBER.fullmatch(cell) for r in self.first_rows for cell in r)
        with _opened(self.path) as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            for _ in self.head:
                file.readline()
            try:
                return pd.read_csv(
                    file,
                    sep=self.separator,
                    names=range(width),
                    dtype=dict.fromkeys(text, object),
                    decimal="," if commas and self.separator != "," else ".",
                    keep_default_na=False,
                    na_values=[""],
                    # Skipping spaces slows pandas down by a fifth, so it is done only if needed.
                    skipinitialspace=any(f"{self.separator} " in one for one in self.first_lines),
                    skip_blank_lines=False,
                )
            except pd.errors.ParserError as error:
                if line := re.search(r"fields in line (\d+)", str(error)):
                    raise self._too_long(len(self.head) + int(line[1])) from error
                raise InputError(f"{self.path} cannot be read as a table: {error}") from error

    def _empty_or_header(self, frame: Any) -> list[int]:
        """Return the line numbers of the rows that are empty or repeat the header."""
        # Such a row has no number in a numeric column, so only a few rows need a closer look.
        for column in [n for n in frame.columns if frame[n].dtype.kind in "fiu"]:
            if (frame := frame[frame[column].isna()]).empty:
                return []
        named = next(n for n, cell in enumerate(self.header) if cell)
        frame = frame[
            stripped(frame[named]).str.casefold().isin(["", self.header[named].casefold()])
        ]
        rows = zip(frame.index, *(stripped(frame[n]) for n in frame.columns), strict=True)
        return [
            line for line, *row in rows if not any(row) or list(map(heading, row)) == self.headings
        ]

    def _too_long(self, line: int) -> InputError:
        return InputError(
            f"Line {line} of {self.path} has more cells than the header's {len(self.header)}. "
            f"Put quotes around any cell that holds {self.separator!r}."
        )

    def numbers(self, cells: Any, advice: str = "Write it like -1234.5.") -> np.ndarray:
        """Return a column of `read` as float64. A cell that is blank or no number is refused."""
        import pandas as pd

        if cells.dtype.kind in "fiu":
            values = cells.to_numpy(np.float64)
            wrong = np.isnan(values)
        else:
            texts = stripped(cells).str.replace(",", ".")
            values = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64)
            wrong = np.isnan(values) & (texts.str.casefold() != "nan").to_numpy()
        if wrong.any():
            raise self.wrong_cell(cells, int(wrong.argmax()), f"number. {advice}")
        return values

    def wrong_cell(self, cells: Any, row: int, expected: str) -> InputError:
        """Return the error for the cell at position ``row``, which is not what was ``expected``."""
        found = repr(cell) if (cell := stripped(cells).iloc[row]) else "a blank"
        return InputError(
            f"Line {cells.index[row]} of {self.path} has {found} under "
            f"{self.header[cells.name]}, which is no {expected}"
        )


def stripped(cells: Any) -> Any:
    """Return a pandas column as text without outer spaces, and with "" for each blank cell."""
    return cells.astype(object).where(cells.notna(), "").astype(str).str.strip()


def find_table(
    path: Path, is_header: Callable[[list[str]], bool], name_list: str | None = None
) -> Table | None:
    """Return the table below the first line whose `heading`s satisfy ``is_header``, if any does.

    ``name_list`` is a pattern for a line that lists the columns within one cell, instead of being
    a header row. It captures their names, which are separated by spaces.
    """
    head: list[str] = []
    with _opened(path) as file:
        for line in islice(file, LINES_ABOVE_HEADER):
            head.append(line)
            readings = [(one, _cells([line], one)[0]) for one in SEPARATORS]
            if name_list and (names := re.search(name_list, line)):
                readings.append((",", names[1].split()))
            for separator, header in readings:
                if is_header([heading(cell) for cell in header]):
                    return Table(path, head, separator, header, list(islice(file, ROWS_LOOKED_AT)))
    return None


def _cells(lines: list[str], separator: str) -> list[list[str]]:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def text_rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number, and its cells under the headings in ``columns``."""
    wanted = [heading(column) for column in columns]
    table = find_table(path, lambda found: all(found.count(one) == 1 for one in wanted))
    if table is None:
        names = " and ".join(f"one {column!r}" for column in columns)
        raise InputError(f"{path} needs a header row with {names} column.")
    frame = table.read(text=range(len(table.header)))
    cells = [stripped(frame[table.headings.index(one)]).tolist() for one in wanted]
    for line, *row in zip(frame.index.tolist(), *cells, strict=True):
        yield line, row
