"""The folder and settings of a reproduction, and how one cell of it is run and stored."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from foolmeter import __version__
from foolmeter.core.keys import key_of
from foolmeter.core.records import Arrays, Record
from foolmeter.core.streams import seeded, stream
from foolmeter.runtime.devices import choose_device
from foolmeter.runtime.journal import Journal
from foolmeter.runtime.store import Store

CellResult = tuple[Record, Arrays]
# A cell is given the worker's copy of the study, which may be of a subclass.
Cell = Callable[[Any, Journal], CellResult]


@dataclass
class Study:
    """A reproduction's folder and settings. Each worker holds a copy."""

    root: Path
    size: str
    seed: int
    device_name: str | None

    @cached_property
    def store(self) -> Store:
        return Store(self.root, shared=True)

    @cached_property
    def device(self) -> torch.device:
        return choose_device(self.device_name)

    def name(self, kind: str, *parts: object) -> str:
        """Return a cell's name. ``parts`` must be everything that its result depends on."""
        return f"cells/{kind}-{key_of(__version__, self.seed, *parts)}"

    def cell(self, name: str, work: Cell) -> Record:
        """Do ``work`` unless it is stored already, and return its record with its time."""

        def stored(journal: Journal) -> Arrays:
            started = time.process_time()
            with seeded(stream(name)):
                record, arrays = work(self, journal)
            cost = {"wall": 0.0, "processor": time.process_time() - started}
            record["seconds"] = cost | record.get("seconds", {})
            return arrays | {"record": np.array(json.dumps(record))}

        finished = self.store.task(name, stored)
        record = json.loads(finished.read(without="X")["record"].item())
        record["seconds"]["wall"] = finished.journal.seconds
        return record | {"file": finished.name}
