"""``foolmeter report``."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def report(
    audits: Annotated[list[Path], Argument(metavar="DIR...", help="Finished audits.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write report.html.")],
) -> None:
    """Rebuild a report, or compare several audits."""
    from foolmeter.core.errors import InputError
    from foolmeter.core.files import write_text
    from foolmeter.report.folder import load_report, load_saved
    from foolmeter.report.page import comparison_page
    from foolmeter.report.saved import PAGE, RESULTS

    if len(set(audits)) == 1:
        load_saved(audits[0]).save(out)
    elif (out / RESULTS).exists():
        raise InputError(
            f"{out} holds an audit, whose report this would replace. Use another --out."
        )
    else:
        write_text(
            out / PAGE, comparison_page({str(path): load_report(path).results for path in audits})
        )
    typer.echo(f"Report: {(out / PAGE).resolve()}")
