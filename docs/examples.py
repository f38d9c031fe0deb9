"""Find the examples in a page of the manual, and run them as a reader would."""

import re
import shlex
from pathlib import Path

from foolmeter.cli.main import main

EXAMPLE = re.compile(
    r"```(?P<language>python|sh)\n(?P<code>.*?)```\n"
    r"(?:\n<!-- output -->\n```text\n(?P<output>.*?)```)?",
    re.DOTALL,
)


def run(language, code, names):
    """Run one example in the current folder. Those of one page share their ``names``.

    Python code that begins with a comment such as ``# hum.py`` is saved under that name instead.
    Of shell commands, only foolmeter's own are run.
    """
    if language == "sh":
        for line in re.findall(r"^foolmeter .*", code, re.MULTILINE):
            _run_command(line)
    elif file := re.match(r"# (\w+\.py)\n", code):
        Path(file[1]).write_text(code)
    else:
        exec(code, names)


def _run_command(line):
    try:
        main(shlex.split(line, comments=True)[1:])
    except SystemExit as ended:
        if ended.code:
            raise RuntimeError(f"{line} ended with status {ended.code}.") from None
