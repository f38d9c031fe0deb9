"""Run one job inside a worker, after choosing a GPU and building the run's context once."""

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
from foolmeter.runtime.graph import Work, WorkerError

# Threads of one process share torch's random state, so a process runs one job at a time.
_job_lock = threading.Lock()
_contexts: dict[str, Any] = {}


@dataclass(frozen=True)
class RunSpec:
    """Everything that a worker needs to know about a run.

    ``opener`` is the pickled function that builds the worker's context. ``store`` is the output
    folder and ``folder`` the current one, both as absolute paths. The pickle travels only to the
    user's own workers, and is never read from a file.
    """

    opener: bytes
    threads: int
    store: str
    folder: str
    run_id: str
    version: str

    @classmethod
    def of(cls, opener: Callable[[], Any], threads: int, store: Path) -> "RunSpec":
        """Describe a new run, or raise `InputError` if ``opener`` cannot be pickled."""
        import cloudpickle

        try:
            pickled = cloudpickle.dumps(opener)
        except Exception as error:  # An object's own pickling can raise anything.
            raise InputError(
                f"The model or data cannot be sent to workers: {error}. Give it as a file, or as "
                "file.py:object."
            ) from error
        places = str(store.resolve()), str(Path.cwd())
        return cls(pickled, threads, *places, uuid.uuid4().hex, __version__)


def run_job(spec: RunSpec, work: Work) -> Any:
    """Call ``work`` with this worker's context for the run, building that on first use."""
    with _job_lock, progress.muted():
        _check_environment(spec)
        torch.set_num_threads(spec.threads)
        if torch.cuda.device_count() > 1:
            torch.cuda.set_device(
                gpu_slot(Path(tempfile.gettempdir()))[0] % torch.cuda.device_count()
            )
        with chdir(spec.folder):
            if spec.run_id not in _contexts:
                _contexts.clear()
                _contexts[spec.run_id] = _open_context(spec)
            return work(_contexts[spec.run_id])


@cache
def gpu_slot(folder: Path) -> tuple[int, BaseFileLock]:
    """Claim the lowest number that no other worker on this host holds, and return it with its lock.

    The lock is a file in ``folder``, and the system releases it when this process ends.
    """
    for slot in count():
        lock = FileLock(folder / f"foolmeter-{getuser()}-gpu-{slot}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(timeout=0)
            break
    return slot, lock


def _check_environment(spec: RunSpec) -> None:
    """Refuse a worker that has another version of foolmeter, or cannot see the run's folders."""
    host = socket.gethostname()
    if spec.version != __version__:
        raise WorkerError(
            f"The worker on {host} has foolmeter {__version__}, but this run uses "
            f"{spec.version}. Install the same version on every worker."
        )
    for folder in (spec.store, spec.folder):
        if not os.access(folder, os.R_OK):
            raise WorkerError(
                f"The worker on {host} cannot see {folder}. Workers need the current folder, "
                "--out, the data and the model at the same paths, on a shared file system."
            )


def _open_context(spec: RunSpec) -> Any:
    try:
        return pickle.loads(spec.opener)()
    except (FoolmeterError, OSError, ImportError) as error:
        raise WorkerError(f"The worker on {socket.gethostname()} cannot start: {error}") from error
