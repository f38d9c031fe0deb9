"""The worker's side: open the run's context once, take a GPU, and do one job at a time."""

import os
import pickle
import socket
import tempfile
import threading
import uuid
from collections.abc import Callable
from contextlib import chdir, suppress
from dataclasses import dataclass
from functools import cache
from getpass import getuser
from itertools import count
from pathlib import Path
from typing import Any

import torch
from filelock import BaseFileLock, FileLock, Timeout

from foolmeter import __version__
from foolmeter.core import progress
from foolmeter.core.errors import FoolmeterError, InputError
from foolmeter.workers.graph import Work, WorkerError

# Threads of one process share torch's random state, so its jobs take turns.
_turn = threading.Lock()
_contexts: dict[str, Any] = {}


@dataclass(frozen=True)
class Parcel:
    """What every job of one run is sent. ``opener`` is the pickled function that makes its context.

    It travels only to the user's own workers, and is never read from a file.
    """

    opener: bytes
    threads: int
    store: str
    folder: str
    token: str
    version: str

    @classmethod
    def of(cls, opener: Callable[[], Any], threads: int, store: Path) -> "Parcel":
        import cloudpickle

        try:
            pickled = cloudpickle.dumps(opener)
        except Exception as error:  # an object's own pickling can raise anything
            raise InputError(
                f"The model or data cannot be sent to workers: {error}. Give it as a file, or as "
                "file.py:object."
            ) from error
        places = str(store.resolve()), str(Path.cwd())
        return cls(pickled, threads, *places, uuid.uuid4().hex, __version__)


def perform(parcel: Parcel, work: Work) -> Any:
    with _turn, progress.muted():
        _check_reach(parcel)
        torch.set_num_threads(parcel.threads)
        if torch.cuda.device_count() > 1:
            torch.cuda.set_device(
                gpu_slot(Path(tempfile.gettempdir()))[0] % torch.cuda.device_count()
            )
        with chdir(parcel.folder):
            if parcel.token not in _contexts:
                _contexts.clear()
                _contexts[parcel.token] = _opened(parcel)
            return work(_contexts[parcel.token])


@cache
def gpu_slot(folder: Path) -> tuple[int, BaseFileLock]:
    """The least number that no other worker on this host holds. It is freed when this one ends."""
    for slot in count():
        lock = FileLock(folder / f"foolmeter-{getuser()}-gpu-{slot}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(timeout=0)
            break
    return slot, lock


def _check_reach(parcel: Parcel) -> None:
    host = socket.gethostname()
    if parcel.version != __version__:
        raise WorkerError(
            f"The worker on {host} has foolmeter {__version__}, and this is {parcel.version}."
        )
    for folder in (parcel.store, parcel.folder):
        if not os.access(folder, os.R_OK):
            raise WorkerError(
                f"The worker on {host} cannot see {folder}. Workers need the current folder, "
                "--out, the data and the model at the same paths, on a shared file system."
            )


def _opened(parcel: Parcel) -> Any:
    try:
        return pickle.loads(parcel.opener)()
    except (FoolmeterError, OSError, ImportError) as error:
        raise WorkerError(f"The worker on {socket.gethostname()} cannot start: {error}") from error
