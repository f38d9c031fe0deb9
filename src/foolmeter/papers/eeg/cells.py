"""The cells of the EEG reproduction, which train a target and attack it by each method."""

import math
from dataclasses import asdict, replace

import torch

from foolmeter.attacks.base import Threat
from foolmeter.attacks.noise import Noise
from foolmeter.attacks.substitute.attack import Substitute, ViaSubstitute
from foolmeter.attacks.substitute.loop import FEWEST_QUERIES
from foolmeter.attacks.white_box.attack import WhiteBox
from foolmeter.core.oracle import Oracle
from foolmeter.core.records import Record
from foolmeter.core.streams import seeded, stream
from foolmeter.data.splits import shuffled
from foolmeter.models.classifier import Card, Classifier
from foolmeter.models.fitting import predict
from foolmeter.papers.eeg.evaluation import Target, TargetEvaluation
from foolmeter.papers.eeg.methods import EarlyStopped, fit_as_published
from foolmeter.papers.eeg.protocol import ROUNDS, SIZES, TARGET_WAIT
from foolmeter.papers.study import CellResult, Study
from foolmeter.runtime.journal import Journal

# One signed step on a substitute, which is how the paper attacks with every one of them.
UFGSM = ViaSubstitute()
MOST_TRAININGS = 8


def train_target(target: Target, study: Study, journal: Journal) -> CellResult:
    """Train a target, and score it on clean epochs, under noise, and under white-box FGSM."""
    (learning, _, group_b), rng = target.parts(study), stream(target.name(study))
    assert learning.y is not None
    others = group_b.read(range(len(group_b))).to(study.device)
    # A target that gives all of group B one class has no boundary to learn, so it is trained anew.
    for _ in range(MOST_TRAININGS):
        with seeded(rng):
            model = Classifier(Card.for_data(target.network, learning)).to(study.device)
        order = shuffled(len(learning), rng)
        order = order[learning.y[order].argsort(kind="stable")]  # validation then has every class
        x = learning.read(order).to(study.device)
        y = torch.tensor(learning.y[order], device=study.device)
        trained = fit_as_published(model, x, y, SIZES[study.size].targets, TARGET_WAIT, rng)
        if len(predict(model, others).argmax(1).unique()) > 1:
            break
    model.save(target.file(study))
    evaluation = TargetEvaluation(target, study, journal)
    return {
        "clean": evaluation.metrics.clean().to_json(),
        "noise": evaluation.score(Noise()),
        "white-box": evaluation.score(WhiteBox(steps=1, momentum=0, margin=None)),
        "steps": [trained.steps],
        "levelled": trained.levelled,
    }, {}


def attack_as_published(
    target: Target, substitute: str, capped: bool, shown: bool, study: Study, journal: Journal
) -> CellResult:
    """Run both published methods from the same S0 and the same pretrained substitute.

    ``capped`` limits S0 as in the one-division experiment. ``shown`` keeps the figures' arrays.
    """
    evaluation, size = TargetEvaluation(target, study, journal), SIZES[study.size]
    each, first = evaluation.first_set(size.first if capped else None)
    record: Record = {"labelled": len(evaluation.group_b), "first": first}
    kind, arrays = EarlyStopped(substitute, size.substitutes), {}
    for method in ("jacobian", "synthesis"):
        learner, snapshots = evaluation.learn(
            kind, method, each, math.ceil(first / ROUNDS), [first]
        )
        start, end = (learner.restore(snapshots[n], evaluation.resources) for n in (0, -1))
        if kind.pretrained is None:
            record["start"] = evaluation.score(UFGSM, start)
            kind = replace(kind, pretrained=snapshots[0].weights)
        record[method] = evaluation.score(UFGSM, end)
    if shown:
        arrays = evaluation.exhibit(UFGSM, end)
        if (maps := arrays.get("spectrograms")) is not None:
            record["amplitude"] = float(maps[2].mean() / maps[0].mean())
    return record | _training(kind), arrays


def attack_with_substitute(
    target: Target, capped: bool, study: Study, journal: Journal
) -> CellResult:
    """Run ``substitute`` with twice S0 in queries, the least that the paper's methods spend."""
    evaluation, learner = (
        TargetEvaluation(target, study, journal),
        Substitute().learner(Threat(False)),
    )
    first = evaluation.first_set(SIZES[study.size].first if capped else None)[1]
    oracle = Oracle(evaluation.meter, "labels", max(2 * first, FEWEST_QUERIES))
    snapshots = learner.learn(evaluation.resources, oracle, stream(target.name(study), "learn"))
    substitute = learner.restore(snapshots[-1], evaluation.resources)
    return {"substitute": evaluation.score(Substitute(), substitute), "queries": oracle.spent}, {}


def trace_curve(target: Target, method: str, study: Study, journal: Journal) -> CellResult:
    """Measure one line of Fig. 1, where the substitute has the target's architecture."""
    evaluation, size = TargetEvaluation(target, study, journal), SIZES[study.size]
    each, first = evaluation.first_set(size.curve_first)
    budgets = [first * (2**power - 1) for power in range(1, size.doublings + 1)]
    kind = EarlyStopped(target.network, size.substitutes)
    learner, snapshots = evaluation.learn(kind, method, each, first, budgets)
    points = [
        {"queries": snapshot.queries - len(evaluation.group_b)}
        | evaluation.score(UFGSM, learner.restore(snapshot, evaluation.resources))
        for snapshot in snapshots[1:]
    ]
    return {"points": points} | _training(kind), {}


def _training(kind: EarlyStopped) -> Record:
    done = [asdict(one) for one in kind.trainings]
    return {
        "steps": [one["steps"] for one in done],
        "levelled": all(one["levelled"] for one in done),
    }
