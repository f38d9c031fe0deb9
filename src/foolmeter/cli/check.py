"""``foolmeter check``."""

from typing import Any

import typer

from foolmeter.cli.audit import audit
from foolmeter.cli.data_options import with_options


@with_options(audit, "out", "fail_under", "workers", "threads", "scheduler")
def check(context: typer.Context, **options: Any) -> None:
    """See whether a model and data fit, and an audit's cost."""
    from foolmeter.auditing import check as job
    from foolmeter.report import terminal

    checkup = job.check(**context.params)
    terminal.print_findings([(one.topic, one.text, one.sound) for one in checkup.findings])
    if not checkup.passed:
        raise typer.Exit(1)
