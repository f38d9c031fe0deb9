"""Judge the generators of ``generator_training.py`` and the controls on the evaluation images.

Each set of adversarial images is made once, bounded and rounded to 8 bits as an audit's judge does
it, and shown to every model. Images and answers are kept in work/, so the run resumes if stopped.
"""

from functools import cache, partial

import numpy as np
import torch
from common import HERE, WORK, data_path, median_seconds, record
from generator_training import BOUND, STOPS, SURROGATE, snapshot
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

import foolmeter
from foolmeter.core import distortion, wavelets
from foolmeter.core.eps import constraint_for
from foolmeter.core.files import atomic
from foolmeter.core.samples import to_stored, to_tensor
from foolmeter.core.streams import gaussian_like, stream
from foolmeter.data.load import load_data
from foolmeter.evaluation.metrics import wilson
from foolmeter.report.drawing import house_style
from foolmeter.targets.load import load_model
from foolmeter.targets.loading import Loading

TARGETS = "timm:resnet50.tv_in1k@224", "timm:vgg16.tv_in1k@224"
MODELS = SURROGATE, *TARGETS
ALL, FOR_CURVES, FOR_ZERO, BATCH = 250, 80, 10, 5
IN_FULL = ("fast", 2), ("fast", 30), ("paper", 40)


@cache
def setting():
    data = load_data(data_path("images/eval"))
    return data, constraint_for(BOUND["eps"], BOUND["norm"], data)


def control(name, x, constraint, rng):
    if name in ("clean", "zero"):
        return torch.zeros_like(x)
    if name == "noise":
        return constraint.draw(x, rng)
    if name == "random details":  # equal energy in each of the levels that our generator writes
        details = wavelets.decompose(x, 4).details
        details = [gaussian_like(band, rng) * 2**j for j, band in enumerate(details)]
    else:  # the two finest levels are taken away, as far as the bound allows
        details = [-band for band in wavelets.decompose(x, 2).details]
    return constraint.fill(x, wavelets.from_details(dict(enumerate(details, start=1)), x.shape))


def kept(name, make):
    path = WORK / "judged" / f"{name}.npz".replace("timm:", "")
    if not path.exists():
        arrays = make()
        with atomic(path) as file:
            np.savez(file, **arrays)
    return np.load(path)


def images(attack, count):
    """``attack`` is a control's name, or a recipe with its minutes of training."""

    def make():
        (data, constraint), rng, parts = setting(), stream(0), []
        generator = None if isinstance(attack, str) else foolmeter.load_generator(snapshot(*attack))
        for rows in np.arange(count).reshape(-1, BATCH):
            x = data.read(rows)
            change = (
                generator.perturbation(x, constraint)
                if generator
                else control(attack, x, constraint, rng)
            )
            adversarial = constraint.settle(x, change)
            parts.append({"X": to_stored(adversarial)} | distortion.measure(x, adversarial))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    return kept(name_of(attack), make)


def name_of(attack):
    return attack if isinstance(attack, str) else "{} {:g} min".format(*attack)


network = cache(partial(load_model, loading=Loading(torch.device("cpu"))))


@torch.no_grad()
def answers(model, attack, count):
    def make():
        batches = torch.from_numpy(images(attack, count)["X"]).split(BATCH)
        scores = [network(model)(to_tensor(batch.numpy())) for batch in batches]
        return {"labels": torch.cat(scores).argmax(1).numpy()}

    return kept(f"{name_of(attack)}, {model}", make)["labels"]


def judged(model, attack, count=ALL):
    flips = answers(model, attack, count) != answers(model, "clean", ALL)[:count]
    made = images(attack, count)
    row = {"model": model, "attack": name_of(attack), "images": count, "fooling": flips.mean()}
    row |= {"interval": wilson(flips.mean(), count), "on_first": flips[:FOR_CURVES].mean()}
    row |= distortion.summarise(
        {name: made[name] for name in ("relative_l2", "linf", "rms", "ssim")}
    )
    print(model, row["attack"], f"{row['fooling']:.3f}", flush=True)
    return row


def fooling():
    rows = [judged(model, attack) for attack in IN_FULL for model in MODELS]
    rows += [judged(model.replace("@224", "@299"), ("fast", 30)) for model in TARGETS]
    controls = "noise", "random details", "details set to zero"
    rows += [judged(model, name) for name in controls for model in TARGETS]
    rows += [judged(model, "zero", FOR_ZERO) for model in MODELS]
    others = [(r, m) for r, stops in STOPS.items() for m in stops if (r, m) not in IN_FULL]
    return rows + [judged(model, attack, FOR_CURVES) for attack in others for model in MODELS]


def milliseconds_per_image():
    """The whole of ``generator(images)``: the network, the bound and the rounding to 8 bits."""
    x = setting()[0].read(range(4))
    jobs = {r: partial(foolmeter.load_generator(snapshot(r, STOPS[r][-1])), x) for r in STOPS}
    return {name: 1000 * s / len(x) for name, s in median_seconds(jobs, rounds=3).items()}


def plot(rows):
    rates = {(row["model"], row["attack"]): row["on_first"] for row in rows}
    figure = Figure((8.4, 2.8))
    for axes, model in zip(figure.subplots(1, 3, sharey=True), MODELS, strict=True):
        for recipe in ("fast", "paper"):
            points = [rates[model, name_of((recipe, minutes))] for minutes in STOPS[recipe]]
            axes.plot(STOPS[recipe], points, marker="o", markersize=4, label=recipe)
        axes.set(xscale="log", ylim=(0, 1), xlabel="Minutes of training", title=model[5:])
        axes.set_xticks([0.5, 2, 10, 40], ["0.5", "2", "10", "40"])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid(axis="y", alpha=0.25)
    figure.axes[0].set_ylabel("Fooling ratio")
    figure.axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.axes[0].legend(loc="upper left", ncols=2)
    figure.savefig(HERE.parent / "docs/generators.png", dpi=110)


if __name__ == "__main__":
    found = fooling()
    record("generators", {"fooling": found, "milliseconds_per_image": milliseconds_per_image()})
    with house_style():
        plot(found)
