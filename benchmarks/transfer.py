"""Compare `transfer` with torchattack's attacks at their defaults, in strength and processor time.

It needs ``pip install --no-deps torchattack``. Every attack gets the same frozen float32 surrogate,
one thread and the surrogate's own labels. Its images are bounded and rounded to 8 bits as an audit
does it. They are kept in work/, so the run resumes if it is stopped.
"""

import random
import time
from functools import cache

import numpy as np
import torch
import torchattack
from common import WORK, data_path, paired_interval, record

from foolmeter.attacks import Transfer
from foolmeter.attacks.base import Batch
from foolmeter.attacks.resources import AttackerResources
from foolmeter.core.eps import constraint_for
from foolmeter.core.files import atomic
from foolmeter.core.samples import to_stored, to_tensor
from foolmeter.core.streams import stream
from foolmeter.data.load import load_data
from foolmeter.evaluation.surrogates import as_surrogate, check_surrogate
from foolmeter.targets.load import load_model
from foolmeter.targets.loading import Loading

CPU = torch.device("cpu")
SMALL = f"{data_path('small/networks.py')}:"
MODELS = {
    "photographs": (
        "timm:resnet18.a1_in1k@224",
        "timm:resnet50.a1_in1k@224",
        "timm:convnext_tiny.fb_in1k@224",
        "timm:vit_small_patch16_224.augreg_in21k_ft_in1k@224",
    ),
    "32 px": (f"{SMALL}resnet20", f"{SMALL}resnet32", f"{SMALL}resnet56"),
}
# The number of images, and how many of them are attacked at once.
SIZES = {"photographs": (40, 4), "32 px": (200, 50)}
# BSR is so slow that it gets only the first images.
IMAGES_FOR_BSR = 24
ATTACKS = {"photographs": ("transfer", "BFA", "MIFGSM", "BSR"), "32 px": ("transfer", "MIFGSM")}
# BFA has no default layer for ResNet-18. For the other ResNets it takes the end of layer2.
BFA_LAYER = "module.body.1.layer2.1"


@cache
def model(name):
    return load_model(name, Loading(CPU))


@cache
def inputs(kind):
    if kind == "32 px":
        return load_data(data_path("small/cifar200.npz"))
    x = load_data(data_path("images/eval")).read(range(SIZES[kind][0]), (224, 224))
    return load_data(to_stored(x.clamp(0, 1)))


@cache
def surrogate(kind):
    checked = check_surrogate(model(MODELS[kind][0]), inputs(kind))
    checked.reading.model.network.requires_grad_(False)
    return as_surrogate(checked, checked.reading.model.classes or inputs(kind).classes)


def differentiable(x):
    """Stand in for the rivals' normalisation. BFA needs a graph despite the frozen weights."""
    return x if x.requires_grad else x.detach().requires_grad_()


def perturbation(kind, attack, x, labels, constraint, seed):
    own = surrogate(kind)
    if attack == "clean":
        return torch.zeros_like(x)
    if attack == "transfer":
        resources = AttackerResources(inputs(kind), CPU, surrogates=(own,))
        return Transfer().perturb(Batch(x, labels, constraint, resources, stream(seed)))
    for seed_with in (random.seed, np.random.seed, torch.manual_seed):
        seed_with(seed)
    settings = {"feature_layer_cfg": BFA_LAYER} if attack == "BFA" else {}
    rival = getattr(torchattack, attack)(own.network, differentiable, CPU, **settings)
    # BSR makes 20 copies of each image, and runs fastest on one image at a time.
    size = 1 if attack == "BSR" else len(x)
    parts = zip(x.split(size), labels.split(size), strict=True)
    return torch.cat([rival(part.clone(), y).detach() for part, y in parts]) - x


def crafted(kind, attack, start):
    """Return one batch of adversarial images, with the processor time that it took."""
    path = WORK / "transfer" / f"{kind} {attack} {start}.npz"
    if not path.exists():
        data = inputs(kind)
        x, constraint = (
            data.read(start + np.arange(SIZES[kind][1])),
            constraint_for("8/255", "linf", data),
        )
        with torch.no_grad():
            labels = surrogate(kind).scores(x).argmax(1)
        started = time.process_time()
        change = perturbation(kind, attack, x, labels, constraint, start)
        seconds = time.process_time() - started
        with atomic(path) as file:
            np.savez(file, X=to_stored(constraint.settle(x, change)), seconds=seconds)
    return np.load(path)


@cache
def answers(kind, attack):
    """Return the targets' labels ``(targets, images)``, and the seconds for each image."""
    count, size = SIZES[kind]
    count = IMAGES_FOR_BSR if attack == "BSR" else count
    batches = [crafted(kind, attack, start) for start in range(0, count, size)]
    with torch.no_grad():
        labels = [
            torch.cat([model(name)(to_tensor(batch["X"])).argmax(1) for batch in batches])
            for name in MODELS[kind][1:]
        ]
    return torch.stack(labels).numpy(), sum(float(batch["seconds"]) for batch in batches) / count


def judged(kind, attack):
    count = answers(kind, attack)[0].shape[1]
    clean = answers(kind, "clean")[0][:, :count]
    flips, ours = (answers(kind, one)[0][:, :count] != clean for one in (attack, "transfer"))
    names = [name.rpartition(":")[2] for name in MODELS[kind][1:]]
    row = {"inputs": kind, "attack": attack, "images": flips.shape[1]}
    row |= {"fooling": dict(zip(names, flips.mean(1), strict=True))}
    row |= {"average": paired_interval(flips.mean(0)), "seconds": answers(kind, attack)[1]}
    if attack != "transfer":
        row["transfer_minus_this"] = paired_interval(ours.mean(0) - flips.mean(0))
    print(row, flush=True)
    return row


if __name__ == "__main__":
    torch.set_num_threads(1)
    record("transfer", {"rows": [judged(k, attack) for k in ATTACKS for attack in ATTACKS[k]]})
