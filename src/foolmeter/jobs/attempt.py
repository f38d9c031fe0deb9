"""One attack, from one stage of its learning, under one constraint: its work on a batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from foolmeter.attacks.base import Proposer, Stage
from foolmeter.attacks.search.attack import Memory, Search
from foolmeter.attacks.search.hunt import Hunt, Stop
from foolmeter.core.journal import Journal
from foolmeter.core.keys import key_of
from foolmeter.core.oracle import Oracle
from foolmeter.core.records import FAILED, Arrays
from foolmeter.core.streams import stream
from foolmeter.evaluation.judge import status
from foolmeter.jobs.bench import Bench
from foolmeter.jobs.plan import Run

STOP_NAMES = np.array([stop.name.lower() for stop in Stop])


@dataclass
class Attempt:
    bench: Bench
    run: Run
    learnt_key: str
    stage: Stage | None

    @property
    def asks_label(self) -> bool:
        return self.run.attack.asks_label and self.bench.options.queries_per_input > 0

    @cached_property
    def key(self) -> str:
        run, kit, options = self.run, self.bench.case.kit, self.bench.options
        searches = run.searches
        means: list[object] = [self.learnt_key, self.stage and self.stage.queries]
        if searches or "surrogate" in run.attack.needs:
            means.append([one.key for one in kit.surrogates])
        if searches or "generator" in run.attack.needs:
            means.append(kit.generator and kit.generator.key)
        if searches:
            means += [options.queries_per_input, kit.pool and kit.pool.key]
        settings = run.attack, run.constraint, kit.target, self.asks_label, options.seed
        return key_of(self.bench.key, means, *settings)

    def shard(self, number: int, show: Callable[[float], None], journal: Journal) -> Arrays:
        """One batch's adversarial inputs and outcomes."""
        bench = self.bench
        x, options = bench.read(number), bench.options
        oracle = Oracle(bench.meter(journal), options.access, 0, options.queries_per_input, len(x))
        if self.run.searches:
            rows = self._search(
                number, x, oracle, journal, lambda done: show((number + done) / len(bench.batches))
            )
        else:
            told = oracle.labels(x, torch.arange(len(x))) if self.asks_label else None
            if told is not None:
                bench.confirm(number, told)
            rows = self._propose(number, x, told, journal)
        return bench.with_inputs(number, rows | {"queries": oracle.spent_by_input.numpy()})

    def after(self, journal: Journal, number: int) -> np.ndarray:
        """One batch's share of a point on a curve. It reuses the labels that its run paid for."""
        x = self.bench.read(number)
        told = self.bench.clean_labels(number) if self.asks_label else None
        return self._propose(number, x, told, journal)["after"]

    def _propose(self, number: int, x: Tensor, told: Tensor | None, journal: Journal) -> Arrays:
        clean, rng = (
            self.bench.clean_labels(number),
            stream(self.bench.options.seed, "batch", number),
        )
        if not self.run.black_box:
            change = self._white_box(journal)(x, clean, rng)
        else:
            change = self._proposer(
                x, torch.full_like(clean, FAILED) if told is None else told, rng
            )
        return self.bench.judge(journal).decide(x, change, self.run.constraint, clean, rng)

    @torch.no_grad()
    def _search(
        self,
        number: int,
        x: Tensor,
        oracle: Oracle,
        journal: Journal,
        show: Callable[[float], None],
    ) -> Arrays:
        """Batches go in order, and what each has learnt is stored for the next before it ends."""
        bench, attack, constraint = self.bench, self.run.attack, self.run.constraint
        assert isinstance(attack, Search)
        rng, memory = stream(bench.options.seed, "batch", number), self._memory(number - 1, x)
        hunt = Hunt(x, oracle, constraint, bench.case.kit, rng, attack.reads_scores, show)
        bench.confirm(number, hunt.labels)
        attack.search(hunt, self.stage, memory)
        if attack.remembers:
            arrays = {name: value.cpu().numpy() for name, value in memory.items()}
            bench.store.put(f"tasks/memory-{self.key}-{number}", arrays)
        rows = bench.judge(journal).decide(
            x, hunt.best, constraint, self.bench.clean_labels(number), rng
        )
        # An input that could not be attacked has not held.
        rows["after"][(hunt.stop == Stop.MODEL_ERROR).cpu().numpy()] = FAILED
        rows["status"] = status(rows["before"], rows["after"])
        found = {"fooled_at": hunt.fooled_at, "smallest": hunt.smallest, "radius": hunt.bound}
        rows |= {name: values.cpu().numpy() for name, values in found.items()}
        return rows | {"stop": STOP_NAMES[hunt.endings().cpu().numpy()]}

    def _memory(self, number: int, like: Tensor) -> Memory:
        arrays = self.bench.store.get(f"tasks/memory-{self.key}-{number}")
        return {name: torch.from_numpy(value).to(like.device) for name, value in arrays.items()}

    @cached_property
    def _proposer(self) -> Proposer:
        rng = stream(self.bench.options.seed, "prepare")
        return self.run.attack.prepare(self.bench.case.kit, self.stage, self.run.constraint, rng)

    def _white_box(self, journal: Journal) -> Proposer:
        """The one attack that is handed the model itself. Its rows are counted all the same."""
        case = self.bench.case
        reading = case.examined.reading

        def scores(x: Tensor) -> Tensor:
            assert reading.model.network is not None
            journal.enter(phase="white_box", rows=len(x))
            return reading.log_probabilities(reading.model.network(x))

        kit = replace(case.kit, white_box=scores)
        return self.run.attack.prepare(kit, None, self.run.constraint, stream())
