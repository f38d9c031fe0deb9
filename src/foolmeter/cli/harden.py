"""``foolmeter harden``."""

from typing import Any

import typer

import foolmeter
from foolmeter.cli.flags import flags_of
from foolmeter.options.training import HardenOptions


@flags_of(HardenOptions, "model", "data")
def harden(**options: Any) -> None:
    """Train a defence, and write the defended model."""
    from foolmeter.report import terminal

    done, out = foolmeter.harden(**options), options["out"]
    terminal.print_hardening(done.before, done.after, done.attack)
    typer.echo(f"Model: {out}\nFor the full verdict, audit the original with --defence {out}")
