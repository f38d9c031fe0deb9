"""ART's Square and HopSkipJump, under a query cap that they do not have themselves.

ART gets the benefit of every doubt. Any input that it sends counts as its answer, probes included.
HopSkipJump starts from the same real inputs as ours. Square is not charged for the two further
queries with which it repeats each of its own, though their time counts.
"""

import time
import warnings
from contextlib import suppress

import numpy as np
import torch

with warnings.catch_warnings(action="ignore"):
    from art.attacks.evasion import HopSkipJump, SquareAttack
    from art.estimators.classification import BlackBoxClassifier, BlackBoxClassifierNeuralNetwork

ORDERS = {"linf": np.inf, "l2": 2}


class _Finished(BaseException):
    pass


def _numpy(scores):
    return torch.no_grad()(lambda batch: scores(torch.tensor(batch, dtype=torch.float32)).numpy())


def hopskipjump(scores, x, norm, budget, eps=0.0):
    """For each input, the queries spent and the least distance that fooled. It stops within eps."""
    predict, order = _numpy(scores), ORDERS[norm]
    clean = np.concatenate([predict(part) for part in np.array_split(x, -(-len(x) // 8))])
    labels, flat = clean.argmax(1), x.reshape(len(x), -1)
    bounds = (0, 1) if x.ndim == 4 else (x.min(), x.max())
    spent, least = np.ones(len(x), dtype=int), np.full(len(x), np.inf)
    row = 0

    def ask(batch):
        if len(batch) == 1 and np.array_equal(batch[0], x[row]):
            return clean[[row]]
        answers = predict(allowed := batch[: budget - spent[row]])
        spent[row] += len(allowed)
        fooled = allowed[answers.argmax(1) != labels[row]].reshape(-1, flat.shape[1])
        least[row] = np.linalg.norm(fooled - flat[row], order, axis=1).min(initial=least[row])
        if spent[row] == budget or least[row] <= eps:
            raise _Finished
        return answers

    model = BlackBoxClassifier(ask, x.shape[1:], clean.shape[1], bounds)
    np.random.seed(0)
    started = time.perf_counter()
    for row in range(len(x)):
        distances = np.where(
            labels != labels[row], np.linalg.norm(flat - flat[row], axis=1), np.inf
        )
        attack = HopSkipJump(model, 16 if x.ndim == 4 else 64, norm=order, verbose=False)
        with suppress(_Finished):
            attack.generate(x[[row]], x_adv_init=x[[distances.argmin()]])
    return {
        "queries": spent.tolist(),
        "smallest": least.tolist(),
        "seconds": time.perf_counter() - started,
    }


def square(scores, x, eps, budget):
    """On epochs, which it can take only as pictures of one colour, under L∞.

    It starts from the published share of 0.05. Its default of 0.8 makes too tall a square.
    """
    predict = _numpy(scores)
    labels = predict(x)
    bounds, shape = (x.min() - eps, x.max() + eps), (1, *x.shape[1:])
    model = BlackBoxClassifierNeuralNetwork(
        lambda b: predict(b[:, 0]), shape, labels.shape[1], True, bounds
    )
    attack = SquareAttack(
        model, max_iter=budget - 2, eps=eps, p_init=0.05, batch_size=64, verbose=False
    )
    np.random.seed(0)
    started = time.perf_counter()
    found = attack.generate(x[:, None])[:, 0]
    seconds = time.perf_counter() - started
    return {
        "flip_rate": float((predict(found).argmax(1) != labels.argmax(1)).mean()),
        "seconds": seconds,
    }
