"""Tasks keyed by content: each is done once, committed by a rename, and then only read."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from foolmeter.core.errors import InputError
from foolmeter.core.files import write_npz
from foolmeter.core.journal import Journal
from foolmeter.core.records import Arrays


@dataclass(frozen=True)
class Finished:
    """A task's file, relative to the store, and the record of what it cost."""

    root: Path
    name: str
    journal: Journal

    def read(self, *names: str) -> Arrays:
        """The named arrays, or all of them."""
        with np.load(self.root / self.name) as file:
            return {name: file[name] for name in names or file.files}


class Store:
    """A task's name must hold a key of everything that its result depends on.

    In a ``shared`` store a task is locked while it runs. A worker that is only thought dead may
    still be at it, and a second one would then spend the same budget again.
    """

    def __init__(self, root: Path, shared: bool = False) -> None:
        self.root, self._shared, self._opened = root, shared, time.time()
        self.reused = 0
        self._journals: dict[str, Journal] = {}

    def journal(self, name: str) -> Journal:
        if name not in self._journals:
            self._journals[name] = Journal(self.root / "journal" / f"{name}.jsonl")
        return self._journals[name]

    def task(self, name: str, work: Callable[[Journal], Arrays]) -> Finished:
        """Do ``work``, unless a task of this name has finished."""
        if not self._shared:
            return self._task(name, work)
        with FileLock(self.root / "journal" / f"{name}.lock"):
            self._journals.pop(name, None)  # another worker may have added to it
            return self._task(name, work)

    def _task(self, name: str, work: Callable[[Journal], Arrays]) -> Finished:
        first_sight = name not in self._journals
        finished = Finished(self.root, f"{name}.npz", self.journal(name))
        if (path := self.root / finished.name).exists():
            self.reused += first_sight and path.stat().st_mtime < self._opened
            return finished
        started = time.perf_counter()
        arrays = work(finished.journal)
        finished.journal.enter(seconds=time.perf_counter() - started, pace=finished.journal.pace)
        self.put(name, arrays)
        return finished

    def put(self, name: str, arrays: Arrays) -> None:
        write_npz(self.root / f"{name}.npz", arrays)

    def get(self, name: str) -> Arrays:
        """What was put under this name; nothing if nothing was."""
        stored = Finished(self.root, f"{name}.npz", Journal())
        return stored.read() if (self.root / stored.name).exists() else {}

    def ledger(self) -> Counter[str]:
        """Rows sent, by phase, for every task met so far, interrupted attempts included."""
        return sum((journal.rows for journal in self._journals.values()), Counter())


@contextmanager
def opened(root: Path) -> Iterator[Store]:
    """The store in an audit's folder, which one process holds at a time."""
    if root.exists() and not root.is_dir():
        raise InputError(f"--out must name a folder, and {root} is a file.")
    root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(root / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(
            f"Another audit is running in {root}, or a reproduction. Wait, or use another --out."
        ) from error
    try:
        for draft in root.rglob(".*.????????.part"):  # what a killed run was writing
            draft.unlink()
        yield Store(root)
    finally:
        lock.release()
