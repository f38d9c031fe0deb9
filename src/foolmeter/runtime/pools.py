"""Choose a pool of workers, run the jobs on it, and show their progress."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from foolmeter.core import progress
from foolmeter.runtime.cluster import DaskPool
from foolmeter.runtime.graph import Ending, Job, carry_out
from foolmeter.runtime.local import LocalPool
from foolmeter.runtime.worker import RunSpec
from foolmeter.runtime.worker_config import WorkerConfig


def run_jobs(
    jobs: Sequence[Job],
    opener: Callable[[], Any],
    worker_config: WorkerConfig,
    device: torch.device,
    store: Path,
    *,
    go_on: bool,
    singly: bool = False,
) -> dict[str, Ending]:
    """Run ``jobs`` on the workers of ``worker_config``, and return their outcomes by name.

    Each worker calls ``opener`` once to build the context that its jobs are given. ``store`` is the
    output folder, which every worker must be able to see. The first error of a job is raised,
    unless ``go_on`` is set. With ``singly``, only one job runs at a time.
    """
    spec, endings = RunSpec.of(opener, worker_config.threads, store), {}
    pool: DaskPool | LocalPool
    if worker_config.scheduler is not None:
        pool, where = DaskPool(spec, worker_config.scheduler), worker_config.scheduler
    else:
        pool = LocalPool(spec, count := 1 if singly else worker_config.processes(device))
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
