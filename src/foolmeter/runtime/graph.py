"""Describe jobs and their dependencies, and submit them to a pool in a valid order."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, Protocol

from foolmeter.core.errors import FoolmeterError

SECONDS_BETWEEN_CHECKS = 5
Work = Callable[[Any], Any]


class WorkerError(FoolmeterError):
    """The workers cannot run any job. This ends the run, and the same command resumes it."""


@dataclass(frozen=True)
class Job:
    """A named piece of work, which starts once the jobs named in ``after`` have succeeded.

    ``work`` is called with the worker's context. It is run again if its worker dies, so it must
    store its own result and be safe to repeat.
    """

    name: str
    work: Work
    after: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ending:
    """The outcome of a job: the value that it returned, or the error that it raised.

    A job that never ran because one of its dependencies failed carries that dependency's error.
    """

    name: str
    value: Any = None
    error: BaseException | None = None


class Pool(Protocol):
    """A set of workers. ``capacity`` is the largest number of jobs that it holds at a time."""

    capacity: float

    def submit(self, work: Work) -> Future[Any]:
        """Start ``work`` on a worker, and return the future of its result."""

    def check(self) -> None:
        """Raise `WorkerError` if no job can end. It is called every few seconds while none does."""


def carry_out(jobs: Sequence[Job], pool: Pool) -> Iterator[Ending]:
    """Run ``jobs`` on ``pool``, and yield the outcome of each one as it ends.

    Among the jobs that are ready, the earliest in ``jobs`` is submitted first. A job's error is
    yielded, except for a `WorkerError`, which is raised.
    """
    numbers = {job.name: number for number, job in enumerate(jobs)}
    graph = TopologicalSorter({n: [numbers[a] for a in job.after] for n, job in enumerate(jobs)})
    graph.prepare()
    ready: list[int] = []
    running: dict[Future[Any], int] = {}
    errors: dict[str, BaseException] = {}
    while graph.is_active():
        for number in graph.get_ready():
            heapq.heappush(ready, number)
        while ready and len(running) < pool.capacity:
            job = jobs[number := heapq.heappop(ready)]
            if failed := [name for name in job.after if name in errors]:
                future: Future[Any] = Future()
                future.set_exception(errors[failed[0]])
            else:
                future = pool.submit(job.work)
            running[future] = number
        ended = wait(running, SECONDS_BETWEEN_CHECKS, FIRST_COMPLETED).done
        if not ended:
            pool.check()
        for future in ended:
            name, error = jobs[number := running.pop(future)].name, future.exception()
            if isinstance(error, WorkerError):
                raise error
            if error is not None:
                errors[name] = error
            graph.done(number)
            yield Ending(name, None if error else future.result(), error)
