"""Keep the results of an audit's tasks in its folder, so that each task is done only once."""

import time
import uuid
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from foolmeter.core.errors import InputError
from foolmeter.core.files import ARCHIVE_DAMAGE, DRAFT_ENDING, read_arrays, write_npz
from foolmeter.core.keys import key_of
from foolmeter.core.ownership import WORK_FOLDERS, check_replaceable
from foolmeter.core.records import Arrays
from foolmeter.runtime.journal import Journal

LOCK, OPENING, FAILURE = ".lock", "journal/.foolmeter-opening", "journal/.foolmeter-failure"


@dataclass(frozen=True)
class Finished:
    """A finished task, with its file's name within the store and the journal of its queries."""

    root: Path
    name: str
    journal: Journal

    def read(self, without: str = "") -> Arrays:
        """Return the task's arrays, leaving out the one named in ``without``."""
        return read_arrays(self.root / self.name, without=without)


class Store:
    """Runs tasks, and keeps their results under names that hold a key of all that they depend on.

    A stored task is reused only if its journal has sealed the very file that is there now. Once
    the model has failed on any query, whatever finishes may rest on that failure. Such tasks are
    sealed for this opening of the folder alone, so the next run does them again.

    Args:
        root: The folder.
        shared: Whether workers use the folder too. A task is then locked while it runs, because a
            worker that is only thought dead may still be spending its budget.
        account: The key of the model whose ledger the tasks' queries go into.
    """

    def __init__(self, root: Path, shared: bool = False, account: str = "") -> None:
        self.root, self._shared, self.account = root, shared, account
        self.reused = 0
        self._finished: dict[str, Finished] = {}

    def for_model(self, key: str, checks: Journal) -> "Store":
        """Return this store with the ledger of the model that has this ``key``.

        The queries in ``checks`` were made before the key was known, and are moved into that
        ledger.
        """
        store = self if self.account else Store(self.root, self._shared, key)
        checks.close()
        if checks.path is not None and checks.path.exists():
            store._journal_folder.mkdir(parents=True, exist_ok=True)
            checks.path.replace(store._journal_folder / f"checks-{uuid.uuid4().hex}.jsonl")
        return store

    def journal(self, name: str) -> Journal:
        """Open the journal of this name, with whatever earlier runs recorded in it."""
        return Journal(self._journal_folder / f"{name}.jsonl")

    def task(self, name: str, work: Callable[[Journal], Arrays]) -> Finished:
        """Do ``work`` and store its arrays, unless a task of this name has finished."""
        if name not in self._finished:
            lock = self._journal_folder / f"{name}.lock"
            with FileLock(lock) if self._shared else nullcontext():
                self._finished[name] = self._task(name, work)
        return self._finished[name]

    def put(self, name: str, arrays: Arrays) -> None:
        """Store arrays under this name, without a journal."""
        write_npz(self.root / f"{name}.npz", arrays, named_by_key=True)

    def get(self, name: str) -> Arrays:
        """Return the arrays of this name, or none if their file is missing or damaged."""
        with suppress(InputError):
            return read_arrays(self.root / f"{name}.npz")
        return {}

    def names(self, prefix: str) -> list[str]:
        """Return the stored names that begin with ``prefix``, the latest first."""
        paths = sorted(self.root.glob(f"{prefix}*.npz"), key=lambda path: -path.stat().st_mtime_ns)
        return [path.relative_to(self.root).with_suffix("").as_posix() for path in paths]

    def ledger(self) -> Counter[str]:
        """Count the rows that have reached the model from this folder, by phase."""
        known = {task.journal.path: task.journal for task in self._finished.values()}
        paths = self._journal_folder.rglob("*.jsonl")
        return sum(((known.get(path) or Journal(path)).rows for path in paths), Counter())

    @property
    def _journal_folder(self) -> Path:
        return self.root / "journal" / self.account

    @cached_property
    def _opening(self) -> str:
        return (self.root / OPENING).read_text()

    def _task(self, name: str, work: Callable[[Journal], Arrays]) -> Finished:
        journal, path = self.journal(name), self.root / f"{name}.npz"
        seal, finished = journal.seal, Finished(self.root, f"{name}.npz", journal)
        is_recent = seal.get("opening") == self._opening
        if (is_recent or seal.get("lasting")) and seal["content"] == _content(path, not is_recent):
            self.reused += not is_recent
            journal.close()
            return finished
        started = time.perf_counter()
        self.put(name, work(journal))
        if journal.saw_failure:
            (self.root / FAILURE).touch()
        seal = {"opening": self._opening, "lasting": not (self.root / FAILURE).exists()}
        journal.finish(time.perf_counter() - started, seal | {"content": _content(path, False)})
        return finished


def _content(path: Path, verify: bool) -> str | None:
    """Return a hash of an archive's checksums, or None if it is missing or damaged."""
    with suppress(*ARCHIVE_DAMAGE), zipfile.ZipFile(path) as archive:
        if not verify or archive.testzip() is None:
            return key_of([(member.filename, member.CRC) for member in archive.infolist()])
    return None


@contextmanager
def opened(root: Path) -> Iterator[Store]:
    """Open the store in a folder, which one process may hold at a time."""
    if root.exists() and not root.is_dir():
        raise InputError(f"--out must name a folder, and {root} is a file.")
    check_replaceable(root / LOCK)
    is_new = not root.exists()
    (root / "journal").mkdir(parents=True, exist_ok=True)
    lock = FileLock(root / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(
            f"Another audit is running in {root}, or a reproduction. Wait, or use another --out."
        ) from error
    try:
        for folder in WORK_FOLDERS:  # A run that was killed leaves its drafts behind.
            for draft in (root / folder).rglob(f".*{DRAFT_ENDING}"):
                draft.unlink()
        (root / FAILURE).unlink(missing_ok=True)
        (root / OPENING).write_text(uuid.uuid4().hex)
        yield Store(root)
    finally:
        (root / OPENING).unlink(missing_ok=True)
        lock.release()
        with suppress(OSError):  # The folder is removed only if it is empty, as after a refusal.
            (root / "journal").rmdir()
            (root / LOCK).unlink(missing_ok=True)
            if is_new:
                root.rmdir()
