"""The per-input attacks against each other and against ART's, on the same inputs and eps.

python benchmarks/searches.py [--only PATTERN] [--minutes N]
"""

import time
from functools import cache

import numpy as np
import torch
from common import data_path, record, run_cells
from eeg_targets import REPORTED, everything, load_target

import foolmeter
from foolmeter.core.samples import to_stored
from foolmeter.data.load import load_data
from foolmeter.targets.load import load_model
from foolmeter.targets.loading import Loading

NETWORKS = {
    "resnet": "timm:resnet18.a1_in1k@224",
    "mobilenet": "timm:mobilenetv3_small_100.lamb_in1k@224",
}
IMAGES, SIDE, EPOCHS, BUDGET, ONE_OFF = 50, 224, 100, 1000, 1000
IMAGE_EPS = (0.001 * 3 * SIDE**2) ** 0.5
CELLS = [
    *(("scores", "resnet", name) for name in ("guided", "gfcs", "prgf")),
    *(("distortion", "mobilenet", name) for name in ("guided alone", "hopskipjump", "art")),
    *(
        ("labels", target, name)
        for target in REPORTED
        for name in ("guided", "hopskipjump", "art", "white-box")
    ),
    *(("square", "motor2-eegnet", name) for name in ("square", "art")),
    *(("overhead", "resnet", name) for name in ("hopskipjump", "square")),
]


@cache
def images():
    data = load_data(data_path("images/eval"))
    return to_stored(data.read(np.arange(IMAGES), (SIDE, SIDE)).clamp(0, 1))


def ours(model, network, data, **options):
    """One audit's figures, with the seconds spent inside ``network``."""
    starts, spans = [], []
    with (
        network.register_forward_pre_hook(lambda *_: starts.append(time.perf_counter())),
        network.register_forward_hook(lambda *_: spans.append(time.perf_counter() - starts[-1])),
    ):
        report = foolmeter.audit(model, data, quiet=True, **options)
    run, pace = report.runs[0], sum(spans) / report.queries_sent
    asked = run.queries.setup + run.queries.per_input_total
    figures = {name: run.get(name) for name in ("flip_rate", "seconds", "smallest", "queries")}
    curve = {point["queries"]: point["flip_rate"] for point in run.get("by_queries_per_input", [])}
    return figures | {"curve": curve, "model_seconds": pace * (asked + report.clean.n)}


def on_images(task, target, name):
    model = load_model(NETWORKS[target], Loading(torch.device("cpu")))
    if name == "art":
        from art_searches import hopskipjump

        return hopskipjump(model.network, images() / np.float32(255), "l2", BUDGET)
    options = {
        "attack": name.split()[0],
        "norm": "l2",
        "eps": IMAGE_EPS,
        "queries_per_input": BUDGET,
    }
    if name in ("guided", "gfcs", "prgf"):
        options["surrogate"] = next(spec for other, spec in NETWORKS.items() if other != target)
    options |= {"scores": {"access": "scores"}, "distortion": {"minimise": True}}.get(
        task, {"queries_per_input": 150}
    )
    if name == "square":
        options |= {"access": "scores", "eps": IMAGE_EPS / 8}
    if name == "prgf":  # only its median is compared, and its failures would take most of the time
        options["queries_per_input"] = 200
    return ours(model, model.network, images()[: 13 if task == "overhead" else None], **options)


def on_epochs(task, name, method):
    from art_searches import hopskipjump, square

    target = load_target(name)
    data = target.audited.take(
        np.arange(0, len(target.audited), len(target.audited) // EPOCHS)[:EPOCHS]
    )
    x = everything(data).numpy()
    if (task, method) == ("square", "art"):
        return square(target.scores, x, target.eps, BUDGET)
    if method == "art":
        found = hopskipjump(target.scores, x, "linf", BUDGET, target.eps)
        return found | {"flip_rate": float(np.mean(np.array(found["smallest"]) <= target.eps))}
    options = {
        "attack": method,
        "eps": [target.eps],
        "queries_per_input": BUDGET,
        "pool": target.pool,
    }
    if method == "guided":
        options |= {"queries": ONE_OFF, "queries_per_input": 100 - ONE_OFF // EPOCHS}
    return ours(
        target.model,
        target.model,
        data,
        access="scores" if task == "square" else "labels",
        **options,
    )


def run(task, target, name):
    return (on_images if target in NETWORKS else on_epochs)(task, target, name)


def summary(cell):
    """ART's lists of distances and queries are cut down to their medians."""
    if isinstance(cell.get("smallest"), list):
        return cell | {
            "smallest": {"median": np.median(cell["smallest"])},
            "queries": {"per_input_median": np.median(cell["queries"])},
        }
    return cell


if __name__ == "__main__":
    done = {
        " / ".join(cell): summary(found)
        for cell, found in run_cells("searches", CELLS, run, __doc__).items()
    }
    for title, figures in done.items():
        print(title, {name: value for name, value in figures.items() if name != "curve"})
    record("searches", done)
