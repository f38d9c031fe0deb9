"""What an audit's folder and a reproduction's share: the results, the page, and the files named."""

import html
import json
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foolmeter.core import progress
from foolmeter.core.errors import InputError
from foolmeter.core.files import atomic, file_key, write_text

RESULTS, PAGE = "results.json", "report.html"


@dataclass(repr=False)
class Saved:
    """``results`` is the whole of ``results.json``. The files that it names lie in ``folder``."""

    results: dict[str, Any]
    folder: Path
    _scratch: object = field(default=None, compare=False)  # keeps a temporary folder alive

    def html(self) -> str:
        raise NotImplementedError

    def save(self, folder: str | Path) -> Path:
        """Write the page, the results and the files that they name. Return the page's path."""
        folder = Path(folder).expanduser()
        for name in self._files() if folder.resolve() != self.folder.resolve() else ():
            with (self.folder / name).open("rb") as source, atomic(folder / name) as copy:
                shutil.copyfileobj(source, copy)
        _keep_earlier(folder, self.results["id"])
        write_text(folder / RESULTS, json.dumps(self.results, indent=1))
        write_text(folder / PAGE, self.html())
        return folder / PAGE

    def _named(self) -> Iterable[str | None]:
        raise NotImplementedError

    def _files(self) -> Iterator[str]:
        for name in filter(None, self._named()):
            if not (self.folder / name).resolve().is_relative_to(self.folder.resolve()):
                raise InputError(f"The results name {name}, which is outside their folder.")
            yield name

    def _repr_html_(self) -> str:
        """A frame keeps the page's styles away from the notebook's."""
        page = html.escape(self.html())
        return f'<iframe srcdoc="{page}" width="100%" height="800" style="border:0"></iframe>'


def _keep_earlier(folder: Path, new_id: str) -> None:
    """Rename other results and their page, so that they are neither lost nor taken for new."""
    if not (folder / RESULTS).exists():
        return
    text = (folder / RESULTS).read_bytes()
    if f'"id": "{new_id}"'.encode() in text:
        return
    suffix = file_key(folder / RESULTS)[:8]
    for name in (PAGE, RESULTS):
        if (path := folder / name).exists():
            path.replace(path.with_stem(f"{path.stem}-{suffix}"))
    progress.say(f"The earlier results in this folder are kept as results-{suffix}.json.")
