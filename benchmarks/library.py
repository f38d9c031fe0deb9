"""What calling an attack alone costs: on one small epoch, and on 1,000 inputs beside two peers.

A peer is given the model's labels first and its results are checked afterwards, as foolmeter does
for itself. Times are the median processor time on one thread.
"""

import resource
import runpy
import statistics
import subprocess
import sys
import time

import foolbox
import numpy as np
import torch
import torchattacks
from common import data_path, record
from torch import nn

from foolmeter.attacks import FGSM, Noise, Square, WhiteBox


class Timed(nn.Module):
    """Adds up the time of a module's forward passes."""

    def __init__(self, module):
        super().__init__()
        self.module, self.seconds = module, 0.0

    def forward(self, x):
        started = time.process_time()
        scores = self.module(x)
        self.seconds += time.process_time() - started
        return scores


def overhead_in_ms():
    torch.manual_seed(0)
    model = Timed(nn.Sequential(nn.Flatten(), nn.Linear(4 * 64, 2)))
    x, found = np.random.default_rng(0).standard_normal((1, 4, 64)).astype(np.float32), {}
    for name, attack, means in [
        ("noise", Noise(), {}),
        ("fgsm", FGSM(), {"surrogate": model}),
        ("white-box", WhiteBox(), {}),
        ("square", Square(queries=2), {}),
    ]:
        extra = []
        for _ in range(200):
            model.seconds, started = 0.0, time.process_time()
            attack(model, x, eps="0.1sd", **means)
            extra.append(time.process_time() - started - model.seconds)
        found[name] = 1000 * statistics.median(extra)
    return found


def beside_peers(rounds=5):
    network = runpy.run_path(str(data_path("small/networks.py")))["robust_cifar"]
    images = np.load(data_path("small/cifar200.npz"))["X"]
    images = images.transpose(0, 3, 1, 2) if images.shape[-1] == 3 else images
    x, eps = torch.tensor(np.tile(images, (5, 1, 1, 1))).contiguous() / 255, 4 / 255
    boxed = foolbox.PyTorchModel(network.eval(), (0, 1))

    def peer(attack):
        def flips():
            with torch.no_grad():
                labels = network(x).argmax(1)
            adversarial = attack(x, labels)
            with torch.no_grad():
                return float((network(adversarial).argmax(1) != labels).float().mean())

        return flips

    def ours(attack, **means):
        return lambda: float(attack(network, x, eps=eps, quiet=True, **means).fooled.mean())

    def box(attack):
        return peer(lambda x, labels: attack(boxed, x, labels, epsilons=eps)[1])

    pgd = {"steps": 20, "random_start": False}
    jobs = {
        "FGSM": {
            "foolmeter": ours(WhiteBox(steps=1)),
            "torchattacks": peer(torchattacks.FGSM(network, eps)),
            "foolbox": box(foolbox.attacks.FGSM()),
        },
        "PGD, 20 steps": {
            "foolmeter": ours(WhiteBox(steps=20, restarts=0)),
            "torchattacks": peer(torchattacks.PGD(network, eps, eps / 4, **pgd)),
            "foolbox": box(foolbox.attacks.LinfPGD(rel_stepsize=0.25, **pgd)),
        },
        "Square, 30 queries": {
            "foolmeter": ours(Square(queries=30)),
            "torchattacks": peer(torchattacks.Square(network, eps=eps, n_queries=30, seed=0)),
        },
    }
    found = {}
    for name, rivals in jobs.items():
        seconds = {who: [] for who in rivals}
        for _ in range(rounds):
            for who, job in rivals.items():
                started = time.process_time()
                found[f"{name} / {who}"] = {"flips": job()}
                seconds[who].append(time.process_time() - started)
                found[f"{name} / {who}"]["seconds"] = statistics.median(seconds[who])
    return found


def help_seconds():
    def children():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    times = []
    for _ in range(5):
        started = children()
        subprocess.run(
            [sys.executable, "-m", "foolmeter", "audit", "--help"], capture_output=True, check=True
        )
        times.append(children() - started)
    return statistics.median(times)


if __name__ == "__main__":
    torch.set_num_threads(1)
    figures = {"overhead_ms": overhead_in_ms(), "help_seconds": help_seconds()}
    record("library", figures | {"thousand_images": beside_peers()})
