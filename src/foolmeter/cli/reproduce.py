"""The command ``foolmeter reproduce``."""

from typing import Any

import typer

import foolmeter
from foolmeter.cli.flags import flags_of
from foolmeter.core.errors import ModelError
from foolmeter.options.reproduce import ReproduceOptions


@flags_of(ReproduceOptions, "paper")
def reproduce(**options: Any) -> None:
    """Run one of the two papers' experiments, and judge its claims."""
    from foolmeter.report import terminal
    from foolmeter.report.saved import PAGE

    done = foolmeter.reproduce(**options)
    terminal.print_verdicts(done.results)
    typer.echo(f"\nReport: {(done.folder / PAGE).resolve()}")
    if all(one["failed"] for one in done.results["measurements"]):
        raise ModelError("Every task of the reproduction failed. The reasons are printed above.")
