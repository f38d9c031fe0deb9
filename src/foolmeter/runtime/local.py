"""Run jobs in worker processes on this machine, and restart a worker that dies."""

import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import LifoQueue
from typing import Any

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor

from foolmeter.core.errors import ModelError
from foolmeter.runtime.graph import Work
from foolmeter.runtime.worker import RunSpec, run_job

ATTEMPTS = 3
SECONDS_BETWEEN_PARENT_CHECKS = 0.1
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# In a worker process, this holds the one run that the process serves.
_spec: list[RunSpec] = []


class LocalPool:
    """A pool of local processes.

    Each process has an executor of its own, because a death breaks the whole executor and would
    otherwise cost the other processes their jobs. A thread waits for each running job.
    """

    def __init__(self, spec: RunSpec, processes: int) -> None:
        self.capacity: float = processes
        self._spec, self._closed = spec, False
        self._executors = [self._new_executor() for _ in range(processes)]
        self._threads = ThreadPoolExecutor(processes)
        self._free: LifoQueue[int] = LifoQueue()
        for slot in range(processes):
            self._free.put(slot)

    def submit(self, work: Work) -> Future[Any]:
        return self._threads.submit(self._run_with_restarts, work)

    def check(self) -> None:
        """There is nothing to check, because a dead process is noticed and restarted at once."""

    def close(self) -> None:
        """Kill the worker processes, including any that are still running a job."""
        self._closed = True
        for executor in self._executors:
            executor.shutdown(kill_workers=True)
        self._threads.shutdown()

    def _new_executor(self) -> Any:
        env = dict.fromkeys(THREAD_VARIABLES, str(self._spec.threads))
        # loky would take the models that a worker keeps for a leak, and restart it.
        env["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"
        return ProcessPoolExecutor(
            1, initializer=_start_worker, initargs=(self._spec, os.getpid()), env=env
        )

    def _run_with_restarts(self, work: Work) -> Any:
        slot = self._free.get()
        try:
            for _ in range(ATTEMPTS):
                try:
                    return self._executors[slot].submit(_run_in_worker, work).result()
                except BrokenProcessPool:
                    if self._closed:
                        raise
                    self._executors[slot] = self._new_executor()
            raise ModelError(
                f"A worker died {ATTEMPTS} times on the same task. It may be out of memory: try "
                "fewer --workers."
            )
        finally:
            self._free.put(slot)


def wait_for_exit(pid: int) -> None:
    """Return once the process ``pid`` has ended, even if nothing has reaped it yet.

    This watches the process itself, since on Windows ``os.getppid`` keeps giving a dead parent.
    """
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(SECONDS_BETWEEN_PARENT_CHECKS)


def _start_worker(spec: RunSpec, parent: int) -> None:
    """Set up a worker to exit with its parent, so that a killed run stops querying the model."""

    def exit_with_parent() -> None:
        wait_for_exit(parent)
        os._exit(1)

    _spec.append(spec)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run_in_worker(work: Work) -> Any:
    return run_job(_spec[0], work)
