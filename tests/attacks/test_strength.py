"""Floors on every attack's strength, against a linear model whose optimum is known.

The inputs lie at evenly spaced distances from the boundary, the furthest just within eps. The best
possible attack therefore fools all of them, and the share that an attack fools is the share of the
optimum that it reaches. Each floor lies between that share and what the attack reaches at half eps.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import norm as gaussian
from torch import nn

from foolmeter import train_generator
from foolmeter.attacks.registry import ATTACKS

SHAPE, COUNT, EPS = (2, 32), 60, 0.25
QUERIES = 200

FLOORS = {
    ("guided", "linf"): 0.8,
    ("substitute", "linf"): 0.75,
    ("universal", "linf"): 0.35,  # One pattern can fool only one of the two classes.
    ("jacobian", "linf"): 0.6,
    ("synthesis", "linf"): 0.7,
    ("fgsm", "linf"): 0.97,
    ("fgsm", "l2"): 0.97,
    ("transfer", "linf"): 0.9,
    ("transfer", "l2"): 0.9,
    ("gap", "linf"): 0.7,
    ("wgap", "l2"): 0.55,
    ("rays", "linf"): 0.55,
    ("hopskipjump", "linf"): 0.5,
    ("hopskipjump", "l2"): 0.55,
    ("square", "linf"): 0.75,
    ("square", "l2"): 0.48,
    ("gfcs", "linf"): 0.52,
    ("gfcs", "l2"): 0.65,
    ("rgf", "linf"): 0.19,  # The budget pays for four steps of a tenth of eps.
    ("rgf", "l2"): 0.5,
    ("rgf-d", "l2"): 0.52,
    ("prgf", "linf"): 0.25,
    ("prgf", "l2"): 0.65,
    ("prgf-full", "l2"): 0.52,
    ("prgf-average", "l2"): 0.45,
}


def smooth_weights(seed):
    white = torch.randn(*SHAPE, generator=torch.Generator().manual_seed(seed))
    weights = sum(white.roll(shift, 1) for shift in range(6))
    return weights / weights.norm()


def linear(weights):
    layer = nn.Linear(weights.numel(), 2, bias=False).requires_grad_(False)
    layer.weight.data = torch.stack([-weights, weights]).flatten(1)
    return nn.Sequential(nn.Flatten(), layer)


def inputs_within(reach, weights, count=COUNT):
    """Return epochs of both classes whose ``|weights · x|`` rises evenly from 0 to ``reach``."""
    x = torch.randn(count, *SHAPE, generator=torch.Generator().manual_seed(1))
    wanted = reach * (torch.arange(count) + 0.5) / count * (-1) ** torch.arange(count)
    return (x + (wanted - (x * weights).sum((1, 2)))[:, None, None] * weights).numpy()


def share_fooled(name, norm, scale=1, seed=0):
    """Run an attack at ``scale`` times the eps at which the optimum just fools every input."""
    attack, weights = ATTACKS[name], smooth_weights(0)
    eps = EPS if norm == "linf" else EPS * weights.numel() ** 0.5
    x = inputs_within(eps * weights.norm(1 if norm == "linf" else 2), weights)
    model, options = linear(weights), {"norm": norm, "seed": seed, "quiet": True}
    if hasattr(attack, "queries"):
        attack = replace(attack, queries=QUERIES)
    if name == "guided":
        attack = replace(attack, setup_queries=0)
    if "generator" in attack.needs:
        options["generator"] = train_generator(x, model, method=name, eps=eps, steps=80, **options)
    elif "scores" in attack.needs and "surrogate" in attack.needs:
        # These are wrong enough that a search must use the model's answers to reach its floor.
        seeds = range(1, 5 if name == "gfcs" else 2)
        options["surrogate"] = [linear(weights + 2 * smooth_weights(n)) for n in seeds]
    elif "surrogate" in attack.needs:
        options["surrogate"] = model
    return attack(model, x, eps=scale * eps, **options).fooled.mean()


@pytest.mark.parametrize(("name", "norm"), FLOORS)
def test_an_attack_reaches_its_share_of_the_optimum(name, norm):
    assert share_fooled(name, norm) >= FLOORS[name, norm]


def test_the_optimum_at_half_eps_fools_exactly_half():
    assert share_fooled("fgsm", "linf", scale=0.5) == share_fooled("fgsm", "l2", scale=0.5) == 0.5


def test_noise_fools_as_many_as_random_signs_of_the_full_size_must():
    """Such signs move the score by a Gaussian whose standard deviation is eps."""
    weights = smooth_weights(0)
    x = inputs_within(2 * EPS, weights, count=3000)
    expected = gaussian.sf(np.linspace(0, 2, len(x))).mean()
    result = ATTACKS["noise"](linear(weights), x, eps=EPS, quiet=True)
    assert result.fooled.mean() == pytest.approx(expected, abs=0.03)


def test_every_black_box_attack_has_a_floor():
    assert {name for name, _ in FLOORS} == ATTACKS.keys() - {"noise", "white-box"}
