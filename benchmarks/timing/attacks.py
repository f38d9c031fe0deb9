"""Every attack through ``foolmeter.audit``. The surrogate is the model itself."""

from functools import partial

import torch

import foolmeter
from foolmeter.attacks.registry import ATTACKS
from timing.peers import Peers
from timing.workloads import IMAGES, LARGE, MANY, MIDDLING, ONE, PHOTOS, SIGNALS, THUMBNAILS, WIDE

ONE_OFF_QUERIES = 64
SHARED = ("noise", "fgsm", "transfer", "white-box", "square", "hopskipjump")
EXTREMES = ONE, MANY, WIDE, THUMBNAILS, LARGE
VARIANTS = ("rgf-d", "prgf-full", "prgf-average", "gap", "jacobian", "universal")


def _jobs(attack, load):
    model, needs = load.model, ATTACKS[attack].needs
    options = {"attack": attack, "eps": load.eps, "queries_per_input": load.queries}
    options |= {
        "queries": 16 if load in (WIDE, PHOTOS, LARGE) else ONE_OFF_QUERIES,
        "pool": load.pool,
    }
    if "scores" in needs:
        options["access"] = "scores"
    if "surrogate" in needs or (load in IMAGES and attack in ("guided", "substitute", "universal")):
        options["surrogate"] = model
    if "generator" in needs:
        options["generator"] = foolmeter.train_generator(
            load.pool[:2], model, method=attack, steps=1, eps=load.eps, quiet=True
        )
    peers = Peers(load)
    with torch.enable_grad():  # the first pass of each kind plans the convolutions
        model.network(peers.x[: peers.batch].clone().requires_grad_()).sum().backward()

    def ours():
        return {
            "flip_rate": foolmeter.audit(model, load.x, quiet=True, **options).runs[0].flip_rate
        }

    return {"foolmeter": ours} | peers.jobs(attack)


def cases():
    for attack in ATTACKS:
        loads = (*SIGNALS, *IMAGES) if attack in SHARED else EXTREMES
        for load in (MIDDLING, PHOTOS) if attack in VARIANTS else loads:
            if (attack, load) not in [
                ("transfer", MANY),
                ("guided", WIDE),
                ("white-box", MANY),
            ]:  # each takes a minute
                yield "attack", attack, load, partial(_jobs, attack, load)
