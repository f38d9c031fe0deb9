"""An MkDocs hook that lists the options of each command, from the declarations behind ``--help``.

It replaces a line such as ``<!-- options of audit -->`` with a table.
"""

import html
import re

import typer

from foolmeter.cli.main import app
from foolmeter.options.data import Preparation

MARKER = re.compile(r"<!-- options of (\w+) -->")


def on_page_markdown(markdown, **_):
    return MARKER.sub(lambda match: table(match[1]), markdown)


def table(name):
    """List a command's own options, or for ``data`` those that all commands on data share."""
    command = typer.main.get_command(app).commands["prepare" if name == "data" else name]
    listed = [
        one for one in command.params if (one.name in Preparation.declared) == (name == "data")
    ]
    return "\n".join(["| Option | Meaning |", "|---|---|", *map(_row, listed)])


def _row(option):
    flag = option.opts[0] if option.opts[0].startswith("--") else ""
    spelling = _escaped(f"{flag} {option.metavar or ''}".strip())
    meaning = re.sub(r"\s+\[default: (.*)\]", r" The default is \1.", option.help)
    if option.required and flag:
        meaning += " It is required."
    elif option.default is not None and option.default is not False:
        meaning += f" The default is {option.default}."
    return f'| <code style="white-space: nowrap">{spelling}</code> | {_escaped(meaning)} |'


def _escaped(text):
    return html.escape(text).replace("|", "&#124;")
