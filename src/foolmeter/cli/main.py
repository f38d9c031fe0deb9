"""The ``foolmeter`` command, and how errors become exit statuses."""

import sys
import traceback
from typing import Annotated

import typer

from foolmeter import __version__
from foolmeter.cli.audit import audit
from foolmeter.cli.check import check
from foolmeter.cli.demo import demo
from foolmeter.cli.export import export
from foolmeter.cli.generator import generator
from foolmeter.cli.harden import harden
from foolmeter.cli.prepare import prepare
from foolmeter.cli.report import report
from foolmeter.cli.reproduce import reproduce
from foolmeter.cli.train import train
from foolmeter.core.errors import FoolmeterError, InputError

# Python's own status for a crash is 1, which here means "below --fail-under".
CRASHED = 4

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (demo, check, audit, harden, prepare, train, generator, reproduce, report, export):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"foolmeter {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """How easily is your own EEG or image classifier fooled by someone who can only query it?"""


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="foolmeter")
    except (FoolmeterError, OSError, MemoryError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(getattr(error, "exit_status", InputError.exit_status))
    except Exception:
        traceback.print_exc()
        sys.exit(CRASHED)
