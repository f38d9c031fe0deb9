"""``foolmeter prepare``."""

from typing import Any

import typer

import foolmeter
from foolmeter.cli.flags import flags_of
from foolmeter.core.errors import shape_text
from foolmeter.options.training import PrepareOptions


@flags_of(PrepareOptions, "data")
def prepare(**options: Any) -> None:
    """Cut recordings into epochs, and save any data as an .npz."""
    arrays = foolmeter.prepare(**options)
    x = arrays["X"]
    rate = f" at {arrays['sfreq']:g} Hz" if "sfreq" in arrays else ""
    unit = f", in {arrays['unit']}" if "unit" in arrays else ""
    typer.echo(f"{len(x):,} inputs of {shape_text(x.shape[1:])}{rate}{unit}: {options['out']}")
