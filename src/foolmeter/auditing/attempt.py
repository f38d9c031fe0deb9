"""One attack, from one stage of its learning, under one constraint: its work on a batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from foolmeter.attacks.base import Proposer, Snapshot
from foolmeter.attacks.references import WhiteBox
from foolmeter.attacks.search.attack import Memory, Search
from foolmeter.attacks.search.state import SearchState, Stop
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.plan import Run
from foolmeter.core.keys import key_of
from foolmeter.core.oracle import Oracle
from foolmeter.core.records import FAILED, Arrays
from foolmeter.core.streams import stream
from foolmeter.evaluation.judge import Judge
from foolmeter.evaluation.untested import Doubts
from foolmeter.runtime.journal import Journal

STOP_NAMES = np.array([stop.name.lower() for stop in Stop])


@dataclass
class Attempt:
    bench: AuditedModel
    run: Run
    learnt_key: str
    snapshot: Snapshot | None
    learnt_with_errors: bool = False

    @property
    def asks_label(self) -> bool:
        return self.run.attack.asks_label and self.bench.options.queries_per_input > 0

    @cached_property
    def key(self) -> str:
        run, resources, options = self.run, self.bench.resources, self.bench.options
        searches = run.searches
        means: list[object] = [self.learnt_key, self.snapshot and self.snapshot.queries]
        if searches or "surrogate" in run.attack.needs:
            means.append([one.key for one in resources.surrogates])
        if searches or "generator" in run.attack.needs:
            means.append(resources.generator and resources.generator.key)
        if searches:
            means += [options.queries_per_input, resources.pool and resources.pool.key]
        settings = run.attack, run.constraint, resources.target, self.asks_label, options.seed
        return key_of(self.bench.key, means, *settings)

    def shard(self, number: int, show: Callable[[float], None], journal: Journal) -> Arrays:
        """One batch's adversarial inputs and outcomes."""
        bench = self.bench
        x, options, clean = bench.read(number), bench.options, bench.clean_labels(number)
        oracle = Oracle(bench.meter(journal), options.access, 0, options.queries_per_input, clean)
        doubts: Doubts = {}
        if self.run.searches:
            rows, doubts = self._search(
                number, x, oracle, journal, lambda done: show((number + done) / len(bench.batches))
            )
        else:
            told = oracle.labels(x, torch.arange(len(x))) if self.asks_label else None
            if told is not None:
                bench.confirm(number, told)
            rows = self._propose(number, x, told, journal)
        could_move = (self.run.constraint.radius(x).flatten() > 0).cpu().numpy()
        on_target = rows["before"] == bench.resources.target
        doubts["no_perturbation"] = (rows["linf"] == 0) & could_move & ~on_target
        doubts["model_error"] = oracle.failed_by_input.numpy() | self.learnt_with_errors
        rows["queries"] = oracle.spent_by_input.numpy()
        return bench.conclude(number, rows, doubts, self.key)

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
    ) -> tuple[Arrays, Doubts]:
        """Batches go in order, and what each has learnt is stored for the next before it ends."""
        bench, attack, constraint = self.bench, self.run.attack, self.run.constraint
        assert isinstance(attack, Search)
        rng, memory = stream(bench.options.seed, "batch", number), self._memory(number - 1, x)
        state = SearchState(
            x,
            oracle,
            constraint,
            bench.resources,
            rng,
            attack.reads_scores,
            "scores" in attack.needs,
            show,
        )
        bench.confirm(number, state.labels)
        attack.search(state, self.snapshot, memory)
        if attack.remembers:
            arrays = {name: value.cpu().numpy() for name, value in memory.items()}
            bench.store.put(f"tasks/memory-{self.key}-{number}", arrays)
        judge = bench.judge(journal)
        rows = judge.decide(x, state.best, constraint, bench.clean_labels(number), rng)
        found = {"fooled_at": state.fooled_at, "smallest": _confirmed(state, judge, rows["after"])}
        rows |= {name: values.cpu().numpy() for name, values in found.items()}
        stop = STOP_NAMES[state.endings().cpu().numpy()]
        # A search that tried its own guesses has run, unless nothing fooled the model at any size.
        stuck = (rows["linf"] == 0) | ~np.isfinite(rows["smallest"]).any()
        doubts = {
            "flat_scores": (stop == "flat_scores") & (stuck | ("scores" in attack.needs)),
            "no_start": (stop == "no_start") & stuck,
            "unconfirmed": (rows["fooled_at"] > 1) & (bench.votes == 1),
        }
        return rows | {"radius": state.bound.cpu().numpy(), "stop": stop}, doubts

    def _memory(self, number: int, like: Tensor) -> Memory:
        arrays = self.bench.store.get(f"tasks/memory-{self.key}-{number}")
        return {name: torch.from_numpy(value).to(like.device) for name, value in arrays.items()}

    @cached_property
    def _proposer(self) -> Proposer:
        rng = stream(self.bench.options.seed, "prepare")
        return self.run.attack.prepare(
            self.bench.resources, self.snapshot, self.run.constraint, rng
        )

    def _white_box(self, journal: Journal) -> Proposer:
        """The one attack that is handed the model itself. Its rows are counted all the same."""
        case = self.bench.case
        reading = case.checked.reading

        def scores(x: Tensor) -> Tensor:
            assert reading.model.network is not None
            journal.enter(phase="white_box", rows=len(x))
            return reading.log_probabilities(reading.model.network(x))

        resources = replace(case.resources, white_box=scores)
        attack = self.run.attack
        if isinstance(attack, WhiteBox) and not case.checked.scores_agree:
            # The scores do not say where this model's boundary is, so no margin is enough.
            attack = WhiteBox(replace(attack.ascent, enough=None))
        return attack.prepare(resources, None, self.run.constraint, stream())


def _confirmed(state: SearchState, judge: Judge, after: np.ndarray) -> Tensor:
    """The sizes of the smallest perturbations that fooled, where the judge sees them fool too.

    It has seen those within eps already. The size is infinite where there is none, and NaN for an
    input that was on target from the start.
    """
    answers = torch.from_numpy(after).to(state.labels, copy=True)
    beyond = state.smallest.isfinite() & (state.fooled_at == 0)
    sent = state.constraint.domain.storable(state.x[beyond] + state.best[beyond])
    answers[beyond] = judge.predict(sent, "judging")
    return state.smallest.where(state.fools(answers), torch.inf).where(
        ~state.clean.fooled, torch.nan
    )
