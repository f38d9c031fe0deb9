"""An audit's results as flat rows, for CSV and for pandas."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from foolmeter.core.files import read_outcomes, write_text
from foolmeter.core.records import Arrays, Record
from foolmeter.evaluation.results import (
    AuditResults,
    RunResult,
)
from foolmeter.report.wording import class_name

RUN_COLUMNS = ("attack", "defence", "aware", "norm", "eps", "eps_text", "limits", "black_box")
RATES = (
    "flip_rate",
    "accuracy",
    "balanced_accuracy",
    "robust_accuracy",
    "robust_balanced_accuracy",
)
OUTCOMES = ("index", "status", "queries", "linf", "l2")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = (
        isinstance(value, str) and value.startswith(FORMULA_STARTS) and not value[1:].isdecimal()
    )
    return f"'{value}" if risky else value


def write_csv(path: Path, rows: Iterable[Record]) -> None:
    text, writer = io.StringIO(), None
    for row in rows:
        if writer is None:
            writer = csv.DictWriter(text, list(row))
            writer.writeheader()
        writer.writerow({name: as_text(value) for name, value in row.items()})
    write_text(path, text.getvalue())


def run_rows(runs: Iterable[RunResult], comparisons: Iterable[RunResult] = ()) -> Iterator[Record]:
    """Yield a flat row for each run, and then for each comparison."""
    for comparison, run in chain(zip(repeat(False), runs), zip(repeat(True), comparisons)):
        row = {name: run[name] for name in RUN_COLUMNS} | {"comparison": comparison}
        for name in RATES:
            row |= _with_interval(run, name)
        for name in ("setup", "per_input_total", "per_input_median", "per_input_mean"):
            row[f"queries_{name}"] = run.queries[name]
        row |= {"errors": run.errors, "seconds": run.seconds, "failure": run.failure}
        row["untested"] = sum(run.untested.values())
        yield row | (_with_interval(run, "target_rate") if run.is_targeted else {})


def _with_interval(run: RunResult, name: str) -> Record:
    low, high = run[f"{name}_interval"] or (None, None)
    return {name: run[name], f"{name}_low": low, f"{name}_high": high}


def outcome_rows(results: AuditResults, shard: Arrays) -> Iterator[Record]:
    for row in range(len(shard["index"])):
        named = {
            name: class_name(results, shard[name][row])
            for name in ("y", "before", "after")
            if name in shard
        }
        yield {name: shard[name][row].item() for name in OUTCOMES} | named


def input_rows(results: AuditResults, folder: Path) -> Iterator[Record]:
    """Yield one row for each input in each run."""
    for run in results.runs:
        for name in run.adversarial:
            for row in outcome_rows(results, read_outcomes(folder / name)):
                yield {column: run.get(column) for column in RUN_COLUMNS} | row
