"""Declare a reproduction's cells, run them on the workers, and look up their results."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from foolmeter.core.errors import FoolmeterError
from foolmeter.core.records import Record
from foolmeter.papers.study import Cell, Study
from foolmeter.runtime.graph import Ending, Job
from foolmeter.runtime.pools import run_jobs
from foolmeter.runtime.worker_config import WorkerConfig


class Grid:
    """A set of cells. A cell is one stored task, such as training a network or attacking it.

    A cell that is added twice runs once, so several others can share a trained network.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self._cells: dict[str, tuple[int, str, Job]] = {}
        self._endings: dict[str, Ending] = {}

    def add(self, name: str, title: str, work: Cell, *after: str, priority: int = 0) -> str:
        """Add a cell that starts once the cells named in ``after`` have ended, and return its name.

        Cells of higher ``priority`` start sooner, so that no long one is left until the end.
        """
        job = Job(name, partial(Study.cell, name=name, work=work), after)
        self._cells.setdefault(name, (-priority, title, job))
        return name

    def run(self, worker_config: WorkerConfig) -> None:
        """Run every cell that is not stored yet. One that fails does not stop the others."""
        jobs = [job for _, _, job in sorted(self._cells.values(), key=lambda cell: cell[0])]
        study = self.study
        self._endings = run_jobs(
            jobs,
            partial(replace, replace(study)),
            worker_config,
            study.device,
            study.root,
            go_on=True,
        )

    def __getitem__(self, name: str) -> Record | None:
        """Return a cell's record, or None if it failed."""
        return self._endings[name].value

    def summary(self) -> Record:
        """Return the number of cells, why any failed, and each kind's processor time."""
        failures, seconds = [], Counter[str]()
        for name, (_, title, _) in self._cells.items():
            if (record := self[name]) is not None:
                seconds[Path(name).name.rpartition("-")[0]] += record["seconds"]["processor"]
                continue
            error = self._endings[name].error
            kind = "" if isinstance(error, FoolmeterError) else f"{type(error).__name__}: "
            failures.append({"cell": title, "reason": f"{kind}{error}"})
        return {"tasks": len(self._cells), "failures": failures, "seconds": dict(seconds)}
