"""Refuse arrays that would not fit in memory, before any memory is taken for them."""

import psutil

from foolmeter.core.errors import InputError

GIB = 2**30
MAX_ARRAY_BYTES = 32 * GIB


def check_size(what: str, size: float, fix: str = "Use a smaller part of the data.") -> None:
    """Raise `InputError` if ``size`` bytes exceed the fixed limit or the machine's free memory.

    ``what`` opens the message and ends in a verb, such as ``"X in data.npz declares"``.
    """
    free = psutil.virtual_memory().available
    if size > min(free, MAX_ARRAY_BYTES):
        limit = (
            f"The limit is {MAX_ARRAY_BYTES // GIB} GiB"
            if free >= MAX_ARRAY_BYTES
            else f"This machine has {free / GIB:.1f} GiB of memory free"
        )
        # A damaged header may declare more than a float can hold.
        amount = f"{min(size, 1e300) / GIB:.{2 if size < 99 * GIB else 4}g}"
        raise InputError(f"{what} {amount} GiB. {limit}. {fix}")
