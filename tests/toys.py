"""Small models and data whose right answers are known."""

import math

import numpy as np
import torch
from torch import nn

import foolmeter


class Linear(nn.Module):
    """A linear model of smooth weights, which counts the rows that it is given."""

    def __init__(self, shape, classes=2, seed=0):
        super().__init__()
        raw = torch.randn(classes, *shape, generator=torch.Generator().manual_seed(seed))
        smooth = sum(raw.roll(shift, -1) for shift in range(8))
        self.weight = nn.Parameter((smooth - smooth.mean(0)).flatten(1) / math.prod(shape) ** 0.5)
        self.centre = 0.5 if len(shape) == 3 else 0.0
        self.rows = 0

    def forward(self, x):
        self.rows += len(x)
        return (x.flatten(1) - self.centre) @ self.weight.T

    def logits(self, x):
        with torch.no_grad():
            return self(torch.as_tensor(x)).numpy()

    def labels(self, x):
        return self.logits(x).argmax(1)


def problem(shape=(3, 64), count=120, classes=2, seed=0):
    """A linear model, and inputs that it gets all right."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((count, *shape)).astype(np.float32)
    if len(shape) == 3:
        x = (rng.integers(40, 216, x.shape) / 255).astype(np.float32)
    model = Linear(shape, classes)
    y = model.labels(x)
    model.rows = 0
    return model, x, y


def audit(model, data, **options):
    return foolmeter.audit(model, data, quiet=True, **{"attack": "noise"} | options)


def shards(report, run=0):
    """A run's shards, joined, in the order of the data."""
    parts = [dict(np.load(report.folder / name)) for name in report.runs[run]["adversarial"]]
    order = np.concatenate([part["index"] for part in parts]).argsort()
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


class Signs:
    """Scores of ±w·x/10 with random signs in w, on epochs of 4×32. It counts its rows.

    ``gain`` multiplies the weights of channel 3. On data whose channel 3 is zero, two gains give
    twins: models that agree on every clean input, of which only one is fragile.
    """

    def __init__(self, gain=1):
        self.weight = np.random.default_rng(1).choice([-0.1, 0.1], (4, 32)).astype(np.float32)
        self.weight[3] *= gain
        self.rows = 0

    def __call__(self, x):
        self.rows += len(x)
        score = np.einsum("nct,ct->n", x, self.weight)
        return np.stack([-score, score], 1)

    def data(self, count=100, idle=False):
        """Gaussian epochs that the model gets all right. With ``idle``, channel 3 is zero."""
        x = np.random.default_rng(0).standard_normal((count, 4, 32)).astype(np.float32)
        x[:, 3] *= not idle
        return x, (np.einsum("nct,ct->n", x, self.weight) > 0).astype(int)

    def module(self):
        layer = nn.Linear(128, 2, bias=False)
        layer.weight.data = torch.tensor(np.stack([-self.weight, self.weight])).flatten(1)
        return nn.Sequential(nn.Flatten(), layer)

    def true_robustness(self, x, y, eps):
        """The exact robust balanced accuracy under an L∞ bound."""
        holds = np.abs(np.einsum("nct,ct->n", x, self.weight)) > eps * np.abs(self.weight).sum()
        return np.mean([holds[y == label].mean() for label in (0, 1)])
