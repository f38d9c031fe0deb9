"""``substitute`` against its rivals, with the target's architecture unknown to the attacker.

    python benchmarks/substitute.py [--quick] [--minutes N]

Each cell is one attack on one target with one seed. Finished cells are kept in work/, so the run
can be stopped and resumed, and the cheapest and most telling ones go first. Delete a method's cells
after changing it. ``substitute_report.py`` makes the tables and the plot.
"""

import argparse
import json
import multiprocessing
import os
import time
from functools import cache
from itertools import product

import numpy as np
import torch
from common import WORK
from eeg_rivals import ABLATIONS, REAL_EPOCHS, copycat, published
from eeg_targets import REPORTED, TUNING, load_target

import foolmeter
from foolmeter.attacks import WhiteBox
from foolmeter.core.files import write_text

CELLS = WORK / "substitute"
SEEDS = 0, 1, 2
# The paper starts from 400 real epochs. A larger pool would crowd out its synthetic queries.
POOL = 400
PUBLISHED = {
    f"{name}/{architecture}": published(name, architecture)
    for name, architecture in product(("synthesis", "jacobian"), ("eegnet", "shallow", "deep"))
}
METHODS = {"real epochs": REAL_EPOCHS, "white-box": WhiteBox(), **ABLATIONS, **PUBLISHED}


def cells(quick):
    def grid(targets, seeds, *runs):
        return [(t, *run, seed) for seed, run, t in product(seeds, runs, targets)]

    few = ("substitute", 400), ("real epochs", 400), ("synthesis/eegnet", 400)
    first = grid(REPORTED, SEEDS[:1], *few, ("white-box", 400))
    if quick:
        return first
    # A run of 3,200 starts from up to 400 real epochs, so 400 labels need a run of their own.
    rivals = [(name, budget) for budget in (400, 3200) for name in PUBLISHED]
    reported = grid(REPORTED, SEEDS, *few, ("copycat", 400), *rivals)
    reported += grid(REPORTED, SEEDS[:2], ("substitute", 3200))
    ablations = grid(TUNING, SEEDS[:1], *((name, 400) for name in ABLATIONS))
    return list(dict.fromkeys(first + reported + ablations))


def flip_rates(target, attack, budget, seed):
    """By labels spent, from one run through the audit's own oracle and judge."""
    pool = target.pool.take(np.random.default_rng(seed).permutation(len(target.pool))[:POOL])
    if attack is REAL_EPOCHS:
        budget = min(budget, len(pool))
    options = {"pool": pool, "queries": budget, "eps": target.eps, "seed": seed, "quiet": True}
    (run,) = foolmeter.audit(target.model, target.audited, attack=attack, **options).runs
    if run.failure:
        return {budget: 0.0}, 0.0
    return {point.queries: point.flip_rate for point in run.by_queries} or {
        0: run.flip_rate
    }, run.seconds


def path_of(cell):
    return CELLS / ("-".join(map(str, cell)).replace("/", "-").replace(" ", "-") + ".json")


cached_target = cache(load_target)


def run_cell(cell):
    name, method, budget, seed = cell
    if method == "copycat":
        rates, seconds = {budget: copycat(cached_target(name), budget, seed)}, None
    else:
        rates, seconds = flip_rates(cached_target(name), METHODS[method], budget, seed)
    row = {"target": name, "method": method, "budget": budget, "seed": seed}
    write_text(path_of(cell), json.dumps(row | {"flip_rates": rates, "learning_seconds": seconds}))
    return cell, rates


def describe(name):
    target = cached_target(name)
    x = target.audited.read(np.arange(len(target.audited)))
    accuracy = (target.labels(x) == target.audited.y).mean()
    return f"{name}: accuracy {accuracy:.2f}, eps {target.eps / target.audited.std:.3f}sd"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed, at 400 labels")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    arguments, started = parser.parse_args(), time.monotonic()
    waiting = [cell for cell in cells(arguments.quick) if not path_of(cell).exists()]
    context = multiprocessing.get_context("spawn")
    with context.Pool(arguments.workers, torch.set_num_threads, (1,)) as workers:
        print(*workers.imap(describe, dict.fromkeys(cell[0] for cell in waiting)), sep="\n")
        for done in workers.imap_unordered(run_cell, waiting):
            print(*done, flush=True)
            if time.monotonic() - started > 60 * arguments.minutes:
                break


if __name__ == "__main__":
    main()
