"""``foolmeter report``."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def report(
    audits: Annotated[list[Path], Argument(metavar="DIR...", help="Finished audits.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write report.html.")],
) -> None:
    """Rebuild one audit's report, or compare several."""
    from foolmeter.core.errors import InputError
    from foolmeter.core.files import write_text
    from foolmeter.report.folder import PAGE, RESULTS, load_report
    from foolmeter.report.page import comparison_page

    reports = {str(path): load_report(path) for path in audits}
    if len(reports) == 1:
        reports[str(audits[0])].save(out)
    elif (out / RESULTS).exists():
        raise InputError(
            f"{out} holds an audit, whose report this would replace. Use another --out."
        )
    else:
        write_text(out / PAGE, comparison_page({name: r.results for name, r in reports.items()}))
    typer.echo(f"Report: {(out / PAGE).resolve()}")
