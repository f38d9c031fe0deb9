"""An append-only record of one task's queries, so that a crash neither hides nor loses them."""

import json
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any


class Journal:
    """Rows are entered before they are sent, and an attacker's answers once they are back.

    ``answers`` holds those that an earlier, interrupted attempt paid for. ``pace`` is the seconds
    per row of the fastest call: a model's first and smallest calls are far slower than its use.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self.rows: Counter[str] = Counter()
        self.seconds, self.pace = 0.0, math.inf
        self.answers: dict[str, str] = {}
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            for line in path.read_text().splitlines() if path.exists() else ():
                with suppress(json.JSONDecodeError):  # a blank line, or one that a crash cut short
                    self._count(entry := json.loads(line))
                    if "answer" in entry:
                        self.answers[entry["question"]] = entry["answer"]

    def enter(self, **entry: Any) -> None:
        """Record ``phase`` with ``rows``, ``question`` with ``answer``, or ``seconds``."""
        if self._path is not None:
            with self._path.open("ab") as file:
                # The break comes first, so that an entry never joins a torn line.
                file.write(b"\n" + json.dumps(entry).encode())
        self._count(entry)

    @contextmanager
    def sending(self, phase: str, rows: int) -> Iterator[None]:
        """Enter rows that are about to be sent, and then any that `note_retry` adds."""
        self.enter(phase=phase, rows=rows)
        token, started = _sending.set(self), time.perf_counter()
        try:
            yield
            self.pace = min(self.pace, (time.perf_counter() - started) / rows)
        finally:
            _sending.reset(token)

    def _count(self, entry: dict[str, Any]) -> None:
        if "rows" in entry:
            self.rows[entry["phase"]] += entry["rows"]
        self.seconds += entry.get("seconds", 0.0)
        self.pace = min(self.pace, entry.get("pace", math.inf))


_sending: ContextVar[Journal | None] = ContextVar("sending", default=None)


def note_retry(rows: int) -> None:
    """Count rows that reach a server over and above those asked for."""
    if rows and (journal := _sending.get()) is not None:
        journal.enter(phase="retries", rows=rows)
