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
        reports = [load_report(path) for path in dict.fromkeys(audits)]
        names = [path.resolve().name for path in dict.fromkeys(audits)]
        if len(set(names)) < len(names):
            names = [f"{number}. {name}" for number, name in enumerate(names, start=1)]
        results = {name: one.findings for name, one in zip(names, reports, strict=True)}
        write_text(out / PAGE, comparison_page(results))
    typer.echo(f"Report: {(out / PAGE).resolve()}")
