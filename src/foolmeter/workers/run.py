"""Hand a run's jobs to its crew, and show how far they are."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from foolmeter.core import progress
from foolmeter.workers.cluster import DaskPool
from foolmeter.workers.crew import Crew
from foolmeter.workers.graph import Ending, Job, carry_out
from foolmeter.workers.local import LocalPool
from foolmeter.workers.worker import Parcel


def run_jobs(
    jobs: Sequence[Job],
    opener: Callable[[], Any],
    crew: Crew,
    device: torch.device,
    store: Path,
    *,
    go_on: bool,
    singly: bool = False,
) -> dict[str, Ending]:
    """``opener`` makes each worker's context. Unless ``go_on``, the first error is raised."""
    parcel, endings = Parcel.of(opener, crew.threads, store), {}
    pool: DaskPool | LocalPool
    if crew.scheduler is not None:
        pool, where = DaskPool(parcel, crew.scheduler), crew.scheduler
    else:
        pool = LocalPool(parcel, count := 1 if singly else crew.processes(device))
        where = f"{count} worker{'s' * (count > 1)}"
    if singly:
        pool.capacity = 1
    progress.say(f"Running {len(jobs):,} tasks on {where}.")
    with closing(pool), progress.bar("Tasks") as show:
        for ending in carry_out(jobs, pool):
            if ending.error is not None and not go_on:
                raise ending.error
            endings[ending.name] = ending
            show(len(endings) / len(jobs))
    return endings
