"""White box on real pipelines beside 1,000 plain steps with restarts, and what it adds to an audit.

Each pipeline is attacked at the median of its inputs' distances, where an attack's strength shows
most. Times are processor time on one thread.
"""

import time
from functools import cache

import mne
import numpy as np
import torch
from common import record, run_cells
from pipelines import pipelines, raw64, recipes
from sklearn.pipeline import make_pipeline

import foolmeter
from foolmeter.attacks import Attack, WhiteBox
from foolmeter.core.losses import log_odds, margin

STEPS, STARTS, MOST_INPUTS = 200, 5, 60
ENOUGH = 0.1


class LongPGD(Attack):
    """Plain PGD with annealed steps, from the clean input and then from random corners."""

    needs, asks_label = ("gradients",), False

    def perturb(self, batch):
        radius, best = batch.constraint.radius(batch.x), torch.zeros_like(batch.x)
        margins = torch.full((len(batch.x),), -torch.inf)
        for start in range(STARTS):
            change = batch.constraint.draw(batch.x, batch.rng) * bool(start)
            for step in range(STEPS):
                if not len(rows := (margins < ENOUGH).nonzero()[:, 0]):
                    return best
                tried = change[rows].requires_grad_()
                scores = batch.resources.white_box(batch.x[rows] + tried)
                (gradient,) = torch.autograd.grad(log_odds(scores, batch.labels[rows]).sum(), tried)
                reached = margin(scores.detach(), batch.labels[rows])
                better = reached > margins[rows]
                best[rows[better]], margins[rows[better]] = change[rows[better]], reached[better]
                length = radius[rows] * (1 + np.cos(np.pi * step / STEPS)) / 4
                change[rows] = (change[rows] + length * gradient.sign()).clamp(
                    -radius[rows], radius[rows]
                )
        return best


@cache
def fitted():
    return {name: (pipeline, x[:MOST_INPUTS]) for name, pipeline, x, _ in pipelines()}


def strength(name):
    pipeline, x = fitted()[name]
    distances = WhiteBox(minimise=True)(pipeline, x, quiet=True).smallest
    # A little above the median, so that no input lies exactly on the bound.
    eps, found = 1.02 * float(np.median(distances)), {"inputs": len(x)}
    for key, attack in {"white box": WhiteBox(), "long PGD": LongPGD()}.items():
        started = time.process_time()
        flips = int(attack(pipeline, x, eps=eps, quiet=True).fooled.sum())
        found[key] = {"flips": flips, "seconds": time.process_time() - started}
    return found


def added(name):
    """Time the ceiling, the distances and the map on 100 epochs of 64×256."""
    x, y, held_out, held_y = raw64()
    pipeline = make_pipeline(*recipes()["raw64"][name]).fit(x, y)
    x, y = (np.concatenate([a, b, a])[:100] for a, b in ((held_out, x), (held_y, y)))
    options, seconds = {"eps": "0.02sd", "quiet": True}, []
    for model in (lambda batch: pipeline.predict(batch.astype(float)), pipeline):
        foolmeter.audit(model, (x[:4], y[:4]), attack="noise", **options)
        started = time.process_time()
        foolmeter.audit(model, (x, y), attack="noise", **options)
        seconds.append(time.process_time() - started)
    return {"added seconds": seconds[1] - seconds[0]}


def run(kind, name):
    mne.set_log_level("error")
    return {"strength": strength, "added": added}[kind](name)


def main():
    cells = [("added", name) for name in recipes()["raw64"]]
    cells += [("strength", f"{data}: {name}") for data, some in recipes().items() for name in some]
    done = run_cells("ceiling", cells, run, __doc__)
    if len(done) == len(cells):
        record("ceiling", {" / ".join(cell): found for cell, found in done.items()})


if __name__ == "__main__":
    main()
