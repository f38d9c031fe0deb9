"""Run jobs on the workers of the user's Dask scheduler."""

import asyncio
import logging
import math
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from typing import Any

from foolmeter.core import progress
from foolmeter.core.errors import InputError, ModelError, import_extra
from foolmeter.runtime.graph import Work, WorkerError
from foolmeter.runtime.worker import RunSpec, run_job

SECONDS_TO_CONNECT = 10
SECONDS_TO_ANSWER = 60
SECONDS_TO_CLOSE = 3


class DaskPool:
    """A pool whose jobs go to a Dask scheduler, which gives a dead worker's job to another worker.

    Every wait for the scheduler has a time limit. If the scheduler dies or stops answering, the run
    ends with a `WorkerError`.
    """

    def __init__(self, spec: RunSpec, address: str) -> None:
        self._distributed = import_extra("distributed", "dask")
        try:
            self._client = self._distributed.Client(
                address, timeout=SECONDS_TO_CONNECT, set_as_default=False
            )
        except (OSError, ValueError, TypeError, AssertionError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {error}. Give the address that "
                "'dask scheduler' prints, such as tcp://127.0.0.1:8786."
            ) from error
        self.capacity = math.inf
        self._address, self._had_workers = address, True
        self._executor = self._client.get_executor(pure=False)
        # Scattered data would be lost with the worker that holds it. A task's result is sent once
        # too, and the scheduler can compute it again.
        self._spec = self._client.submit(partial(_identity, spec), pure=False)

    def submit(self, work: Work) -> Future[Any]:
        try:
            remote = self._executor.submit(run_job, self._spec, work)
        except Exception as error:  # Dask's errors for a lost connection vary with its version.
            if self._connected():
                raise
            raise self._lost("closed the connection") from error
        result: Future[Any] = Future()
        remote.add_done_callback(partial(self._pass_on, result))
        return result

    def check(self) -> None:
        """Raise `WorkerError` if the scheduler is lost, and warn if it has no workers."""
        if not self._connected():
            raise self._lost("closed the connection")
        try:
            has_workers = bool(self._client.nthreads(callback_timeout=SECONDS_TO_ANSWER))
        except (OSError, RuntimeError) as error:
            if isinstance(error, TimeoutError) and self._connected():
                raise self._lost(f"has not answered for {SECONDS_TO_ANSWER:g} s") from error
            raise self._lost("closed the connection") from error
        if self._had_workers and not has_workers:
            progress.warn("The scheduler has no worker. Waiting for one.")
        self._had_workers = has_workers

    def close(self) -> None:
        """Disconnect, which makes the scheduler drop the jobs that have not started."""
        # A client that is closed while it tries to reconnect logs tracebacks, and may raise.
        log = logging.getLogger("distributed.client")
        level = log.level
        log.setLevel(logging.CRITICAL)
        try:
            with suppress(OSError, CancelledError, asyncio.CancelledError):
                self._client.close(timeout=SECONDS_TO_CLOSE)
        finally:
            log.setLevel(level)

    def _connected(self) -> bool:
        """Dask cancels all of a client's futures on losing the scheduler, even if it reconnects."""
        return self._client.status == "running" and not self._spec.cancelled()

    def _pass_on(self, result: Future[Any], remote: Future[Any]) -> None:
        """Copy a job's outcome to ``result``, with Dask's own failures put in the user's terms."""
        if remote.cancelled():
            result.set_exception(self._lost("closed the connection or cancelled the tasks"))
        elif (error := remote.exception()) is None:
            result.set_result(remote.result())
        else:
            result.set_exception(self._explained(error))

    def _explained(self, error: BaseException) -> BaseException:
        if isinstance(error, self._distributed.KilledWorker):
            return ModelError(
                "Several Dask workers died on the same task. They may be out of memory: give each "
                "worker more."
            )
        if self._spec.status == "error":  # That task does nothing but import foolmeter.
            return WorkerError(
                f"The Dask cluster at {self._address} cannot load foolmeter: "
                f"{error.__cause__ or error}. Install the same foolmeter and Python for the "
                "scheduler and for every worker."
            )
        return error

    def _lost(self, how: str) -> WorkerError:
        return WorkerError(
            f"The Dask scheduler at {self._address} {how}. Restart it and run the same command "
            "again: the tasks that were finished are kept in --out."
        )


def _identity(spec: RunSpec) -> RunSpec:
    return spec
