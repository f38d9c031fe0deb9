"""Take each input's worst outcome over several attacks, and judge each defence by that."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.runs import FinishedRun
from foolmeter.core.constraints import Constraint
from foolmeter.core.entries import Counts
from foolmeter.core.records import FAILED, Rows
from foolmeter.evaluation.gate import too_many_untested
from foolmeter.evaluation.results import DefenceResult, DefenceVerdict, SubjectResult, WorstCase
from foolmeter.evaluation.untested import UNTESTED

MASKING_GAP = 0.03
RADIUS_SLACK = 1 + 1e-5


@dataclass
class WorstOutcomes:
    """Each input's worst outcome over some runs, at one eps.

    An attacker who may use that eps may also use less, so every flip that these runs found within
    it counts, on their curves too. An input is robust only if each run at this very eps tested it.
    A comparison, which the user did not ask for, can only add flips.
    """

    runs: list[FinishedRun]
    eps_text: str
    model: AuditedModel

    @property
    def at_eps(self) -> list[FinishedRun]:
        return [done for done in self.runs if done.run.eps_text == self.eps_text]

    def overall(self) -> WorstCase:
        """Return the figures over all inputs."""
        metrics = self.model.metrics
        flipped = metrics.flipped([*self._afters, *self._others])
        errors, untested = count_doubts(self._required, flipped)
        figures = metrics.worst_case(self._afters, self._others, self._untested)
        attacks = [done.run.name for done in self.at_eps]
        return WorstCase(attacks=attacks, errors=errors, untested=untested, **figures)

    def by_subject(self) -> Iterator[SubjectResult]:
        """Yield the clean and worst-case figures of each subject, if subjects are known."""
        subjects = self.model.data.subjects
        for name in sorted(set([] if subjects is None else subjects.tolist()), key=_natural):
            mask = subjects == name
            metrics = self.model.metrics.only(mask)
            afters, others = ([one[mask] for one in part] for part in (self._afters, self._others))
            worst = metrics.worst_case(afters, others, self._untested[mask])
            yield SubjectResult(subject=name, **metrics.clean(), **worst)

    @property
    def _required(self) -> list[FinishedRun]:
        return [done for done in self.at_eps if not done.run.comparison] or self.at_eps

    @cached_property
    def _afters(self) -> list[Rows]:
        return [done.after if done.shards else self.model.before for done in self._required]

    @cached_property
    def _untested(self) -> np.ndarray:
        everyone = np.ones(len(self.model.before), dtype=bool)
        return np.any([one.untested if one.shards else everyone for one in self._required], axis=0)

    @cached_property
    def _others(self) -> list[Rows]:
        bound = self.model.radii(self.at_eps[0].run.constraint) * RADIUS_SLACK
        return [
            np.where(self.model.radii(constraint) <= bound, after, FAILED)
            for done in self.runs
            for constraint, after in self._predictions(done)
        ]

    def _predictions(self, done: FinishedRun) -> Iterator[tuple[Constraint, Rows]]:
        if done.shards:
            yield done.run.constraint, done.after
        for factor, sampled in done.by_eps.items():
            after = np.full_like(self.model.before, FAILED)
            after[self.model.curve_positions] = sampled
            yield done.run.constraint.scaled(factor), after


def count_doubts(runs: list[FinishedRun], flipped: np.ndarray) -> tuple[int, Counts]:
    """Of the inputs that are not ``flipped``, count the errors, and the untested by reason."""
    reasons, errors = np.full(len(flipped), "", dtype=object), np.zeros_like(flipped)
    for done in runs:
        own = done.column("untested") if done.shards else "not_mounted"
        reasons = np.where(reasons == "", own, reasons)
        errors |= done.column("status") == "error" if done.shards else done.learnt.with_errors
    counts = Counter(reasons[~flipped].tolist())
    return int((errors & ~flipped).sum()), Counts(
        **{one: counts[one] for one in UNTESTED if counts[one]}
    )


def defence_result(model: AuditedModel, runs: list[FinishedRun]) -> DefenceResult:
    """Judge one defence by the runs behind it, or else the model as it was given."""
    is_random = model.defence is not None and model.votes > 1
    sizes = dict.fromkeys(done.run.eps_text for done in runs)
    return DefenceResult(
        name=model.defence,
        clean=model.clean,
        single_query=model.metrics.run(model.single_answers) if is_random else None,
        seconds_per_input=model.seconds_per_input,
        verdicts=[_verdict(model, runs, text) for text in sizes],
    )


def masked_by(runs: list[FinishedRun], eps_text: str) -> str | None:
    """Name the black-box attack that beats white box, if one does. The gradients then mislead."""
    counted = [
        one for one in _without_variants(runs) if one.shards and one.run.eps_text == eps_text
    ]
    rates = [(float((one.column("status") == "fooled").mean()), one.run) for one in counted]
    ceilings = [rate for rate, run in rates if not run.black_box and not run.replayed]
    others = [(rate, run.name) for rate, run in rates if run.black_box]
    if not ceilings or not others:
        return None
    rate, name = max(others)
    return name if rate - max(ceilings) > max(MASKING_GAP, 1.5 / len(counted[0].after)) else None


def _verdict(model: AuditedModel, runs: list[FinishedRun], eps_text: str) -> DefenceVerdict:
    runs = _without_variants(runs)
    unaware = [r for r in runs if r.run.replayed or not (r.run.defence or r.run.comparison)]
    cases = {"unaware": WorstOutcomes(unaware, eps_text, model).overall()}
    if afresh := [done for done in runs if not done.run.replayed]:
        repeated = {done.run.name for done in afresh}
        aware = afresh + [done for done in unaware if done.run.name not in repeated]
        cases["aware"] = WorstOutcomes(aware, eps_text, model).overall()

    def gravity(name: str) -> tuple[bool, float, float]:
        case = cases[name]
        untested = too_many_untested(case, len(model.before))
        return untested, case.success or 0, -(case.robust_balanced_accuracy or 0)

    return DefenceVerdict(
        eps_text=eps_text,
        unaware=cases["unaware"],
        aware=cases.get("aware"),
        headline=max(reversed(cases), key=gravity),
        masked_by=masked_by(runs, eps_text),
    )


def _without_variants(runs: list[FinishedRun]) -> list[FinishedRun]:
    """Leave out the black-box runs that were added under further limits."""
    return [done for done in runs if not (done.run.comparison and done.run.black_box)]


def _natural(name: str) -> tuple[int, str]:
    return len(name), name
