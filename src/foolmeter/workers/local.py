"""Workers on this machine: one process each, started again if it dies."""

import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from queue import LifoQueue
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor

from foolmeter.core.errors import ModelError
from foolmeter.workers.graph import Work
from foolmeter.workers.worker import Parcel, perform

TRIES = 3
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_parcel: list[Parcel] = []


class LocalPool:
    """Each process has an executor of its own, so that its death costs no other's job."""

    def __init__(self, parcel: Parcel, processes: int) -> None:
        self.capacity: float = processes
        self._parcel, self._closed = parcel, False
        self._executors = [self._executor() for _ in range(processes)]
        self._minders = ThreadPoolExecutor(processes)
        self._free: LifoQueue[int] = LifoQueue()
        for slot in range(processes):
            self._free.put(slot)

    def submit(self, work: Work) -> Future[Any]:
        return self._minders.submit(self._mind, work)

    def idle(self) -> None:
        """A local process is never waited for."""

    def close(self) -> None:
        self._closed = True
        for executor in self._executors:
            executor.shutdown(kill_workers=True)
        self._minders.shutdown()

    def _executor(self) -> Any:
        env = dict.fromkeys(THREAD_VARIABLES, str(self._parcel.threads))
        # loky would take the models that a worker keeps for a leak, and restart it.
        env["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"
        return ProcessPoolExecutor(
            1, initializer=_start, initargs=(self._parcel, os.getpid()), env=env
        )

    def _mind(self, work: Work) -> Any:
        slot = self._free.get()
        try:
            for _ in range(TRIES):
                try:
                    return self._executors[slot].submit(_perform, work).result()
                except BrokenProcessPool:
                    if self._closed:
                        raise
                    self._executors[slot] = self._executor()
            raise ModelError(
                f"A worker died {TRIES} times on the same task. It may be out of memory: try "
                "fewer --workers."
            )
        finally:
            self._free.put(slot)


def _start(parcel: Parcel, parent: int) -> None:
    """A worker whose run was killed must not go on querying the model."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    _parcel.append(parcel)
    threading.Thread(target=watch, daemon=True).start()


def _perform(work: Work) -> Any:
    return perform(_parcel[0], work)
