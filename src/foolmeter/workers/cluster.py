"""Workers behind the user's Dask scheduler, which hands a dead worker's job to another."""

import math
from concurrent.futures import Future
from functools import partial
from typing import Any

from foolmeter.core import progress
from foolmeter.core.errors import InputError, import_extra
from foolmeter.workers.graph import Work
from foolmeter.workers.worker import Parcel, perform

SECONDS_TO_CONNECT = 10


class DaskPool:
    def __init__(self, parcel: Parcel, address: str) -> None:
        distributed = import_extra("distributed", "dask")
        try:
            self._client = distributed.Client(
                address, timeout=SECONDS_TO_CONNECT, set_as_default=False
            )
        except (OSError, ValueError, TypeError, AssertionError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {error}. Give the address that "
                "'dask scheduler' prints, such as tcp://127.0.0.1:8786."
            ) from error
        self.capacity, self._waiting = math.inf, False
        self._executor = self._client.get_executor(pure=False)
        # As a task's result, and not scattered, it is sent once and survives any worker's death.
        self._parcel = self._client.submit(partial(_same, parcel), pure=False)

    def submit(self, work: Work) -> Future[Any]:
        return self._executor.submit(perform, self._parcel, work)

    def idle(self) -> None:
        was_waiting, self._waiting = self._waiting, not self._client.nthreads()
        if self._waiting and not was_waiting:
            progress.warn("The scheduler has no worker. Waiting for one.")

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()


def _same(parcel: Parcel) -> Parcel:
    return parcel
