"""An audit's results, and the folder that holds them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from foolmeter.core.errors import InputError
from foolmeter.core.files import check_format
from foolmeter.evaluation import gate
from foolmeter.report import defences, export, tables, verdict
from foolmeter.report.cautions import cautions
from foolmeter.report.reproduction import Reproduction
from foolmeter.report.saved import RESULTS, Saved, reading_results


class Entry(dict[str, Any]):
    """A part of ``results.json``, whose keys can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return Entry(self[name]) if isinstance(self[name], dict) else self[name]


class Report(Saved):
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
        return gate.passed(self.results)

    def html(self) -> str:
        from foolmeter.report.page import audit_page  # matplotlib takes a second to import

        return audit_page(self.results, self.folder)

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
        with reading_results(self.folder / RESULTS):
            return self._export(Path(path).expanduser(), attack, eps, defence, per_input)

    def _export(
        self, path: Path, attack: str | None, eps: str | None, defence: str | None, per_input: bool
    ) -> Path:
        results = self.results
        list(self._files())  # refuses a file outside the folder
        if path.is_file() and path.name == results["data"]["name"]:
            raise InputError(f"--out would overwrite {path}, the audited data. Use another name.")
        runs = export.chosen_runs(results, attack, eps, defence)
        if not eps and path.suffix.lower() != ".csv":
            # A flip at a smaller eps counts at the largest, so it is exported if no other is.
            sizes = dict.fromkeys(run["eps_text"] for run in reversed(results["runs"]))
            runs = [r for size in sizes for r in export.chosen_runs(results, attack, size, defence)]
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

    def _named(self) -> Iterator[str | None]:
        for run in self.results["runs"] + self.results["comparisons"]:
            yield from (*run["adversarial"], run.get("exhibit"), run.get("substitute"))

    def __repr__(self) -> str:
        return " ".join(
            [
                *cautions(self.results),
                *verdict.findings(self.results),
                *defences.findings(defences.undefended(self.results)),
            ]
        )


def load_report(path: str | Path) -> Report:
    """Open an audit's folder, or one results file in it."""
    if not isinstance(report := load_saved(path), Report):
        raise InputError(f"{path} holds a reproduction, and an audit is needed here.")
    return report


def load_saved(path: str | Path) -> Saved:
    file = Path(path).expanduser()
    file = file / RESULTS if file.is_dir() else file
    if not file.is_file():
        raise InputError(f"{file} does not exist. Name a folder that 'foolmeter audit' finished.")
    with reading_results(file):
        results = json.loads(file.read_bytes())
        check_format(results["format"], file)
        saved = (Reproduction if "paper" in results else Report)(results, file.parent)
        repr(saved)  # refuses any other JSON
    return saved
