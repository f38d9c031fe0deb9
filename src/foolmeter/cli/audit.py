"""``foolmeter audit``."""

from typing import Any

import typer

import foolmeter
from foolmeter.cli.flags import flags_of
from foolmeter.core.errors import ModelError
from foolmeter.options.audit import AuditOptions


@flags_of(AuditOptions, "model", "data")
def audit(**options: Any) -> None:
    """Attack a model, and write a report."""
    finish(foolmeter.audit(**options))


def finish(report: "foolmeter.Report") -> None:
    """Print the summary, and exit as ``--fail-under`` demands."""
    from foolmeter.evaluation.gate import model_errors
    from foolmeter.report import terminal, verdict
    from foolmeter.report.saved import PAGE

    terminal.print_summary(report.findings)
    typer.echo(f"\nReport: {(report.folder / PAGE).resolve()}")
    if report.passed is None:
        return
    if model_errors(report.findings):
        raise ModelError(verdict.gate_message(report.findings))
    typer.echo(verdict.gate_message(report.findings), err=True)
    if not report.passed:
        raise typer.Exit(1)
