"""Summaries in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from foolmeter.core.records import Record
from foolmeter.evaluation.results import (
    AuditResults,
    HardeningFigures,
)
from foolmeter.report import defences, paper_tables, verdict
from foolmeter.report.cautions import cautions
from foolmeter.report.wording import all_runs, percent, run_name

FAILURES_SHOWN = 5
RATES = ("flip_rate", "accuracy", "balanced_accuracy", "robust_balanced_accuracy")


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def _table(first: str, *headings: str) -> Table:
    table = Table(
        Column(first, overflow="fold"), box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True
    )
    for heading in headings:
        table.add_column(heading, justify="right")
    return table


def print_summary(results: AuditResults) -> None:
    console = _console()
    table = _table("attack", "eps", "flipped", "RCA", "BCA", "robust BCA", "once", "per input")
    table.add_row("clean", "", "", *(percent(results.clean[name]) for name in RATES[1:3]))
    for run in all_runs(results):
        queries = run.queries
        rates = (percent(run[name]) for name in RATES)
        aside = run in results.undefended_comparisons
        mean = queries.per_input_total / results.clean.n
        cost = (f"{queries.setup:,}", f"{round(mean, 1):,g}") if run.black_box else ("–", "–")
        table.add_row(run_name(run), run.eps_text, *rates, *cost, style="dim" if aside else None)
    console.print(table)
    if results.defences:
        console.print(_defence_table(results))
    for caution in cautions(results):
        console.print(caution, style="yellow")
    console.print(" ".join(verdict.findings(results)), *defences.findings(results), sep="\n")


def _defence_table(results: AuditResults) -> Table:
    table = _table("defence", "clean BCA", "time", "flipped: unaware", "aware", "robust BCA")
    for entry in results.defences:
        last = entry.verdicts[-1]
        table.add_row(
            entry.name or "none",
            percent(defences.clean(entry).balanced_accuracy),
            defences.milliseconds(entry),
            *(percent(case.flip_rate if case else None) for case in (last.unaware, last.aware)),
            percent(defences.headline(entry).robust_balanced_accuracy),
        )
    return table


def print_verdicts(results: Record) -> None:
    table, console = _table("claim", "paper", "ours (95% interval)", "verdict"), _console()
    for claim in results["claims"]:
        table.add_row(
            claim["claim"], claim["published"], paper_tables.measured(claim), claim["verdict"]
        )
    console.print(table)
    for failure in results["failures"][:FAILURES_SHOWN]:
        console.print(f"Failed: {failure['cell']}: {failure['reason']}", style="yellow")
    console.print(*(f"{one['name']}: {one['account']}" for one in results["data"]), sep="\n")
    console.print(*paper_tables.cautions(results), sep="\n", style="yellow")
    console.print(paper_tables.headline(results))


def print_findings(findings: list[tuple[str, str, bool]]) -> None:
    """Print the findings of ``check``, each as its topic, its text and whether all is well."""
    table = Table.grid(padding=(0, 2))
    for topic, text, sound in findings:
        table.add_row(topic, "ok" if sound else "FAILS", text, style=None if sound else "yellow")
    _console().print(table)


def print_hardening(before: HardeningFigures, after: HardeningFigures, attack: str) -> None:
    table = _table(
        "", "clean accuracy", "clean BCA", "attacked accuracy", "attacked BCA", "flipped"
    )
    for name, one in {"before": before, "after": after}.items():
        clean, attacked = one.clean, one.attacked
        rates = clean.accuracy, clean.balanced_accuracy, attacked.robust_accuracy
        table.add_row(
            name, *map(percent, (*rates, attacked.robust_balanced_accuracy, attacked.flip_rate))
        )
    _console().print(
        table, f"On {after.clean.n:,} held-out inputs, under {attack}, made afresh against each."
    )
