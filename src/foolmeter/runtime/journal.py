"""Record one task's queries in an append-only file, so that a crash loses none of them."""

import math
import time
import weakref
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

import orjson

CHECKSUM_LENGTH = 8


class Journal:
    """Records rows before they are sent, and an attacker's answers once they are back.

    Each line begins with a checksum, so one that was torn or damaged is passed over.

    Attributes:
        rows: The rows sent so far, by phase.
        answers: The answers that an earlier attempt at the task paid for, by question.
        seconds: The time that the task took.
        pace: The seconds per row of the model's fastest call. Its first and smallest calls are
            far slower than its ordinary use.
        seal: What the store noted about the task's file when the task last finished.
        saw_failure: Whether the model has failed on a row since this journal was opened.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.rows: Counter[str] = Counter()
        self.answers: dict[str, str] = {}
        self.seconds, self.pace = 0.0, math.inf
        self.seal: dict[str, Any] = {}
        self.saw_failure = False
        self._file: IO[bytes] | None = None
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            for line in path.read_bytes().splitlines() if path.exists() else ():
                if line[:CHECKSUM_LENGTH] == _checksum(text := line[CHECKSUM_LENGTH:]) and text:
                    self._count(entry := orjson.loads(text))
                    if "answer" in entry:
                        self.answers[entry["question"]] = entry["answer"]

    def enter(self, **entry: Any) -> None:
        """Record a ``phase`` with its ``rows``, or a ``question`` with its ``answer``."""
        if self.path is not None:
            text = orjson.dumps(entry)
            if self._file is None:
                self._file = self.path.open("ab")
                weakref.finalize(self, self._file.close)
            # A break on both sides keeps an entry apart from a torn line or a stray byte.
            self._file.write(b"\n" + _checksum(text) + text + b"\n")
            self._file.flush()
        self._count(entry)

    def finish(self, seconds: float, seal: dict[str, Any]) -> None:
        """Record the end of the task. Its totals make up for any line that is later damaged."""
        pace = self.pace if math.isfinite(self.pace) else None
        self.enter(seconds=seconds, pace=pace, seal=seal, totals=dict(self.rows))
        self.close()

    def close(self) -> None:
        """Close the file and free the stored answers. The counts stay readable."""
        if self._file is not None:
            self._file.close()
        self._file, self.answers = None, {}

    @contextmanager
    def sending(self, phase: str, rows: int) -> Iterator[None]:
        """Record ``rows`` that are about to be sent, and time the call that the block makes.

        Any rows that `note_retry` reports within the block are recorded too.
        """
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
        elif "seal" in entry:
            self.rows |= Counter(entry["totals"])
            self.seconds, self.seal = entry["seconds"], entry["seal"]
            self.pace = min(self.pace, entry["pace"] or math.inf)


def _checksum(text: bytes) -> bytes:
    return b"%08x" % zlib.crc32(text)


_sending: ContextVar[Journal | None] = ContextVar("sending", default=None)


def note_retry(rows: int) -> None:
    """Count rows that reach a server over and above those that were asked for."""
    if rows and (journal := _sending.get()) is not None:
        journal.enter(phase="retries", rows=rows)
