"""Whether an audit is conclusive, and whether it passes ``--fail-under``. It needs only results."""

from foolmeter.core.errors import listed
from foolmeter.evaluation.metrics import at_chance
from foolmeter.evaluation.results import AuditResults, WorstCase, WorstCaseAtEps
from foolmeter.evaluation.untested import UNTESTED

# With no limit to compare with, an audit is inconclusive once more than this share is untested.
MOST_UNTESTED = 0.1


def too_many_untested(worst: WorstCase, count: int) -> bool:
    """Return whether a worst case over ``count`` inputs rests on too few of them to stand."""
    untested = sum(worst.untested.values())
    return worst.flip_rate is None or untested > MOST_UNTESTED * count


def why_inconclusive(results: AuditResults) -> str | None:
    """Say why an audit has no verdict, in a clause that follows "because", or return None."""
    worst = results.worst_case[-1] if results.worst_case else None
    if worst is None or worst.attacks == ["noise"]:
        return "no attack was run, only the control"
    if results.model.depends_on_others:
        return UNTESTED["depends_on_others"]
    clean, least = results.clean, results.fail_under
    none_tested = sum(worst.untested.values()) == clean.n
    if least is None or none_tested or worst.flip_rate is None:
        return _untested(worst, results) if too_many_untested(worst, clean.n) else None
    if (
        (worst.robust_balanced_accuracy or 0)
        < least
        <= (worst.robust_balanced_accuracy_at_most or 0)
    ):
        return _untested(worst, results)
    if lost := results.data.lost_classes:
        return (
            f"none of the audited {results.data.kind} is of the class {listed(lost, 5)}. "
            "Raise --limit, or give the attacker a --pool, so that every class is audited"
        )
    if clean.chance == 1:
        return "the data has only one class, on which a constant answer would be perfect"
    return "the model cannot be told from chance on the clean inputs" if at_chance(clean) else None


def model_errors(results: AuditResults) -> int:
    """Return the most inputs that the model's failures left without an outcome in one run."""
    counts = [one.errors or 0 for one in (results.clean, *results.undefended_runs)]
    return max(counts + [worst.errors for worst in results.worst_case])


def passed(results: AuditResults) -> bool | None:
    """Return whether the audit shows that the model meets its limit. It is None if none was set."""
    if results.fail_under is None:
        return None
    if why_inconclusive(results) or model_errors(results):
        return False
    return bool((results.worst_case[-1].robust_balanced_accuracy or 0) >= results.fail_under)


def _untested(worst: WorstCaseAtEps, results: AuditResults) -> str:
    counts = worst.untested or {"not_mounted": results.clean.n}
    return (
        f"{sum(counts.values()):,} of the {results.clean.n:,} {results.data.kind} are "
        f"untested: {UNTESTED[max(counts, key=counts.__getitem__)]}"
    )
