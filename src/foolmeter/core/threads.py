"""Use the threads that torch has been given, in ways that do not change any result."""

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
    """Run torch on one thread within the block, and leave the others for `side_by_side`.

    Torch splits a weight's gradient among its threads, so their number changes the last bits, and
    training magnifies the difference. Small networks gain as much from being trained in parallel.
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
    """Return ``work(item)`` for each item, in threads if the items are large enough to repay that.

    ``values`` is the number of values in one item.
    """
    threads = min(len(items), torch.get_num_threads())
    if threads < 2 or values < VALUES_WORTH_A_THREAD:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def side_by_side(jobs: Sequence[Callable[[], object]], device: torch.device) -> None:
    """Run independent jobs, in order, on the threads that `one_thread` has set aside."""
    threads = min(len(jobs), _set_aside.get())
    if threads < 2 or device.type != "cpu":
        for job in jobs:
            job()
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda job: job(), jobs))
