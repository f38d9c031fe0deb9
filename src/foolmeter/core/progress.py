"""Show progress on standard error, as bars in a terminal or notebook and as lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

SECONDS_BEFORE_BAR, SECONDS_BETWEEN_LINES = 0.1, 15

_console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
_muted: ContextVar[bool] = ContextVar("muted", default=False)


@contextmanager
def muted(silent: bool = True) -> Iterator[None]:
    """Hide progress within the block if ``silent`` is true. An outer block's silence holds."""
    token = _muted.set(silent or _muted.get())
    try:
        yield
    finally:
        _muted.reset(token)


def say(message: str) -> None:
    """Print a message, unless progress is muted or a bar is shown."""
    if not _muted.get():
        _console.print(message)


def warn(message: str) -> None:
    """Print a message that the user must see, even under a bar or ``--quiet``."""
    _console.print(message)


@contextmanager
def bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. Only the outermost bar is shown."""
    silent = _muted.get() or not title
    last_line = time.monotonic()

    def print_line(share: float) -> None:
        nonlocal last_line
        if not silent and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            _console.print(f"{title}: {min(share, 1):.0%}")
            last_line = time.monotonic()

    with muted(bool(title)):
        if silent or not (_console.is_terminal or _console.is_jupyter):
            yield print_line
        else:
            with _drawn_bar(title) as draw:
                yield draw


@contextmanager
def _drawn_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Draw a bar once the work has lasted long enough for anyone to see it."""
    started, displays = time.monotonic(), list[Progress]()

    def draw(share: float) -> None:
        if not displays and time.monotonic() - started > SECONDS_BEFORE_BAR:
            columns = (
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
            )
            displays.append(
                Progress(*columns, TimeElapsedColumn(), console=_console, transient=True)
            )
            displays[0].add_task(title, total=1)
            displays[0].start()
        for display in displays:
            display.update(display.task_ids[0], completed=share)

    try:
        yield draw
    finally:
        for display in displays:
            display.stop()
