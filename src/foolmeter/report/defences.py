"""What each defence did, in plain words."""

from foolmeter.evaluation.figures import Accuracies
from foolmeter.evaluation.gate import too_many_untested
from foolmeter.evaluation.results import AuditResults, DefenceResult, WorstCase
from foolmeter.report.wording import percent


def headline(entry: DefenceResult) -> WorstCase:
    """Return a defence's worse case at the largest eps."""
    return entry.verdicts[-1].worst


def clean(entry: DefenceResult) -> Accuracies:
    """Return its clean figures. A random defence is deployed without votes, so one query counts."""
    return entry.single_query or entry.clean


def milliseconds(entry: DefenceResult) -> str:
    return f"{1000 * entry.seconds_per_input:.3g} ms"


def findings(results: AuditResults) -> list[str]:
    """Return a sentence or two on each defence, at the largest eps."""
    if not results.defences:
        return []
    plain, *others = results.defences
    return [_finding(entry, plain) for entry in others]


def _finding(entry: DefenceResult, plain: DefenceResult) -> str:
    name, verdict = entry.name, entry.verdicts[-1]
    if any(too_many_untested(headline(one), one.clean.n) for one in (entry, plain)):
        return f"The verdict on {name} is inconclusive, because too many inputs are untested."
    rate, without, unaware = (
        percent(case.success) for case in (headline(entry), headline(plain), verdict.unaware)
    )
    what = "inputs reach the target" if headline(entry).is_targeted else "predictions change"
    text = f"Behind {name}, {rate} of {what}, against {without} without"
    if verdict.aware is None:
        text += ", but no attack that adapts to it was run."
    else:
        text += (
            "." if verdict.headline == "unaware" else f"; an attacker unaware of it gets {unaware}."
        )
    if (before := clean(plain).balanced_accuracy) is not None:
        text += (
            f" Clean balanced accuracy goes from {percent(before)} to "
            f"{percent(clean(entry).balanced_accuracy)}."
        )
    return text


def masking(results: AuditResults) -> list[str]:
    found = {"the model": next(filter(None, (w.masked_by for w in results.worst_case)), None)}
    for entry in results.defences[1:]:
        found[entry.name or ""] = next(filter(None, (v.masked_by for v in entry.verdicts)), None)
    return [
        f"The gradients of {name} are masked: {attack}, which cannot see them, beats white box. "
        "Stronger attacks than any here are likely to exist."
        for name, attack in found.items()
        if attack
    ]
