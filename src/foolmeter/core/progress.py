"""Progress on standard error: bars in a terminal or notebook, an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LINES = 15

_console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
_muted: ContextVar[bool] = ContextVar("muted", default=False)


@contextmanager
def muted(silent: bool = True) -> Iterator[None]:
    token = _muted.set(silent or _muted.get())
    try:
        yield
    finally:
        _muted.reset(token)


def say(message: str) -> None:
    if not _muted.get():
        _console.print(message)


def warn(message: str) -> None:
    """Say why nothing is happening, even under a bar or ``--quiet``."""
    _console.print(message)


@contextmanager
def bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. Only the outermost bar is shown."""
    silent = _muted.get() or not title
    drawn = not silent and (_console.is_terminal or _console.is_jupyter)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    display = Progress(*columns, TimeElapsedColumn(), console=_console, transient=True)
    task = display.add_task(title, total=1)
    last_line = time.monotonic()

    def show(share: float) -> None:
        nonlocal last_line
        if drawn:
            display.update(task, completed=share)
        elif not silent and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            _console.print(f"{title}: {min(share, 1):.0%}")
            last_line = time.monotonic()

    if drawn:
        display.start()
    try:
        with muted(bool(title)):
            yield show
    finally:
        if drawn:
            display.stop()
