"""White box beside AutoAttack's two APGD attacks, and its distances beside FMN's and DDN's.

Every method gets the same inputs and one thread, and is timed by processor time. Run it with
FOOLMETER_DATA set, after ``make benchmark`` has installed the rivals.
"""

import runpy
import sys
import time
from functools import cache
from unittest.mock import MagicMock

import numpy as np
import torch
from common import WORK, data_path, record, run_cells
from torch import nn

import foolmeter
from foolmeter.attacks import WhiteBox
from foolmeter.core.constraints import NORMS
from foolmeter.data.load import load_data

EPS = {"robust_cifar": 2 / 255, "robust_mnist": 76 / 255, "hardened EEGNet": 0.05}
EPOCHS, SPAN = 200, 200


class InUnitRange(nn.Module):
    """The rivals clip inputs to 0-1, so they see epochs shrunk until that never binds."""

    def __init__(self, network, scale):
        super().__init__()
        self.network, self.scale = network, scale

    def forward(self, x):
        return self.network((x[:, 0] - 0.5) * self.scale)


@cache
def problem(name):
    """Return a network, its inputs and labels, and the length of one unit of eps."""
    if name != "hardened EEGNet":
        data = load_data(data_path(f"small/{name.removeprefix('robust_')}200.npz"))
        network = runpy.run_path(str(data_path("small/networks.py")))[name]
        return network.eval(), data.read(np.arange(len(data))), torch.tensor(data.y), 1.0
    file, plain, hard = (
        data_path("eeg/motor2.npz"),
        WORK / "eegnet.safetensors",
        WORK / "hard.safetensors",
    )
    if not hard.exists():
        foolmeter.train("eegnet", file, plain, epochs=40, quiet=True)
        foolmeter.harden(plain, file, "adversarial", hard, eps="0.05sd", limit=8, quiet=True)
    data = load_data(file)
    rows = np.flatnonzero(data.among(foolmeter.load_classifier(plain).parts["test"]))[:EPOCHS]
    return foolmeter.load_hardened(hard), data.read(rows), torch.tensor(data.y[rows]), data.std


def for_rivals(name):
    network, x, y, unit = problem(name)
    if x.ndim == 4:
        return network, x, y, 1.0
    return InUnitRange(network, SPAN * unit).eval(), x[:, None] / (SPAN * unit) + 0.5, y, SPAN


def robust_accuracy(name, method):
    network, x, y, unit = problem(name)
    if method == "foolmeter":
        started = time.process_time()
        result = WhiteBox()(network, x, eps=EPS[name] * unit, quiet=True, batch_size=250)
        right = (result.before == y.numpy()) & ~result.fooled
        return {"robust": float(right.mean()), "seconds": time.process_time() - started}
    from pyautoattack import AutoAttack

    network, x, y, span = for_rivals(name)
    attack = AutoAttack(network, eps=EPS[name] / span, seed=0)
    attack.attacks_to_run = ["apgd-ce", "apgd-t"][: 1 + (span == 1)]
    started = time.process_time()
    adversarial = attack.run_standard_evaluation(x, y)[0]
    seconds = time.process_time() - started
    with torch.no_grad():
        right = (network(adversarial).argmax(1) == y) & (network(x).argmax(1) == y)
    return {"robust": float(right.float().mean()), "seconds": seconds}


def median_distance(name, method, norm, steps):
    """Distances are in grey levels for images, and in standard deviations for epochs."""
    network, x, _, unit = problem(name)
    started, levels = time.process_time(), 255 if x.ndim == 4 else 1
    if method == "foolmeter":
        # At this eps nothing flips, so the steps of the minimum-norm search are nearly all.
        attack = WhiteBox(minimise=True, distance_steps=steps, steps=1, restarts=0)
        eps = 1 / 255 if x.ndim == 4 else 1e-3 * unit * (x[0].numel() ** 0.5 if norm == "l2" else 1)
        sizes = attack(network, x, eps=eps, norm=norm, quiet=True).smallest / unit
        return {
            "median": float(np.median(sizes)) * levels,
            "seconds": time.process_time() - started,
        }
    sys.modules.setdefault("visdom", MagicMock())  # it is imported only for live plots
    from adv_lib.attacks import ddn, fmn

    network, x, _, span = for_rivals(name)
    with torch.no_grad():
        labels = network(x).argmax(1)
    # Each rival gets the best of a few step sizes, and is timed for one.
    if method == "FMN":
        order = np.inf if norm == "linf" else 2
        tried = [fmn(network, x, labels, order, steps=steps, α_init=a / span) for a in (1, 10)]
    else:
        tried = [
            ddn(
                network,
                x,
                labels,
                steps=steps,
                init_norm=a / span,
                levels=256 if span == 1 else None,
            )
            for a in (1, 3)
        ]
    medians = []
    for adversarial in tried:
        with torch.no_grad():
            fooled = network(adversarial).argmax(1) != labels
        sizes = NORMS[norm](adversarial - x).where(fooled, torch.inf) * span * levels
        medians.append(float(np.median(sizes.numpy())))
    return {"median": min(medians), "seconds": (time.process_time() - started) / len(tried)}


def run(name, method, *distance):
    return median_distance(name, method, *distance) if distance else robust_accuracy(name, method)


def main():
    steps = 50
    cells = [(name, method) for name in EPS for method in ("APGD", "foolmeter")]
    pairs = [
        ("FMN", "linf"),
        ("FMN", "l2"),
        ("DDN", "l2"),
        ("foolmeter", "linf"),
        ("foolmeter", "l2"),
    ]
    cells += [(name, method, norm, steps) for name in EPS for method, norm in pairs]
    done = run_cells("white-box", cells, run, __doc__)
    if len(done) == len(cells):
        record("white_box", {" / ".join(map(str, cell)): found for cell, found in done.items()})


if __name__ == "__main__":
    main()
