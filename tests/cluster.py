"""A real Dask scheduler and its workers, on loopback."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

DASK = str(Path(sys.executable).with_name("dask"))
LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def cluster(folder):
    """Yield the scheduler's address and the workers' processes. They start in another folder."""
    with scheduler_and_workers(folder, 2) as (address, processes):
        yield address, processes[1:]


@contextmanager
def scheduler_and_workers(folder, workers):
    """Yield the scheduler's address and all the processes, the scheduler's being the first."""
    folder.mkdir()
    file, processes = folder / "scheduler.json", []

    def start(*arguments):
        command = [DASK, *arguments, *LOCAL, "--scheduler-file", file]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(workers):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        yield json.loads(file.read_text())["address"], processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def without_times(results):
    if isinstance(results, dict):
        return {k: without_times(v) for k, v in results.items() if not k.startswith("seconds")}
    return [without_times(one) for one in results] if isinstance(results, list) else results
