"""Worst cases over attacks; for a defence, against an unaware attacker and an aware one."""

from foolmeter.core.records import Record, Rows
from foolmeter.evaluation.metrics import Scorecard
from foolmeter.jobs.bench import Bench
from foolmeter.jobs.runner import Result
from foolmeter.jobs.trials import Trial

MASKING_GAP = 0.03


def scorecard(bench: Bench) -> Scorecard:
    audited = bench.case.audited
    return Scorecard(bench.before, audited.y, audited.subjects, bench.case.kit.target)


def afters(group: list[Result]) -> list[Rows]:
    """No predictions at all where an attack failed: the rest alone would give false comfort."""
    return [] if any(r.failure for r in group) else [r.column("after") for r in group]


def worst_case(group: list[Result], card: Scorecard) -> Record:
    found = afters(group)
    figures = card.worst_case(found) if found else dict.fromkeys(card.worst_case([card.before]))
    return {"attacks": [result.run.name for result in group]} | figures


def defence_record(trial: Trial) -> Record:
    """A trial without a name is the model as given, to set the others beside."""
    card, results = scorecard(trial.bench), trial.results
    sizes = dict.fromkeys(result.run.eps_text for result in results)
    return {
        "name": trial.name or None,
        "clean": card.clean(),
        "seconds_per_input": trial.bench.seconds_per_input,
        "single_query": None if trial.single is None else card.run(trial.single),
        "verdicts": [
            {"eps_text": text} | _verdict([r for r in results if r.run.eps_text == text], card)
            for text in sizes
        ],
    }


def _verdict(results: list[Result], card: Scorecard) -> Record:
    unaware = [r for r in results if r.run.replayed or not (r.run.defence or r.run.comparison)]
    afresh = [
        r for r in results if not r.run.replayed and not (r.run.comparison and r.run.black_box)
    ]
    cases = {"unaware": worst_case(unaware, card)}
    if afresh:
        repeated = {result.run.name for result in afresh}
        cases["aware"] = worst_case(
            afresh + [r for r in unaware if r.run.name not in repeated], card
        )

    def gravity(name: str) -> tuple[bool, float, float]:
        case = cases[name]
        return (
            case["flip_rate"] is None,
            case["flip_rate"] or 0,
            -(case["robust_balanced_accuracy"] or 0),
        )

    headline = max(reversed(cases), key=gravity)
    return {"aware": None, **cases, "headline": headline, "masked_by": masked_by(results, card)}


def masked_by(results: list[Result], card: Scorecard) -> str | None:
    """The black-box attack that beats white box, if one does: the gradients then mislead."""
    done = [r for r in results if not r.failure and not (r.run.comparison and r.run.black_box)]
    rates = [(card.run(r.column("after"))["flip_rate"] or 0, r.run) for r in done]
    ceilings = [rate for rate, run in rates if not run.black_box and not run.replayed]
    others = [(rate, run.name) for rate, run in rates if run.black_box]
    if not ceilings or not others:
        return None
    rate, name = max(others)
    return name if rate - max(ceilings) > max(MASKING_GAP, 1.5 / len(card.before)) else None
