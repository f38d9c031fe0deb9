"""Use the threads that torch has been given, in ways that leave results as they are on one."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch

Item = TypeVar("Item")
Made = TypeVar("Made")
VALUES_WORTH_A_THREAD = 2**15
_set_aside: ContextVar[int] = ContextVar("threads", default=0)


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """torch splits a weight's gradient among its threads, so their number changes the last bits,
    and training magnifies those. Small networks gain as much from running `side_by_side`.
    """
    if not wanted or (threads := torch.get_num_threads()) == 1:
        yield
        return
    token = _set_aside.set(threads)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        _set_aside.reset(token)


def each(work: Callable[[Item], Made], items: Sequence[Item], values: int) -> list[Made]:
    """Decode or hash inputs of that many ``values``. Only large ones repay a thread's cost."""
    threads = min(len(items), torch.get_num_threads())
    if threads < 2 or values < VALUES_WORTH_A_THREAD:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def side_by_side(jobs: Sequence[Callable[[], object]], device: torch.device) -> None:
    """Do independent jobs on the threads that `one_thread` has set aside, in their order."""
    threads = min(len(jobs), _set_aside.get())
    if threads < 2 or device.type != "cpu":
        for job in jobs:
            job()
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda job: job(), jobs))
