"""The one-off phase of an attack, as one stored task."""

import json
from dataclasses import dataclass, field

import numpy as np
import torch

from foolmeter.attacks.base import AttackerResources, Learner, Snapshot
from foolmeter.core.errors import AttackError
from foolmeter.core.oracle import Oracle
from foolmeter.core.records import Arrays
from foolmeter.core.streams import stream
from foolmeter.core.tensor_files import prefixed, under
from foolmeter.runtime.store import Finished


@dataclass
class Learnt:
    """The stages of a substitute, or why the attack could not be mounted."""

    key: str = ""
    snapshots: list[Snapshot] = field(default_factory=list)
    queries: int = 0
    seconds: float = 0.0
    failure: str | None = None
    with_errors: bool = False

    @classmethod
    def read(cls, task: Finished) -> "Learnt":
        arrays = task.read()
        queries, errors, failure, outlines = json.loads(arrays.pop("outline").item())
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        snapshots = [
            Snapshot(spent, under(f"{spent}/", tensors), counts, under(f"{spent}:", tensors))
            for spent, counts in outlines
        ]
        return cls(task.name, snapshots, queries, task.journal.seconds, failure, errors > 0)


def learn(learner: Learner, resources: AttackerResources, oracle: Oracle, seed: int) -> Arrays:
    """Every learner gets the same stream, so rivals start from the same inputs and weights."""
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
