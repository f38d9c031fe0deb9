"""An audit's results, and the folder that holds them."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from foolmeter.core.errors import InputError
from foolmeter.core.files import check_format
from foolmeter.evaluation import gate
from foolmeter.evaluation.figures import Clean
from foolmeter.evaluation.results import (
    AuditResults,
    DefenceResult,
    RunResult,
    WorstCaseAtEps,
)
from foolmeter.report import defences, export, tables, verdict
from foolmeter.report.cautions import cautions
from foolmeter.report.reproduction import Reproduction
from foolmeter.report.saved import RESULTS, Saved, reading_results

if TYPE_CHECKING:
    import pandas


class Report(Saved):
    """An audit's results, with the folder that holds its adversarial inputs.

    A notebook shows it as the page, and printing it gives the verdict in sentences.

    Attributes:
        results: The whole of ``results.json``, as plain dicts and lists.
        folder: Where the files that the results name lie.
    """

    @cached_property
    def findings(self) -> AuditResults:
        """The whole of the results, as typed objects."""
        return AuditResults(**self.results)

    @property
    def runs(self) -> list[RunResult]:
        """One result for each attack, eps and defence that was asked for."""
        return self.findings.runs

    @property
    def comparisons(self) -> list[RunResult]:
        """The runs that were added for context, such as white box. They are outside the verdict."""
        return self.findings.comparisons

    @property
    def worst_case(self) -> list[WorstCaseAtEps]:
        """For each eps, every input's worst outcome over the attacks that were asked for."""
        return self.findings.worst_case

    @property
    def defences(self) -> list[DefenceResult]:
        """If any defence was tested: the model without one, and then each defence."""
        return self.findings.defences

    @property
    def ceiling(self) -> RunResult | None:
        """White box at the largest eps, if it ran. ``findings.no_ceiling`` says why it did not."""
        return self.findings.ceiling

    @property
    def clean(self) -> Clean:
        """How the model does on the clean inputs."""
        return self.findings.clean

    @property
    def queries_sent(self) -> int:
        """Every row that reached the model, for any purpose."""
        return self.findings.queries_sent

    @property
    def robust_balanced_accuracy(self) -> float | None:
        """The verdict at the largest eps. It is None without labels, or if it is inconclusive."""
        worst = verdict.headline_case(self.findings)
        return None if worst is None else worst.robust_balanced_accuracy

    @property
    def passed(self) -> bool | None:
        """Whether the model met ``fail_under``, or None if that was not given."""
        return gate.passed(self.findings)

    def to_frame(self, *, per_input: bool = False, comparisons: bool = False) -> "pandas.DataFrame":
        """Return a pandas table with a row for each of `runs`.

        Args:
            per_input: Give a row for each input in each run instead.
            comparisons: Add a row for each of the runs that were added for context.
        """
        import pandas

        if per_input:
            return pandas.DataFrame(tables.input_rows(self.findings, self.folder))
        return pandas.DataFrame(tables.run_rows(self.runs, self.comparisons * comparisons))

    def html(self) -> str:
        """Return the page, with everything inside it."""
        from foolmeter.report.page import audit_page  # matplotlib takes a second to import

        return audit_page(self.findings, self.folder)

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
        results = self.findings
        list(self._files())  # refuses a file outside the folder
        if path.is_file() and path.name == results.data.name:
            raise InputError(f"--out would overwrite {path}, the audited data. Use another name.")
        runs = export.chosen_runs(results, attack, eps, defence)
        if not eps and path.suffix.lower() != ".csv":
            # A flip at a smaller eps counts at the largest, so it is exported if no other is.
            sizes = dict.fromkeys(run.eps_text for run in reversed(results.runs))
            runs = [r for size in sizes for r in export.chosen_runs(results, attack, size, defence)]
        if path.suffix.lower() == ".csv":
            if attack or eps or defence:
                results = results.replace(runs=runs, comparisons=[])
            rows = (
                tables.input_rows(results, self.folder)
                if per_input
                else tables.run_rows(results.runs, results.comparisons)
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
        for run in self.runs + self.comparisons:
            yield from (*run.adversarial, run.exhibit, run.substitute)

    def __repr__(self) -> str:
        return " ".join(
            [
                *cautions(self.findings),
                *verdict.findings(self.findings),
                *defences.findings(self.findings),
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
