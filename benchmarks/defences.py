"""What the defences achieve.

python benchmarks/defences.py [--only PATTERN] [--minutes N]

Run it with --only train first: the fgsm cell needs both networks.
"""

import time

import numpy as np
import torch
from common import WORK, data_path, record, run_cells

import foolmeter
from foolmeter.attacks.ascent import ONE_STEP, Goal
from foolmeter.core.eps import constraint_for
from foolmeter.core.streams import seeded, stream
from foolmeter.data.load import load_data
from foolmeter.defences.files import read_hardened
from foolmeter.defences.layers import JPEGLayer, RandomizationLayer
from foolmeter.targets.load import load_model
from foolmeter.targets.loading import Loading

INCEPTION, RESNET = "timm:inception_v3.tv_in1k@299", "timm:resnet18.a1_in1k@224"
TRAINED = "denoiser", "comdefend"
FOLDER = WORK / "defences"
VOTES = 3
CELLS = [
    *(("eeg", seed) for seed in range(5)),
    *(("train", name) for name in TRAINED),
    ("fgsm", 250),
    ("generator", 250),
]


def eeg(seed):
    """Harden EEGNet, and attack it afresh: by guided with scores, and by white box."""
    data, plain, hard = (
        data_path("eeg/motor2.npz"),
        *(FOLDER / f"{n}-{seed}.safetensors" for n in ("plain", "hard")),
    )
    if not plain.exists():
        foolmeter.train("eegnet", data, plain, seed=seed, quiet=True)
    started = time.perf_counter()
    foolmeter.harden(plain, data, "adversarial", hard, eps="0.05sd", seed=seed, quiet=True)
    figures = {"seconds": time.perf_counter() - started}
    attacks = {"plain": ["noise", "white-box"], "hardened": ["guided", "white-box"]}
    for name, model in {"plain": plain, "hardened": hard}.items():
        options = {
            "attack": attacks[name],
            "access": "scores",
            "eps": "0.05sd",
            "seed": seed,
        }
        report = foolmeter.audit(model, data, quiet=True, **options)
        figures[name] = {run.attack: run.flip_rate for run in report.runs}
        figures[name] |= {
            "clean": report.clean.balanced_accuracy,
            "robust": report.robust_balanced_accuracy,
        }
    return figures


def train(name):
    path = FOLDER / f"{name}.safetensors"
    done = foolmeter.harden(
        INCEPTION, data_path("images/train"), name, path, eps="4/255", limit=1, quiet=True
    )
    return done.hardened.history


def network(spec):
    return load_model(spec, Loading(torch.device("cpu"))).network


@torch.no_grad()
def oblivious(count, attacks, fronts):
    """Inception-v3 behind each front, on inputs made without knowing of it. A random one votes."""
    data, model, rows = load_data(data_path("images/eval")), network(INCEPTION), []
    truth = torch.tensor([int(data.classes.labels[number]) for number in data.y])
    for positions in np.array_split(np.arange(count), count // 5):
        x, row = data.read(positions), {}
        made = {name: attack(x) for name, attack in attacks.items()}
        for title, front in fronts.items():
            votes = VOTES if isinstance(front, RandomizationLayer) else 1

            def labels(batch, front=front, votes=votes):
                return sum(model(front(batch)).softmax(1) for _ in range(votes)).argmax(1)

            clean = labels(x)
            row[title, "accuracy"] = clean == truth[positions]
            row[title, "psnr"] = (
                -10 * (front(x) - x).square().mean((1, 2, 3)).clamp_min(1e-10).log10()
            )
            row |= {
                (title, name): labels(adversarial) != clean for name, adversarial in made.items()
            }
        rows.append(row)
    return {
        " / ".join(key): float(torch.cat([row[key] for row in rows]).float().mean())
        for key in rows[0]
    }


def fgsm(count):
    bound = constraint_for("4/255", "linf", load_data(data_path("images/eval")))

    def attack(scores):
        return lambda x: bound.settle(
            x, ONE_STEP([Goal(scores, torch.full((len(x),), -1))], x, bound, stream())
        )

    fronts = {"none": torch.nn.Identity(), "jpeg:75": JPEGLayer(75)}
    fronts |= {name: read_hardened(FOLDER / f"{name}.safetensors").front for name in TRAINED}
    return oblivious(
        count, {"own": attack(network(INCEPTION)), "resnet": attack(network(RESNET))}, fronts
    )


def generator(count):
    """It needs the generator of generator_training.py."""
    fast = foolmeter.load_generator(WORK / "generators/fast.safetensors")
    with seeded(stream()):
        return oblivious(
            count, {"fast": fast}, {"jpeg:75": JPEGLayer(75), "randomization": RandomizationLayer()}
        )


def run(kind, setting):
    return {"eeg": eeg, "train": train, "fgsm": fgsm, "generator": generator}[kind](setting)


if __name__ == "__main__":
    done = {
        f"{kind} {setting}": found
        for (kind, setting), found in run_cells("defences", CELLS, run, __doc__).items()
    }
    print(*done.items(), sep="\n")
    record("defences", done)
