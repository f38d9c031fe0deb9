"""What the full size of each reproduction would cost, from steps timed at the papers' own shapes.

Run papers.py first: the passes that early stopping takes, and the cost of ``substitute``, come from
its small EEG run. P-RGF is given the paper's mean queries, and the cap where it failed.
"""

import json
import math
import time
from statistics import fmean

import numpy as np
import torch
from common import WORK, data_path, record

from foolmeter.attacks.generative.training import GeneratorTraining, fit_generator
from foolmeter.core.constraints import Constraint
from foolmeter.core.streams import stream
from foolmeter.core.training import TrainingLength
from foolmeter.defences import ComDefend, Denoiser
from foolmeter.defences.schedule import DefenceTraining
from foolmeter.evaluation.surrogates import as_surrogate
from foolmeter.models.classifier import ARCHITECTURES
from foolmeter.models.fitting import BATCH, Schedule, fit
from foolmeter.options.reproduce import ReproduceOptions
from foolmeter.papers.eeg import protocol as eeg
from foolmeter.papers.eeg.published import NETWORKS
from foolmeter.papers.study import Study
from foolmeter.papers.wgap import protocol as wgap
from foolmeter.papers.wgap import published
from foolmeter.papers.wgap.setup import image_study
from foolmeter.papers.wgap.sources import read_images
from foolmeter.training import defence as defence_training
from foolmeter.training.generator_design import Design

# Shape, classes, epochs in groups A and B, the rarest class's share, and multi-division runs.
SETS = {
    "p300": ((32, 256), 2, 23_100, 3_300, 1 / 6, 40),
    "ern": ((56, 260), 2, 4_760, 680, 0.29, 120),
    "mi": ((22, 256), 4, 4_032, 1_152, 1 / 4, 36),
}
CLUSTER_CORES = 256


def seconds(job):
    started = time.process_time()
    job()
    return time.process_time() - started


def step_seconds(train, steps):
    """Time one step. The difference of two runs leaves out what is only done once."""
    train(1)
    return (seconds(lambda: train(1 + steps)) - seconds(lambda: train(1))) / steps


def small_run():
    """Return the mean passes up to the best weights, and substitute's seconds for each label."""
    folder = WORK / "papers/eeg"
    results, passes, pace = json.loads((folder / "results.json").read_text()), [], []
    for one in results["measurements"]:
        cell = json.loads(np.load(folder / one["file"])["record"].item())
        if one["method"] == "jacobian" and "first" in one:
            sizes = [one["first"] * share for share in (1, 2, 1.5, 2)]
            passes += [
                n / math.ceil(0.75 * size / BATCH)
                for n, size in zip(cell["steps"], sizes, strict=True)
            ]
        if one["method"] == "substitute" and one["paradigm"] == "mi":
            pace.append(cell["seconds"]["processor"] / cell["queries"])
    return fmean(passes) - eeg.SIZES["small"].patience, fmean(pace)


def eeg_tasks():
    """Yield each kind of task's count and seconds."""
    size, (to_best, per_label) = eeg.SIZES["full"], small_run()
    for shape, classes, group_a, group_b, rarest, runs in SETS.values():
        x, y, pace = torch.randn(BATCH, *shape), torch.arange(BATCH) % classes, []
        for name in NETWORKS:
            network = ARCHITECTURES[name](*shape, classes)
            pace.append(
                step_seconds(lambda n, m=network, e=(x, y): fit(m, e, Schedule(n), stream()), 10)
            )
        # Three quarters are trained on, and a pass over the rest costs a third as much each.
        per_epoch = [(to_best + size.patience) * (0.75 + 0.25 / 3) * step / BATCH for step in pace]
        curves = [sum(range(1, 2**size.doublings + 1)), 2 ** (size.doublings + 1) - 1]
        for one in per_epoch:
            yield runs + size.repeats, 0.8 * group_a * one
            for count, first in ((size.repeats, size.first), (runs, classes * rarest * group_b)):
                yield len(NETWORKS) * count, 6.5 * first * one
                yield count, 2 * first * per_label
            for firsts in curves:
                yield size.curve_repeats, firsts * size.curve_first * one


def wgap_tasks():
    size, cpu = wgap.SIZES["full"], torch.device("cpu")
    images = read_images((data_path("images/eval"),), "full", 0, own_models=False)
    study = image_study(Study(WORK, "full", 0, "cpu"), images, ReproduceOptions("wgap"))
    data, first = study.training, wgap.FIRST_MODEL
    checked, x, paces = study.checked(first), data.read(np.arange(4)), {}
    methods = [*wgap.PUBLISHED.values(), *(m for m in wgap.EQUAL.values() if m.recipe == "fast")]
    for method in methods:
        design = Design(
            method.method, method.recipe, method.level, "db2", method.mode, method.budget
        )
        training = GeneratorTraining(
            data, [as_surrogate(checked, None)], cpu, paper_budget=design.budget
        )
        plan, kind = (
            design.blueprint(data, data.shape, study.bound(wgap.EQUAL_L2)),
            (method.recipe, method.level, method.mode == "universal"),
        )
        if kind not in paces and method.recipe == "paper":
            paces[kind] = fit_generator(plan, training, TrainingLength(1)).training["seconds"]
        elif kind not in paces:
            paces[kind] = fit_generator(plan, training, TrainingLength(20)).training["seconds"] / 20
        yield 1, size.steps[method.recipe] * paces[kind]
    query = {}
    for name in ("denoiser", "comdefend"):
        defence = (ComDefend if name == "comdefend" else Denoiser)(size="published").spec(data)
        training = DefenceTraining(
            data, Constraint(data.domain, "linf", 8 / 255), TrainingLength(3), cpu
        )
        hardened = defence_training.train_defence(defence, checked, training)
        yield 1, size.steps[name] * hardened.history["seconds"] / 3
        query[name] = seconds(lambda front=hardened.front: front(x[:1]))
    with torch.no_grad():
        plain = {name: seconds(lambda m=study.model(name): m(x)) / len(x) for name in study.models}  # noqa: B008
    for column in (*study.models, *wgap.DEFENCES):
        each = plain.get(column, plain[first]) + query.get(column, 0)
        yield (
            len(methods) + 3,
            size.images * each * (size.votes if column == "randomization" else 1),
        )
        if column != "comdefend":
            won = published.PRGF_SUCCESS[column] / 100
            yield (
                size.searched,
                each * (won * published.PRGF_QUERIES[column] + (1 - won) * size.queries),
            )


if __name__ == "__main__":
    torch.set_num_threads(1)
    figures = {}
    for paper, tasks in {"eeg": list(eeg_tasks()), "wgap": list(wgap_tasks())}.items():
        total, longest = (
            sum(n * each for n, each in tasks) / 3600,
            max(each for _, each in tasks) / 3600,
        )
        figures[paper] = {
            "core_hours": total,
            "longest_task_hours": longest,
            f"hours_on_{CLUSTER_CORES}_cores": total / CLUSTER_CORES + longest,
        }
    print(figures)
    record("full_cost", figures)
