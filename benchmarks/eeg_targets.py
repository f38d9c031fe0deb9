"""The models that the substitute benchmarks attack, each with its inputs and its eps.

`TUNING` targets shaped the design of ``substitute``. Figures are reported on `REPORTED` ones, which
pair data and architectures otherwise, and divide the subjects otherwise.
"""

import json
from dataclasses import dataclass

import numpy as np
import torch
from common import WORK, data_path
from safetensors.torch import load_file, save_file
from sklearn.linear_model import LogisticRegression
from torch import nn

import foolmeter
from foolmeter.attacks.ascent import Ascent, Goal
from foolmeter.core.eps import constraint_for
from foolmeter.core.samples import Samples
from foolmeter.core.streams import stream
from foolmeter.core.subspaces import Band
from foolmeter.data.load import load_data
from foolmeter.data.splits import split_pool, split_share

TUNING = ("motor2-deep", "motor2-covariance", "motor4-shallow", "p300-eegnet")
REPORTED = (
    "motor2-eegnet",
    "motor2-shallow",
    "motor4-deep",
    "motor4-covariance",
    "p300-deep",
    "p300-covariance",
)
AUDITED = 200
WHITE_BOX_FLIPS = 0.8


def matrix_function(matrices, function):
    values, vectors = torch.linalg.eigh(matrices)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


class TangentSpace(nn.Module):
    """Covariances in the tangent space, and logistic regression, as in a pyriemann pipeline.

    Motor epochs are filtered to 8-30 Hz. P300 epochs get the mean target response as extra rows,
    which on four channels is what xDAWN covariances with every filter come to.
    """

    def __init__(self, shape, classes, evoked):
        super().__init__()
        rows = shape[0] * (2 if evoked else 1)
        self.register_buffer("response", torch.zeros(shape).double() if evoked else None)
        self.register_buffer("whitener", torch.eye(rows).double())
        self.head = nn.Linear(rows * rows, classes).double()

    def covariances(self, x):
        if self.response is None:
            x = Band(8, 30, 128)(x)
        else:
            x = torch.cat([x, self.response.expand_as(x)], 1)
        return x @ x.mT / x.shape[2]

    def tangent(self, x):
        whitened = self.whitener @ self.covariances(x) @ self.whitener
        return matrix_function(whitened, lambda values: values.clamp_min(1e-9).log()).flatten(1)

    def forward(self, x):
        return self.head(self.tangent(x))

    @torch.no_grad()
    def fit(self, x, y):
        if self.response is not None:
            self.response.copy_(x[y == 1].mean(0))
        centre = matrix_function(self.covariances(x), torch.log).mean(0)
        self.whitener.copy_(matrix_function(centre, lambda values: (-values / 2).exp()))
        fitted = LogisticRegression(class_weight="balanced", max_iter=500).fit(self.tangent(x), y)
        for weight, values in zip(
            self.head.parameters(), (fitted.coef_, fitted.intercept_), strict=True
        ):
            weight.zero_()[-len(values) :] = torch.from_numpy(values)


@dataclass
class Target:
    model: nn.Module
    audited: Samples
    pool: Samples
    eps: float = 0.0

    def scores(self, x):
        return self.model(x.to(next(self.model.parameters()).dtype))

    def labels(self, x):
        return self.scores(x).argmax(1).numpy()


def everything(data):
    return data.read(np.arange(len(data)))


def divide(name):
    """Training, audited and pool epochs. The pool is always from other subjects."""
    source = name.split("-")[0]
    data, rng = load_data(data_path(f"eeg/{source}.npz")), stream(name in TUNING)
    if source == "p300":
        others = ["2", "4"] if name in TUNING else ["3", "5"]
        rest, pool = (data.take(np.flatnonzero(np.isin(data.subjects, s))) for s in (["1"], others))
    else:
        rest, pool = split_pool(data, 0.25, rng)
    return *split_share(rest, (AUDITED - 0.5) / len(rest), rng), pool


def trained(name, training):
    path, architecture = WORK / "targets" / f"{name}.safetensors", name.split("-")[1]
    if architecture != "covariance":
        if not path.exists():
            foolmeter.train(architecture, training, path, pool_share=0, test_share=0, quiet=True)
        return foolmeter.load_classifier(path).requires_grad_(False)
    model = TangentSpace(training.shape, len(training.classes), name.startswith("p300"))
    if not path.exists():
        model.fit(everything(training).double(), torch.from_numpy(training.y))
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(model.state_dict(), path)
    model.load_state_dict(load_file(path))
    return model.requires_grad_(False)


def calibrated_eps(target):
    """Bisect for the eps at which white box flips about 80%."""
    x, low, high = everything(target.audited), 1e-3, 1.0
    scores = target.scores
    labels = scores(x).argmax(1)
    for _ in range(7):
        middle = (low * high) ** 0.5
        constraint = constraint_for(f"{middle}sd", "linf", target.audited)
        change = Ascent(20, anneal=True, momentum=0.5, enough=0.5)(
            [Goal(scores, labels)], x, constraint, stream()
        )
        rate = float((scores(x + change).argmax(1) != labels).float().mean())
        if abs(rate - WHITE_BOX_FLIPS) < 0.04:
            break
        low, high = (middle, high) if rate < WHITE_BOX_FLIPS else (low, middle)
    return constraint.eps


def load_target(name):
    training, audited, pool = divide(name)
    target, path = Target(trained(name, training), audited, pool), WORK / "targets" / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(calibrated_eps(target)))
    target.eps = json.loads(path.read_text())
    return target
