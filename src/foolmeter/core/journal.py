"""An append-only record of one task's queries, so that a crash neither hides nor loses them."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any


class Journal:
    """Rows are entered before they are sent, and an attacker's labels once they are back."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self.rows: Counter[str] = Counter()
        self.seconds = 0.0
        self.answers: dict[str, list[int]] = {}
        if path is not None and path.exists():
            for line in path.read_text().splitlines():
                with suppress(json.JSONDecodeError):  # a blank line, or one that a crash cut short
                    self._apply(json.loads(line))

    def enter(self, **entry: Any) -> None:
        """Record ``phase`` with ``rows``, ``question`` with ``labels``, or ``seconds``."""
        if self._path is not None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a") as file:
                # The break comes first, so that an entry never joins a torn line.
                file.write("\n" + json.dumps(entry))
        self._apply(entry)

    def _apply(self, entry: dict[str, Any]) -> None:
        if "rows" in entry:
            self.rows[entry["phase"]] += entry["rows"]
        if "question" in entry:
            self.answers[entry["question"]] = entry["labels"]
        self.seconds += entry.get("seconds", 0.0)
