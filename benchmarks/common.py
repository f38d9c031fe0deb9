"""What the benchmarks share: where data and results live, and how things are timed."""

import json
import os
import platform
import statistics
import time
from pathlib import Path

import torch
from scipy import stats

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


def paired_interval(differences):
    """The mean of paired differences, with Student's 95% interval."""
    mean = statistics.fmean(differences)
    half = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
    return {"mean": mean, "low": mean - half, "high": mean + half}
