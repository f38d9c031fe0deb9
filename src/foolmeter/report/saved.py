"""Save the results and the page of an audit or a reproduction, with the files that they name."""

import html
import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from foolmeter.core import progress
from foolmeter.core.errors import InputError
from foolmeter.core.files import atomic, file_key, write_text
from foolmeter.core.ownership import check_replaceable

RESULTS, PAGE = "results.json", "report.html"


@dataclass(repr=False)
class Saved:
    """The base of `Report` and `Reproduction`.

    ``results`` is the whole of ``results.json``. The files that it names lie in ``folder``.
    """

    results: dict[str, Any]
    folder: Path
    _scratch: object = field(default=None, compare=False)  # This keeps a temporary folder alive.

    def html(self) -> str:
        """Return the page, with all of its pictures inside it."""
        raise NotImplementedError

    def save(self, folder: str | Path) -> Path:
        """Write the page, the results and the files that they name. Return the page's path."""
        folder = Path(folder).expanduser()
        check_folder(folder)
        with reading_results(self.folder / RESULTS):
            page, names = self.html(), list(self._files())
        for name in names if folder.resolve() != self.folder.resolve() else ():
            with (self.folder / name).open("rb") as source, atomic(folder / name) as copy:
                shutil.copyfileobj(source, copy)
        with superseding(folder):
            write_text(folder / RESULTS, json.dumps(self.results, indent=1, allow_nan=False))
            write_text(folder / PAGE, page)
        return folder / PAGE

    def _named(self) -> Iterable[str | None]:
        """Yield the relative path of each file that the results name. Any None is skipped."""
        raise NotImplementedError

    def _files(self) -> Iterator[str]:
        """Yield the files that the results name, and refuse one that lies outside the folder."""
        for name in filter(None, self._named()):
            if not (self.folder / name).resolve().is_relative_to(self.folder.resolve()):
                raise InputError(f"The results name {name}, which is outside their folder.")
            yield name

    def _repr_html_(self) -> str:
        """Show the page in a notebook, within a frame that keeps the two styles apart."""
        page = html.escape(self.html())
        return f'<iframe srcdoc="{page}" width="100%" height="800" style="border:0"></iframe>'


@contextmanager
def reading_results(file: Path) -> Iterator[None]:
    """Turn whatever a damaged or foreign results file causes into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, UndefinedError) as error:
        raise InputError(f"{file} does not hold an audit's results ({error!r}).") from error


def check_folder(folder: Path) -> None:
    """Refuse a folder in which the page or the results would replace a file of the user's."""
    for name in (RESULTS, PAGE):
        check_replaceable(folder / name)


@contextmanager
def superseding(folder: Path) -> Iterator[None]:
    """Rename a folder's results and page while new ones are made, so that none is taken for new.

    They stay under those names if the work fails or is killed. They are put back if it is refused
    as bad input, and are dropped if the new results are those of the very same audit.
    """
    suffix = file_key(folder / RESULTS)[:8] if (folder / RESULTS).exists() else ""
    paths = [folder / name for name in (RESULTS, PAGE) if suffix and (folder / name).exists()]
    earlier = {path: path.with_stem(f"{path.stem}-{suffix}") for path in paths}
    for path, kept in earlier.items():
        check_replaceable(kept)
        path.replace(kept)
    try:
        yield
    except InputError:
        for path, kept in earlier.items():
            kept.replace(path)
        raise
    if earlier and _id_in(earlier[folder / RESULTS]) == _id_in(folder / RESULTS):
        for kept in earlier.values():
            kept.unlink()
    elif earlier:
        progress.say(f"The earlier results in this folder are kept as results-{suffix}.json.")


def _id_in(file: Path) -> str | None:
    found = re.search(rb'"id": "(\w+)"', file.read_bytes())
    return found and found[1].decode()
