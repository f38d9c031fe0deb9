"""``foolmeter check``."""

from typing import Any

import typer

import foolmeter
from foolmeter.cli.flags import flags_of
from foolmeter.options.audit import CheckOptions


@flags_of(CheckOptions, "model", "data")
def check(**options: Any) -> None:
    """See whether a model and data fit, and an audit's cost."""
    from foolmeter.report import terminal

    checkup = foolmeter.check(**options)
    terminal.print_findings([(one.topic, one.text, one.sound) for one in checkup.findings])
    if not checkup.passed:
        raise typer.Exit(1)
