"""Jobs, and the order in which they are handed out."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, Protocol

from foolmeter.core.errors import FoolmeterError

Work = Callable[[Any], Any]


class WorkerError(FoolmeterError):
    """The workers cannot do any job, which ends the run. The same command resumes it."""


@dataclass(frozen=True)
class Job:
    """``work`` is given the worker's context. It may be run twice, so it must store its result."""

    name: str
    work: Work
    after: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ending:
    """What a job returned, or else its error. That of a job which never ran is its forerunner's."""

    name: str
    value: Any = None
    error: BaseException | None = None


class Pool(Protocol):
    """``capacity`` is the most jobs that it may hold at a time."""

    capacity: float

    def submit(self, work: Work) -> Future[Any]: ...

    def idle(self) -> None:
        """Called while nothing ends, to say why if need be."""


def carry_out(jobs: Sequence[Job], pool: Pool) -> Iterator[Ending]:
    """Yield each job as it ends. Of those that are ready, the first in ``jobs`` goes first."""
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
        if not (ended := wait(running, timeout=5, return_when=FIRST_COMPLETED).done):
            pool.idle()
        for future in ended:
            name, error = jobs[number := running.pop(future)].name, future.exception()
            if isinstance(error, WorkerError):
                raise error
            if error is not None:
                errors[name] = error
            graph.done(number)
            yield Ending(name, None if error else future.result(), error)
