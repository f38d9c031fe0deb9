"""Worst cases over attacks; for a defence, against an unaware attacker and an aware one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.runner import Result
from foolmeter.auditing.trials import Trial
from foolmeter.core.constraints import Constraint
from foolmeter.core.records import FAILED, Record, Rows
from foolmeter.evaluation.gate import too_many_untested
from foolmeter.evaluation.metrics import Metrics
from foolmeter.evaluation.untested import UNTESTED

MASKING_GAP = 0.03
RADIUS_SLACK = 1 + 1e-5


def scorecard(bench: AuditedModel) -> Metrics:
    audited = bench.case.audited
    return Metrics(bench.before, audited.y, audited.subjects, bench.case.resources.target)


@dataclass
class WorstCase:
    """Each input's worst outcome over some runs, at one eps.

    An attacker who may use that eps may also use less, so every flip that these ``results`` found
    within it counts, on their curves too. An input is robust only if each run at this very eps
    tested it. A comparison, which the user did not ask for, can only add flips.
    """

    results: list[Result]
    eps_text: str
    bench: AuditedModel

    @property
    def group(self) -> list[Result]:
        """The runs at this eps."""
        return [result for result in self.results if result.run.eps_text == self.eps_text]

    def record(self) -> Record:
        card = scorecard(self.bench)
        flipped = card.flipped([*self._afters, *self._others])
        names = {"attacks": [result.run.name for result in self.group]}
        figures = card.worst_case(self._afters, self._others, self._untested)
        return names | doubt_record(self._required, flipped) | figures

    def among(self, mask: np.ndarray) -> Record:
        """The clean and worst-case figures of some of the inputs."""
        card = scorecard(self.bench).only(mask)
        afters, others = ([one[mask] for one in part] for part in (self._afters, self._others))
        return card.clean() | card.worst_case(afters, others, self._untested[mask])

    @property
    def _required(self) -> list[Result]:
        return [result for result in self.group if not result.run.comparison] or self.group

    @cached_property
    def _afters(self) -> list[Rows]:
        return [result.after if result.shards else self.bench.before for result in self._required]

    @cached_property
    def _untested(self) -> np.ndarray:
        everyone = np.ones(len(self.bench.before), dtype=bool)
        return np.any([one.untested if one.shards else everyone for one in self._required], axis=0)

    @cached_property
    def _others(self) -> list[Rows]:
        bound = self.bench.radii(self.group[0].run.constraint) * RADIUS_SLACK
        return [
            np.where(self.bench.radii(constraint) <= bound, after, FAILED)
            for result in self.results
            for constraint, after in self._predictions(result)
        ]

    def _predictions(self, result: Result) -> Iterator[tuple[Constraint, Rows]]:
        if result.shards:
            yield result.run.constraint, result.after
        for factor, sampled in result.by_eps.items():
            after = np.full_like(self.bench.before, FAILED)
            after[self.bench.curve_positions] = sampled
            yield result.run.constraint.scaled(factor), after


def doubt_record(results: list[Result], flipped: np.ndarray) -> Record:
    """Count the inputs that are not ``flipped`` and that one of these runs did not test."""
    reasons, errors = np.full(len(flipped), "", dtype=object), np.zeros_like(flipped)
    for result in results:
        own = result.column("untested") if result.shards else "not_mounted"
        reasons = np.where(reasons == "", own, reasons)
        errors |= result.column("status") == "error" if result.shards else result.learnt.with_errors
    counts = Counter(reasons[~flipped].tolist())
    untested = {reason: counts[reason] for reason in UNTESTED if counts[reason]}
    return {"errors": int((errors & ~flipped).sum()), "untested": untested}


def defence_record(trial: Trial) -> Record:
    """A trial without a name is the model as given, to set the others beside."""
    card = scorecard(trial.bench)
    sizes = dict.fromkeys(result.run.eps_text for result in trial.results)
    return {
        "name": trial.name or None,
        "clean": card.clean(),
        "seconds_per_input": trial.bench.seconds_per_input,
        "single_query": None if trial.single is None else card.run(trial.single),
        "verdicts": [{"eps_text": text} | _verdict(trial, text) for text in sizes],
    }


def _verdict(trial: Trial, eps_text: str) -> Record:
    results = [r for r in trial.results if not (r.run.comparison and r.run.black_box)]
    unaware = [r for r in results if r.run.replayed or not (r.run.defence or r.run.comparison)]
    cases = {"unaware": WorstCase(unaware, eps_text, trial.bench).record()}
    if afresh := [result for result in results if not result.run.replayed]:
        repeated = {result.run.name for result in afresh}
        aware = afresh + [result for result in unaware if result.run.name not in repeated]
        cases["aware"] = WorstCase(aware, eps_text, trial.bench).record()

    def gravity(name: str) -> tuple[bool, float, float]:
        case = cases[name]
        return (
            too_many_untested(case, len(trial.bench.before)),
            case.get("target_rate", case["flip_rate"]) or 0,
            -(case["robust_balanced_accuracy"] or 0),
        )

    at_eps = [result for result in results if result.run.eps_text == eps_text]
    headline, masked = max(reversed(cases), key=gravity), masked_by(at_eps, trial.bench)
    return {"aware": None, **cases, "headline": headline, "masked_by": masked}


def masked_by(results: list[Result], bench: AuditedModel) -> str | None:
    """The black-box attack that beats white box, if one does: the gradients then mislead."""
    done = [r for r in results if r.shards and not (r.run.comparison and r.run.black_box)]
    rates = [(float((r.column("status") == "fooled").mean()), r.run) for r in done]
    ceilings = [rate for rate, run in rates if not run.black_box and not run.replayed]
    others = [(rate, run.name) for rate, run in rates if run.black_box]
    if not ceilings or not others:
        return None
    rate, name = max(others)
    return name if rate - max(ceilings) > max(MASKING_GAP, 1.5 / len(bench.before)) else None
