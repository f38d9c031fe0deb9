"""Spend an attack's one-off queries on a substitute, and store and read the result."""

import json
from dataclasses import dataclass, field

import numpy as np
import torch

from foolmeter.attacks.resources import AttackerResources, Learner, Snapshot
from foolmeter.core.errors import AttackError
from foolmeter.core.oracle import Oracle
from foolmeter.core.records import Arrays
from foolmeter.core.streams import stream
from foolmeter.core.tensor_files import prefixed, under
from foolmeter.runtime.store import Finished


@dataclass
class Learnt:
    """What an attack's one-off queries gave.

    Attributes:
        key: The name of the stored task.
        snapshots: The substitute at several budgets, the whole budget last.
        queries: The one-off queries that were spent.
        seconds: The time that the learning took.
        failure: Why no substitute could be trained, if none could.
        with_errors: Whether the model failed on any of the queries.
    """

    key: str = ""
    snapshots: list[Snapshot] = field(default_factory=list)
    queries: int = 0
    seconds: float = 0.0
    failure: str | None = None
    with_errors: bool = False

    @property
    def last(self) -> Snapshot | None:
        return self.snapshots[-1] if self.snapshots else None

    @classmethod
    def read(cls, task: Finished) -> "Learnt":
        """Read what `learn` made."""
        arrays = task.read()
        queries, errors, failure, outlines = json.loads(arrays.pop("outline").item())
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        snapshots = [
            Snapshot(spent, under(f"{spent}/", tensors), counts, under(f"{spent}:", tensors))
            for spent, counts in outlines
        ]
        return cls(task.name, snapshots, queries, task.journal.seconds, failure, errors > 0)


def learn(learner: Learner, resources: AttackerResources, oracle: Oracle, seed: int) -> Arrays:
    """Train a substitute, and return its snapshots as arrays to store.

    Every learner gets the same random numbers, so rivals start from the same inputs and weights.
    """
    snapshots, failure = [], None
    try:
        snapshots = learner.learn(resources, oracle, stream(seed, "learn"))
    except AttackError as error:
        failure = str(error)
    outline = [
        oracle.spent,
        oracle.failures,
        failure,
        [[snapshot.queries, snapshot.counts] for snapshot in snapshots],
    ]
    arrays = {"outline": np.array(json.dumps(outline))}
    for snapshot in snapshots:
        tensors = prefixed(f"{snapshot.queries}/", snapshot.weights)
        tensors |= prefixed(f"{snapshot.queries}:", snapshot.examples)
        arrays |= {name: value.cpu().numpy() for name, value in tensors.items()}
    return arrays
