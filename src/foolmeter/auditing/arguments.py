"""Check the kinds of argument that several commands take."""

import difflib
import math
import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from foolmeter.core.errors import InputError, listed
from foolmeter.core.training import TrainingLength
from foolmeter.data.preparation import names
from foolmeter.runtime.worker_config import WorkerConfig

MOST_CLASSES = 100_000


def several(value: Any) -> tuple[Any, ...]:
    """A repeatable option, given once or as a list."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def whole_number(option: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"--{option} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def read_worker_config(
    workers: int | None, threads: int | None, scheduler: str | None
) -> WorkerConfig:
    return WorkerConfig(
        None if workers is None else whole_number("workers", workers, 1),
        1 if threads is None else whole_number("threads", threads, 1),
        scheduler,
    )


def training_limit(
    minutes: float | None, steps: int | None, default: TrainingLength
) -> TrainingLength:
    if steps is not None and minutes is not None:
        raise InputError("Give --minutes or --steps, not both.")
    if steps is not None:
        return TrainingLength(steps=whole_number("steps", steps, 1))
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"--minutes must be above zero, not {minutes}.")
    return default if minutes is None else TrainingLength(seconds=60 * minutes)


def name_list(value: Any) -> tuple[str, ...]:
    """Names from ``"a,b"``, from a sequence, or from a range such as ``"0..999"``."""
    if isinstance(value, str) and (span := re.fullmatch(r"\s*(\d+)\.\.(\d+)\s*", value)):
        first, last = int(span[1]), int(span[2])
        if not 0 < last - first < MOST_CLASSES:
            raise InputError(
                f"The range {value} must rise, and hold under {MOST_CLASSES:,} numbers."
            )
        return tuple(str(number) for number in range(first, last + 1))
    return names(value)


def refuse_unknown(given: Mapping[str, Any], known: Sequence[str]) -> None:
    for name in given.keys() - known:
        hints = difflib.get_close_matches(name, known, 1) or known
        raise InputError(f"Unknown option {name!r}. You may mean: {listed(hints, most=60)}.")
