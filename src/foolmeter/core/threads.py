"""Training whose result does not depend on how many threads there are.

torch splits a weight's gradient among its threads, so their number changes the last bits, and
training magnifies those. Small networks gain as much from running side by side, one to a thread.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_set_aside: ContextVar[int] = ContextVar("threads", default=0)


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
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


def side_by_side(jobs: Sequence[Callable[[], object]], device: torch.device) -> None:
    """Do independent jobs on the threads that `one_thread` has set aside, in their order."""
    threads = min(len(jobs), _set_aside.get())
    if threads < 2 or device.type != "cpu":
        for job in jobs:
            job()
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda job: job(), jobs))
