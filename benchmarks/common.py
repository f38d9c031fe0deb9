"""What the benchmarks share: where data and results live, and how things are timed."""

import argparse
import json
import multiprocessing
import os
import platform
import re
import statistics
import time
from functools import partial
from pathlib import Path

import torch
from scipy import stats

from foolmeter.core.files import write_text

HERE = Path(__file__).parent
WORK = HERE / "work"


def data_path(name):
    if "FOOLMETER_DATA" not in os.environ:
        raise SystemExit("Set FOOLMETER_DATA to the folder that holds eeg/ and images/.")
    return Path(os.environ["FOOLMETER_DATA"]) / name


def median_seconds(jobs, rounds):
    """Time each job in turn, again and again, so that a busy moment slows them all alike."""
    times = {name: [] for name in jobs}
    for number in range(rounds + 2):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            if number >= 2:
                times[name].append(time.perf_counter() - started)
    return {name: statistics.median(values) for name, values in times.items()}


def record(name, figures):
    """Write a benchmark's figures to results/, with the machine that gave them."""
    machine = f"{platform.machine()}, {os.cpu_count()} cores, torch {torch.__version__}"
    text = json.dumps({"machine": machine, **figures}, indent=1)
    rounded = json.loads(text, parse_float=lambda digits: float(f"{float(digits):.4g}"))
    (HERE / "results").mkdir(exist_ok=True)
    (HERE / "results" / f"{name}.json").write_text(json.dumps(rounded, indent=1) + "\n")


def run_cells(folder, cells, run, description):
    """Call ``run(*cell)`` for each cell that has no file yet, one core to a cell. Return them all.

    ``--only`` and ``--minutes`` do a part; the rest is left for another time.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", default="", help="a pattern that a cell's name must match")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    arguments, started = parser.parse_args(), time.monotonic()
    names = {cell: re.sub(r"[/ ]", "-", "-".join(map(str, cell))) for cell in cells}
    paths = {cell: WORK / folder / f"{name}.json" for cell, name in names.items()}
    waiting = [c for c in paths if re.search(arguments.only, names[c]) and not paths[c].exists()]
    if waiting:
        context = multiprocessing.get_context("spawn")
        with context.Pool(arguments.workers, torch.set_num_threads, (1,)) as workers:
            for cell, result in workers.imap_unordered(partial(_with_cell, run), waiting):
                write_text(paths[cell], json.dumps(result))
                print(names[cell], flush=True)
                if time.monotonic() - started > 60 * arguments.minutes:
                    break
    return {cell: json.loads(path.read_text()) for cell, path in paths.items() if path.exists()}


def _with_cell(run, cell):
    return cell, run(*cell)


def paired_interval(differences):
    """The mean of paired differences, with Student's 95% interval."""
    mean = statistics.fmean(differences)
    half = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
    return {"mean": mean, "low": mean - half, "high": mean + half}
