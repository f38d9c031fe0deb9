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
