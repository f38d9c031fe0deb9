"""Attack a trained target and score the result, with the query meter and judge of an audit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import nn

from foolmeter.attacks.base import Attack, Batch
from foolmeter.attacks.resources import AttackerResources, Snapshot
from foolmeter.attacks.substitute.labelled import Labelled
from foolmeter.attacks.substitute.loop import Extraction
from foolmeter.core.constraints import Constraint
from foolmeter.core.meter import Meter
from foolmeter.core.oracle import Oracle
from foolmeter.core.records import Arrays, Record
from foolmeter.core.samples import Samples
from foolmeter.core.streams import stream
from foolmeter.data.load import load_data
from foolmeter.evaluation.exhibits import exhibit, gather
from foolmeter.evaluation.judge import Judge
from foolmeter.evaluation.metrics import Metrics
from foolmeter.models.classifier import load_classifier
from foolmeter.papers.eeg.methods import EarlyStopped, PublishedQueries
from foolmeter.papers.eeg.protocol import PARADIGMS, SIZES, Trial
from foolmeter.papers.study import Study
from foolmeter.runtime.journal import Journal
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
        """Return the name of the cell that trains it, or of another ``kind`` that attacks it."""
        size, trial = SIZES[study.size], replace(self.trial, data=replace(self.trial.data, name=""))
        attacking = () if kind == "target" else (size.substitutes, size.first, size.curve_first)
        return study.name(kind, trial, self.network, size.targets, attacking, *parts)

    def file(self, study: Study) -> Path:
        return study.root / f"models/{Path(self.name(study)).name}.safetensors"

    def parts(self, study: Study) -> tuple[Samples, Samples, Samples]:
        return self.trial.parts(_data(study.root / self.trial.data.file), study.seed)


class TargetEvaluation:
    """A trained target with its test epochs, and with group B as the attacker's own epochs."""

    def __init__(self, target: Target, study: Study, journal: Journal) -> None:
        _, self.test, self.group_b = target.parts(study)
        network = load_classifier(target.file(study)).requires_grad_(False).to(study.device)
        reading = known_reading(load_model(network, Loading(study.device)), self.test, ())
        self.meter, self._seed = Meter(reading, journal), target.name(study)
        self.paradigm = PARADIGMS[target.trial.data.paradigm]
        self.constraint = Constraint(self.test.domain, "linf", self.paradigm.eps)
        pool = replace(self.group_b, y=None)
        self.resources = AttackerResources(
            replace(self.test, y=None), study.device, pool, white_box=network
        )
        self.metrics = Metrics(self._labels(self.test).cpu().numpy(), self.test.y)

    def first_set(self, most: int | None) -> tuple[int, int]:
        """Return how many epochs of each class S0 may have, and the size of S0 that results."""
        labels = self._labels(self.group_b)
        each = len(labels) if most is None else max(2, most // self.resources.n_classes)
        return each, len(Labelled(labels, labels).balanced(each))

    def learn(
        self, kind: EarlyStopped, method: str, each: int, per_round: int, budgets: list[int]
    ) -> tuple[Extraction, list[Snapshot]]:
        """Train a substitute, keeping its weights after S0 and after each of ``budgets``."""
        labelled = len(self.group_b)
        plan = PublishedQueries(method, labelled, each, per_round, self.paradigm.spread)
        extraction = Extraction(kind, plan, stops=tuple(labelled + more for more in budgets))
        oracle = Oracle(self.meter, "labels", extraction.stops[-1])
        resources = replace(self.resources, audited=replace(self.group_b, y=None), white_box=None)
        return extraction, extraction.learn(resources, oracle, stream(self._seed, "learn"))

    def score(self, attack: Attack, substitute: nn.Module | None = None) -> Record:
        """Return the accuracy, balanced accuracy and flip rate of the test epochs under attack."""
        after = np.concatenate([shard["after"] for shard in self._shards(attack, substitute)])
        figures = self.metrics.run(after)
        return {name: figures[name] for name in FIGURES}

    def exhibit(self, attack: Attack, substitute: nn.Module) -> Arrays:
        """Return the example epoch and the mean spectrograms for Figs. 2 and 3."""
        names = [name.strip(".").casefold() for name in self.test.domain.ch_names]
        channel = names.index("fz") if "fz" in names else None
        return exhibit(*gather(self._shards(attack, substitute), self.test), None, channel)

    def _labels(self, data: Samples) -> torch.Tensor:
        batches = (data.read(rows).to(self.resources.device) for rows in data.batches())
        return torch.cat([Judge(self.meter).predict(x) for x in batches])

    def _shards(self, attack: Attack, substitute: nn.Module | None) -> Iterator[Arrays]:
        """Attack the test epochs away from the target's own labels, as in equation 5."""
        rng, device = stream(self._seed, "attack"), self.resources.device
        resources = replace(self.resources, substitute=substitute)
        perturb = attack.prepare(resources, self.constraint, rng)
        for rows in self.test.batches():
            x, before = (
                self.test.read(rows).to(device),
                torch.tensor(self.metrics.before[rows], device=device),
            )
            outcomes = Judge(self.meter).decide(
                x,
                perturb(Batch(x, before, self.constraint, resources, rng)),
                self.constraint,
                before,
                rng,
            )
            yield outcomes | {"index": self.test.rows[rows]}
