"""``foolmeter export``."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="An audit's folder.")],
    out: Annotated[
        Path,
        Option(
            metavar="PATH",
            help=(
                "FILE.csv for the results; FILE-epo.fif or a new folder for the inputs that fooled."
            ),
        ),
    ],
    attack: Annotated[
        str | None,
        Option(metavar="NAME", help="Whose inputs.  [default: every black-box attack's]"),
    ] = None,
    eps: Annotated[
        str | None, Option(metavar="E", help="As audited.  [default: the largest]")
    ] = None,
    defence: Annotated[
        str | None, Option(metavar="NAME", help="Those that fooled behind it.")
    ] = None,
    per_input: Annotated[
        bool, Option("--per-input", help="In a CSV, a row for each input.")
    ] = False,
) -> None:
    """Save results as CSV, or adversarial inputs as FIF or PNG."""
    from foolmeter.report.folder import load_report

    written = load_report(folder).export(
        out, attack=attack, eps=eps, defence=defence, per_input=per_input
    )
    typer.echo(f"Exported: {written}")
