"""An audit's results, and the folder that holds them."""

import html
import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foolmeter.core import progress
from foolmeter.core.errors import InputError
from foolmeter.core.files import atomic, check_format, write_text
from foolmeter.core.keys import key_of
from foolmeter.report import defences, export, tables, verdict
from foolmeter.report.cautions import cautions

RESULTS, PAGE = "results.json", "report.html"


class Entry(dict[str, Any]):
    """A part of ``results.json``, whose keys can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return Entry(self[name]) if isinstance(self[name], dict) else self[name]


@dataclass(repr=False)
class Report:
    """``results`` is the whole of ``results.json``. The files that it names lie in ``folder``."""

    results: dict[str, Any]
    folder: Path
    _scratch: object = field(default=None, compare=False)  # keeps a temporary folder alive

    @property
    def runs(self) -> list[Entry]:
        """One entry for each attack, eps and defence that was asked for."""
        return [Entry(run) for run in self.results["runs"]]

    @property
    def clean(self) -> Entry:
        return Entry(self.results["clean"])

    @property
    def queries_sent(self) -> int:
        return int(self.results["queries_sent"])

    @property
    def robust_balanced_accuracy(self) -> float | None:
        """At the largest eps. None without labels, or where the audit is inconclusive."""
        worst = verdict.headline_case(self.results)
        return None if worst is None else worst["robust_balanced_accuracy"]

    @property
    def passed(self) -> bool | None:
        """Whether the model met ``fail_under``; None if that was not given."""
        least, robust = self.results["fail_under"], self.robust_balanced_accuracy
        if least is None:
            return None
        return robust is not None and robust >= least and not verdict.model_errors(self.results)

    def html(self) -> str:
        from foolmeter.report.page import audit_page  # matplotlib takes a second to import

        return audit_page(self.results, self.folder)

    def save(self, folder: str | Path) -> Path:
        """Write the page, the results and the adversarial inputs. Return the page's path."""
        folder = Path(folder).expanduser()
        if folder.resolve() != self.folder.resolve():
            for name in self._files():
                with (self.folder / name).open("rb") as source, atomic(folder / name) as copy:
                    shutil.copyfileobj(source, copy)
        _keep_earlier(folder, self.results["id"])
        write_text(folder / RESULTS, json.dumps(self.results, indent=1))
        write_text(folder / PAGE, self.html())
        return folder / PAGE

    def export(
        self,
        path: str | Path,
        *,
        attack: str | None = None,
        eps: str | None = None,
        defence: str | None = None,
        per_input: bool = False,
    ) -> Path:
        """Write results to a ``.csv``, or the inputs that fooled to a ``.fif`` or a folder."""
        path, results = Path(path).expanduser(), self.results
        list(self._files())  # refuses a file outside the folder
        runs = export.chosen_runs(results, attack, eps, defence)
        if path.suffix.lower() == ".csv":
            if attack or eps or defence:
                results = results | {"runs": runs, "comparisons": []}
            rows = (
                tables.input_rows(results, self.folder) if per_input else tables.run_rows(results)
            )
            tables.write_csv(path, rows)
        elif path.name.lower().endswith((".fif", ".fif.gz")):
            export.write_epochs(
                path, export.as_epochs(results, export.successes(self.folder, runs))
            )
        else:
            export.write_pictures(path, results, export.successes(self.folder, runs))
        return path

    def _files(self) -> Iterator[str]:
        for run in self.results["runs"] + self.results["comparisons"]:
            for name in filter(
                None, [*run["adversarial"], run.get("exhibit"), run.get("substitute")]
            ):
                if not (self.folder / name).resolve().is_relative_to(self.folder.resolve()):
                    raise InputError(f"The results name {name}, which is outside their folder.")
                yield name

    def __repr__(self) -> str:
        return " ".join(
            [
                *cautions(self.results),
                *verdict.findings(self.results),
                *defences.findings(defences.undefended(self.results)),
            ]
        )

    def _repr_html_(self) -> str:
        """A frame keeps the page's styles away from the notebook's."""
        page = html.escape(self.html())
        return f'<iframe srcdoc="{page}" width="100%" height="800" style="border:0"></iframe>'


def _keep_earlier(folder: Path, new_id: str) -> None:
    """Rename another audit's results and page, so that they are neither lost nor taken for new."""
    if not (folder / RESULTS).exists():
        return
    text = (folder / RESULTS).read_bytes()
    if f'"id": "{new_id}"'.encode() in text:
        return
    suffix = key_of(text.hex())[:8]
    for name in (PAGE, RESULTS):
        if (path := folder / name).exists():
            path.replace(path.with_stem(f"{path.stem}-{suffix}"))
    progress.say(f"The earlier audit in this folder is kept as results-{suffix}.json.")


def load_report(path: str | Path) -> Report:
    """Open an audit's folder, or one results file in it."""
    file = Path(path).expanduser()
    file = file / RESULTS if file.is_dir() else file
    if not file.is_file():
        raise InputError(f"{file} does not exist. Name a folder that 'foolmeter audit' finished.")
    try:
        results = json.loads(file.read_bytes())
        check_format(results["format"], file)
        verdict.findings(results)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{file} does not hold an audit's results ({error}).") from error
    return Report(results, file.parent)
