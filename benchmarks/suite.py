"""Time every command, attack, defence and reader, beside its peers, and list the worst gaps.

Each case runs in a process of its own, forked from one that has imported everything. A finished
case is kept, so the run resumes; ``--again`` times those that ``--only`` matches once more.
"""

import argparse
import json
import multiprocessing
import os
import re
import sys
import warnings
from contextlib import chdir
from importlib import import_module
from tempfile import TemporaryDirectory

import mne
from common import HERE, WORK, record
from timing import attacks, clocks, commands, defences, readers, summary

from foolmeter.core import progress
from foolmeter.core.files import write_text

PRELOADED = (
    "braindecode.models",
    "timm",
    "torch._dynamo",
    "foolmeter.api",
    "foolmeter.report.page",
)


def _time(make_jobs, path):
    sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    with TemporaryDirectory(dir=WORK) as scratch, chdir(scratch), progress.muted():
        try:
            figures = {name: clocks.measure(job) for name, job in make_jobs().items()}
        except Exception as error:
            print(f"  failed: {type(error).__name__}: {error}", flush=True)
        else:
            write_text(path, json.dumps(figures))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern that a case's name must match")
    parser.add_argument("--again", action="store_true")
    arguments, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    mne.set_log_level("error")
    WORK.mkdir(exist_ok=True)
    for module in PRELOADED:
        import_module(module)
    clocks.install()
    for group in (defences, readers, attacks, commands):
        for kind, feature, load, make_jobs in group.cases():
            name = f"{kind} {feature} {load}"
            path = WORK / "suite" / (re.sub(r"\W+", "-", name) + ".json")
            chosen = re.search(arguments.only, name) and (arguments.again or not path.exists())
            if chosen:
                path.unlink(missing_ok=True)
                case = multiprocessing.get_context("fork").Process(
                    target=_time, args=(make_jobs, path)
                )
                case.start()
                case.join()
            times = json.loads(path.read_text()) if path.exists() else None
            rows.append({"kind": kind, "feature": feature, "input": str(load), "times": times})
            if chosen:
                print(summary.line(rows[-1]), flush=True)
    record("suite", {"cases": rows})
    (HERE / "results/timings.md").write_text(summary.page(rows), encoding="utf-8")
    print("\nThe worst gaps:", *map(summary.line, summary.worst(rows)[:10]), sep="\n")


if __name__ == "__main__":
    main()
