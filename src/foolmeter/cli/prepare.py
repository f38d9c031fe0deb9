"""``foolmeter prepare``."""

from typing import Any

import typer

import foolmeter
from foolmeter.cli.flags import flags_of
from foolmeter.options.training import PrepareOptions
from foolmeter.core.errors import shape_text


@flags_of(PrepareOptions, "data")
def prepare(**options: Any) -> None:
    """Cut recordings into epochs, and save any data as an .npz."""
    arrays = foolmeter.prepare(**options)
    rate = f" at {arrays['sfreq']:g} Hz" if "sfreq" in arrays else ""
    unit = f", in {arrays['unit']}" if "unit" in arrays else ""
    typer.echo(
        f"{len(arrays['X']):,} inputs of {shape_text(arrays['X'].shape[1:])}{rate}{unit}: {options['out']}"
    )
