"""What an audit found, in plain words."""

from foolmeter.evaluation.gate import model_errors, why_inconclusive
from foolmeter.evaluation.results import AuditResults, RunResult, Size, WorstCaseAtEps
from foolmeter.report.wording import NORM_NAMES, eps_in_words, length, percent, size

NO_PROOF = "A failed attack proves no robustness: a stronger one may exist."
FAR_AHEAD = 0.2


def headline_case(results: AuditResults) -> WorstCaseAtEps | None:
    """Return the worst case at the largest eps, unless the audit is inconclusive."""
    return None if why_inconclusive(results) else results.worst_case[-1]


def findings(results: AuditResults) -> list[str]:
    """Return the verdict in sentences. The first can stand alone."""
    worst, clean, kind = headline_case(results), results.clean, results.data.kind
    if worst is None:
        verdict = f"The audit is inconclusive, because {why_inconclusive(results)}."
        return [verdict, *_references(results, results.undefended_runs[-1])]
    runs = [run for run in results.undefended_runs if run.eps_text == worst.eps_text]
    runs = [run for run in runs if run.attack in worst.attacks]
    best = max([run for run in runs if run.black_box] or runs, key=lambda run: run.success or 0)
    sentences = [*filter(None, [ceiling_warning(results)]), _headline(worst, runs, results)]
    sentences += filter(None, [half_fall(results)])
    if (robust := worst.robust_balanced_accuracy) is not None:
        at_most = worst.robust_balanced_accuracy_at_most or robust
        before = percent(clean.balanced_accuracy)
        change = "stays at" if before == percent(robust) else f"falls from {before} to"
        sentences.append(
            f"Balanced accuracy {change} {percent(robust)}, counting an input only if it is right "
            "before and after every attack."
            + f" With the untested ones, it could be {percent(at_most)}."
            * (at_most > robust)
        )
    if best.success and best.black_box and best.attack != "noise":
        does = "succeeds on" if best.is_targeted else "changes"
        sentences.append(
            f"The strongest single attack, {best.attack}, {does} {percent(best.success)} "
            f"with {_cost(best)}."
        )
    medians = [run.smallest.median for run in runs if run.smallest and run.black_box]
    if results.threat.minimise and (found := [one for one in medians if one]):
        least = length(min(found), results, worst.norm)
        sentences.append(
            f"Half of the {kind} are fooled by {NORM_NAMES[worst.norm]} {least} or less."
        )
    return sentences + _halving(runs) + _references(results, worst)


def ceiling_warning(results: AuditResults) -> str | None:
    """Return a sentence to open with, if a white box outside the verdict does far more harm."""
    if (worst := headline_case(results)) is None:
        return None
    least = results.fail_under or 0
    for run in results.undefended_comparisons:
        if run.black_box or run.eps_text != worst.eps_text or run.success is None:
            continue
        robust, verdict = run.robust_balanced_accuracy or 0, worst.robust_balanced_accuracy or 0
        would_fail = not run.untested and robust < least <= verdict
        if would_fail or (run.success or 0) - (worst.success or 0) >= FAR_AHEAD:
            return (
                f"With the model's own gradients, an attacker succeeds on {percent(run.success)} "
                f"of the {results.data.kind}, against {percent(worst.success)} without "
                "them, so only the attacker's ignorance protects this model."
            )
    return None


def gate_message(results: AuditResults) -> str:
    """Say what ``--fail-under`` decided, and why."""
    if errors := model_errors(results):
        return f"The model failed on {errors:,} inputs, so it cannot pass --fail-under."
    if (worst := headline_case(results)) is None:
        return f"The audit is inconclusive, because {why_inconclusive(results)}. It does not pass."
    robust, least = worst.robust_balanced_accuracy or 0, results.fail_under or 0
    text = f"Robust balanced accuracy is {percent(robust)}, and {percent(least)} is required."
    if warning := ceiling_warning(results):
        return f"{warning} {text} Give --attack white-box to have the gate count those attacks."
    return f"{text} {NO_PROOF}" if robust >= least else text


def half_fall(results: AuditResults) -> str | None:
    """Say at which eps half of the right answers fall, if white box has found the distances."""
    run = results.ceiling
    if run is None or run.smallest is None or "half_fall_at" not in run.smallest:
        return None
    answers = "answers" if results.clean.accuracy is None else "right answers"
    if (eps := run.smallest.half_fall_at) is None:
        return f"Gradients found no perturbation of any size for half of the {answers}."
    return f"Under gradients, half of the {answers} fall at {eps_in_words(eps, run, results)}."


def _headline(worst: WorstCaseAtEps, runs: list[RunResult], results: AuditResults) -> str:
    """Set the attacker who can only query beside the ceiling, or else give whichever there is."""
    count, kind, rate = results.clean.n, results.data.kind, percent(worst.success)
    inputs = f"{count:,} {kind.removesuffix('s' * (count == 1))}"
    does = f"changes {rate} of this model's predictions on {inputs}"
    if worst.is_targeted:
        does = f"makes this model answer {results.threat.target} on {rate} of the other {kind}"
    does += f", with perturbations within {size(worst, results)}"
    if any(not run.black_box for run in runs):
        querying = [run.success or 0 for run in runs if run.black_box and run.attack != "noise"]
        beside = f" By queries alone, it is {percent(max(querying))}." if querying else ""
        return f"An attacker with the model's gradients {does}.{beside}"
    if (ceiling := results.ceiling) is None or ceiling_warning(results):
        return f"An attacker {does}."
    return f"An attacker {does}. With the model's own gradients, it is {percent(ceiling.success)}."


def _cost(run: RunResult) -> str:
    once, each = run.queries.setup, run.queries.per_input_median
    parts = [f"{once:,} one-off queries"] if once else []
    if (mean := run.queries.per_input_mean) != each:
        parts.append(f"a median of {each:g} queries for each input (mean {mean:,.1f})")
    elif each:
        parts.append(f"{each:g} {'query' if each == 1 else 'queries'} for each input")
    return " and ".join(parts) or "no queries"


def _halving(runs: list[RunResult]) -> list[str]:
    learners = [run for run in runs if "queries_to_halve" in run]
    if not learners:
        return []
    needed = [run.queries_to_halve for run in learners if run.queries_to_halve]
    if needed:
        return [
            f"{min(needed):,} one-off queries are enough to halve the model's margin over chance."
        ]
    most = max(run.queries.setup for run in learners)
    return [f"{most:,} one-off queries were not enough to halve the model's margin over chance."]


def _references(results: AuditResults, at: Size) -> list[str]:
    sentences = []
    for run in results.undefended_runs + results.undefended_comparisons:
        if run.eps_text != at.eps_text or run.flip_rate is None:
            continue
        rate, does = percent(run.success), "succeeds on" if run.is_targeted else "changes"
        if run.attack == "noise":
            sentences.append(f"Random noise of the same size {does} {rate}.")
        elif not run.black_box:
            if headline_case(results) is None:
                sentences.append(f"White box, which has the model's own gradients, {does} {rate}.")
        elif run.limits != at.limits:
            sentences.append(f"Limited to {run.limits}, {run.attack} {does} {rate}.")
    if results.no_ceiling:
        sentences.append(f"There is no white-box ceiling, because {results.no_ceiling}")
    return sentences
