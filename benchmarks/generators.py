"""Judge the generators of ``generator_training.py`` on the evaluation images, on one thread.

The adversarial images are bounded and rounded to 8 bits as an audit does it, and every model runs
in float32. Its answers are kept in work/, so the run resumes if it is stopped.
"""

import json
import time
from functools import cache

import numpy as np
import torch
from common import WORK, data_path, paired_interval, record
from generator_training import STOPS, SURROGATE, snapshot

import foolmeter
from foolmeter.core import distortion
from foolmeter.core.eps import constraint_for
from foolmeter.core.files import atomic
from foolmeter.data.load import load_data
from foolmeter.evaluation.metrics import wilson
from foolmeter.targets.load import load_model
from foolmeter.targets.loading import Loading

MODELS = SURROGATE, "timm:resnet50.tv_in1k@224", "timm:vgg16.tv_in1k@224"
RUNS = (STOPS[-1], "5%"), (STOPS[-1], "10%"), (STOPS[0], "5%")
BATCH = 5


@cache
def evaluation():
    data = load_data(data_path("images/eval"))
    return data, data.read(range(len(data))).split(BATCH)


@cache
def images(steps=None, eps=None):
    """Return batches of the clean images, or of those that a generator makes at that bound."""
    data, batches = evaluation()
    if steps is None:
        return batches
    generator, bound = foolmeter.load_generator(snapshot(steps)), constraint_for(eps, "l2", data)
    return [bound.settle(x, generator.perturbation(x, bound)) for x in batches]


@torch.no_grad()
def answers(model, *run):
    path = WORK / "generators" / f"{' '.join(map(str, (model[5:], *run)))}.npy"
    if not path.exists():
        network = load_model(model, Loading(torch.device("cpu")))
        labels = torch.cat([network(x).argmax(1) for x in images(*run)])
        with atomic(path) as file:
            np.save(file, labels.numpy())
    return np.load(path)


def flips(model, *run):
    return (answers(model, *run) != answers(model)).astype(float)


def judged(steps, eps):
    sizes = [distortion.measure(*pair) for pair in zip(images(), images(steps, eps), strict=True)]
    row = {"steps": steps, "eps": eps} | distortion.summarise(
        {name: np.concatenate([size[name] for size in sizes]) for name in sizes[0]}
    )
    for model in MODELS:
        fooled = flips(model, steps, eps)
        row[model] = {"fooling": fooled.mean(), "interval": wilson(fooled.mean(), len(fooled))}
        print(steps, eps, model, f"{fooled.mean():.3f}", flush=True)
    return row


def milliseconds_per_image():
    """Time all of ``generator(image)``: the network, the bound and the rounding to 8 bits."""
    generator, times = foolmeter.load_generator(snapshot(STOPS[-1])), []
    for x in torch.cat(images()[:4]):
        started = time.process_time()
        generator(x)
        times.append(time.process_time() - started)
    return 1000 * np.median(times)


def main():
    torch.set_num_threads(1)
    figures = {"fooling": [judged(*run) for run in RUNS]}
    figures["gain_from_longer_training"] = {
        model: paired_interval(flips(model, *RUNS[0]) - flips(model, *RUNS[-1])) for model in MODELS
    }
    spent = np.cumsum([json.loads(snapshot(n).with_suffix(".json").read_text()) for n in STOPS])
    figures["training_seconds"] = dict(zip(STOPS, spent, strict=True))
    record("generators", figures | {"milliseconds_per_image": milliseconds_per_image()})


if __name__ == "__main__":
    main()
