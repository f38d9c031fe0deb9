"""The work of the EEG grid: train a target, and attack it by each method."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from foolmeter.attacks.ascent import FGSM
from foolmeter.attacks.base import Attack, Kit, Stage
from foolmeter.attacks.references import Noise, WhiteBox
from foolmeter.attacks.registry import ATTACKS, Choices
from foolmeter.attacks.substitute.attack import ViaSubstitute
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.attacks.substitute.loop import FEWEST_QUERIES, Extraction
from foolmeter.core.constraints import Constraint
from foolmeter.core.journal import Journal
from foolmeter.core.oracle import Meter, Oracle
from foolmeter.core.records import Arrays, Record
from foolmeter.core.samples import Samples
from foolmeter.core.streams import seeded, stream
from foolmeter.data.load import load_data
from foolmeter.data.splits import shuffled
from foolmeter.evaluation.exhibits import exhibit, gather
from foolmeter.evaluation.judge import Judge
from foolmeter.evaluation.metrics import Scorecard
from foolmeter.models.classifier import Card, Classifier, load_classifier
from foolmeter.papers.eeg.methods import EarlyStopped, Plan, fit_as_published
from foolmeter.papers.eeg.protocol import PARADIGMS, ROUNDS, SIZES, Trial
from foolmeter.papers.study import Made, Study
from foolmeter.targets.load import load_model
from foolmeter.targets.loading import Loading
from foolmeter.targets.reading import known_reading

FIGURES = ("accuracy", "balanced_accuracy", "flip_rate")


@lru_cache(1)
def _data(file: Path) -> Samples:
    return load_data(file)


@dataclass(frozen=True)
class Target:
    """One trained classifier, which every cell that attacks it shares."""

    trial: Trial
    network: str

    def name(self, study: Study, kind: str = "target", *parts: object) -> str:
        data, size = self.trial.data, SIZES[study.size]
        trial = replace(self.trial, data=replace(data, name=""))
        grid = replace(size, repeats=0, divisions=0, curve_repeats=0)
        return study.name(kind, trial, self.network, grid, *parts)

    def file(self, study: Study) -> Path:
        return study.root / f"models/{Path(self.name(study)).name}.safetensors"

    def parts(self, study: Study) -> tuple[Samples, Samples, Samples]:
        return self.trial.parts(_data(study.root / self.trial.data.file), study.seed)


def train_target(target: Target, study: Study, journal: Journal) -> Made:
    """With the figures that need no substitute: clean, under noise, and under white-box FGSM."""
    learning, rng = target.parts(study)[0], stream(target.name(study))
    with seeded(rng):
        model = Classifier(Card.for_data(target.network, learning)).to(study.device)
    assert learning.y is not None
    order = shuffled(len(learning), rng)
    order = order[learning.y[order].argsort(kind="stable")]  # so that validation has every class
    x, y = (
        learning.read(order).to(study.device),
        torch.tensor(learning.y[order], device=study.device),
    )
    trained = fit_as_published(model, x, y, SIZES[study.size], rng)
    model.save(target.file(study))
    arena = _Arena(target, study, journal)
    return {
        "clean": arena.card.clean(),
        "noise": arena.score(Noise(), None),
        "white-box": arena.score(WhiteBox(FGSM), None),
        "steps": [trained.steps],
        "levelled": trained.levelled,
    }, {}


def attack_both_ways(
    target: Target, substitute: str, capped: bool, shown: bool, study: Study, journal: Journal
) -> Made:
    """One cell of Table I. Both methods start from one S0 and one pretrained substitute."""
    arena, size = _Arena(target, study, journal), SIZES[study.size]
    each, first = arena.first_set(size.first if capped else None)
    record: Record = {"labelled": len(arena.group_b), "first": first}
    student, arrays = EarlyStopped(substitute, size), {}
    for method in ("jacobian", "synthesis"):
        attack, stages = arena.learn(student, method, each, math.ceil(first / ROUNDS), [first])
        if student.pretrained is None:
            record["start"] = arena.score(attack, stages[0])
            student = replace(student, pretrained=stages[0].weights)
        record[method] = arena.score(attack, stages[-1])
    if shown:
        arrays = arena.exhibit(attack, stages[-1])
        if (maps := arrays.get("spectrograms")) is not None:
            record["amplitude"] = float(maps[2].mean() / maps[0].mean())
    return record | _training(student), arrays


def attack_our_way(target: Target, capped: bool, study: Study, journal: Journal) -> Made:
    """``substitute`` gets twice S0 in all, the least that the paper's methods can spend."""
    arena, attack = _Arena(target, study, journal), ATTACKS["substitute"](Choices(False))
    first = arena.first_set(SIZES[study.size].first if capped else None)[1]
    assert attack.learner is not None
    oracle = Oracle(arena.meter, "labels", max(2 * first, FEWEST_QUERIES))
    stages = attack.learner.learn(arena.kit, oracle, stream(target.name(study), "learn"))
    return {"substitute": arena.score(attack, stages[-1]), "queries": oracle.spent}, {}


def trace_curve(target: Target, method: str, study: Study, journal: Journal) -> Made:
    """One line of Fig. 1, where the substitute has the target's architecture."""
    arena, size = _Arena(target, study, journal), SIZES[study.size]
    each, first = arena.first_set(size.curve_first)
    budgets = [first * (2**power - 1) for power in range(1, size.doublings + 1)]
    student = EarlyStopped(target.network, size)
    attack, stages = arena.learn(student, method, each, first, budgets)
    points = [
        {"queries": stage.queries - len(arena.group_b)} | arena.score(attack, stage)
        for stage in stages[1:]
    ]
    return {"points": points} | _training(student), {}


def _training(student: EarlyStopped) -> Record:
    done = [asdict(one) for one in student.trainings]
    return {
        "steps": [one["steps"] for one in done],
        "levelled": all(one["levelled"] for one in done),
    }


class _Arena:
    """A trained target with its test epochs, behind the same meter and judge as in an audit."""

    def __init__(self, target: Target, study: Study, journal: Journal) -> None:
        _, self.test, self.group_b = target.parts(study)
        network = load_classifier(target.file(study)).requires_grad_(False).to(study.device)
        reading = known_reading(load_model(network, Loading(study.device)), self.test, ())
        self.meter, self._seed = Meter(reading, journal), target.name(study)
        self.paradigm = PARADIGMS[target.trial.data.paradigm]
        self.constraint = Constraint(self.test.domain, "linf", self.paradigm.eps)
        pool = replace(self.group_b, y=None)
        self.kit = Kit(replace(self.test, y=None), study.device, pool, white_box=network)
        self.card = Scorecard(self._labels(self.test).cpu().numpy(), self.test.y)

    def first_set(self, most: int | None) -> tuple[int, int]:
        """How many of each class S0 may have, and its size: that sets the budget, in the paper."""
        labels = self._labels(self.group_b)
        each = len(labels) if most is None else max(2, most // self.kit.n_classes)
        return each, len(Labelled(labels, labels).balanced(each))

    def learn(
        self, student: EarlyStopped, method: str, each: int, per_round: int, budgets: list[int]
    ) -> tuple[Attack, list[Stage]]:
        """The stages after S0 and after each of ``budgets`` further queries."""
        labelled = len(self.group_b)
        plan = Plan(method, labelled, each, per_round, self.paradigm.spread)
        extraction = Extraction(student, plan, stops=tuple(labelled + more for more in budgets))
        oracle = Oracle(self.meter, "labels", extraction.stops[-1])
        kit = replace(self.kit, audited=replace(self.group_b, y=None), white_box=None)
        return ViaSubstitute(extraction), extraction.learn(kit, oracle, stream(self._seed, "learn"))

    def score(self, attack: Attack, stage: Stage | None) -> Record:
        after = np.concatenate([shard["after"] for shard in self._shards(attack, stage)])
        figures = self.card.run(after)
        return {name: figures[name] for name in FIGURES}

    def exhibit(self, attack: Attack, stage: Stage) -> Arrays:
        names = [name.strip(".").casefold() for name in self.test.domain.ch_names]
        channel = names.index("fz") if "fz" in names else None
        return exhibit(*gather(self._shards(attack, stage), self.test), None, channel)

    def _labels(self, data: Samples) -> torch.Tensor:
        batches = (data.read(rows).to(self.kit.device) for rows in data.batches())
        return torch.cat([Judge(self.meter).predict(x) for x in batches])

    def _shards(self, attack: Attack, stage: Stage | None) -> Iterator[Arrays]:
        """UFGSM moves away from the target's own label, as in the paper's equation 5."""
        rng, device = stream(self._seed, "attack"), self.kit.device
        propose = attack.prepare(self.kit, stage, self.constraint, rng)
        for rows in self.test.batches():
            x, before = (
                self.test.read(rows).to(device),
                torch.tensor(self.card.before[rows], device=device),
            )
            outcomes = Judge(self.meter).decide(
                x, propose(x, before, rng), self.constraint, before, rng
            )
            yield outcomes | {"index": self.test.rows[rows]}
