"""``foolmeter prepare``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from foolmeter.cli import options as shared
from foolmeter.cli.data_options import with_data_options
from foolmeter.core.errors import shape_text


@with_data_options
def prepare(
    context: typer.Context,
    data: shared.Data,
    out: Annotated[Path, Option(metavar="FILE", help="The .npz file to write.")],
    quiet: shared.Quiet = False,
    **options: Any,
) -> None:
    """Cut recordings into epochs, and save any data as an .npz."""
    from foolmeter.auditing import prepare as job

    arrays = job.prepare(**context.params)
    rate = f" at {arrays['sfreq']:g} Hz" if "sfreq" in arrays else ""
    unit = f", in {arrays['unit']}" if "unit" in arrays else ""
    typer.echo(
        f"{len(arrays['X']):,} inputs of {shape_text(arrays['X'].shape[1:])}{rate}{unit}: {out}"
    )
