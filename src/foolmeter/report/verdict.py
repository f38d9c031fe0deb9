"""What an audit found, in plain words."""

from foolmeter.core.records import Record
from foolmeter.report.defences import undefended
from foolmeter.report.wording import NORM_NAMES, length, percent, size

NO_PROOF = "A failed attack proves no robustness: a stronger one may exist."


def headline_case(results: Record) -> Record | None:
    """The worst case at the largest eps, unless there is none that says anything."""
    worst: Record | None = results["worst_case"][-1] if results["worst_case"] else None
    if worst is None or worst["flip_rate"] is None or worst["attacks"] == ["noise"]:
        return None
    return worst


def model_errors(results: Record) -> int:
    """The most inputs on which the model gave no answer, at any one eps."""
    return int(
        max(
            r["errors"] or 0
            for r in [results["clean"], *results["worst_case"], *undefended(results)["runs"]]
        )
    )


def findings(results: Record) -> list[str]:
    """The verdict. Its first sentence can stand alone."""
    results = undefended(results)
    worst, clean, kind = headline_case(results), results["clean"], results["data"]["kind"]
    if worst is None:
        failed = any(run["failure"] for run in results["runs"])
        why = "an attack could not be mounted" if failed else "no black-box attack was run"
        return [
            f"The audit is inconclusive, because {why}.",
            *_references(results, results["runs"][-1]),
        ]
    runs = [r for r in results["runs"] if r["eps_text"] == worst["eps_text"] and r["black_box"]]
    best = max(runs, key=lambda run: run["flip_rate"] or 0)
    sentences = [
        f"An attacker changes {percent(worst['flip_rate'])} of this model's predictions on "
        f"{clean['n']:,} {kind}, with perturbations within {size(worst, results)}."
    ]
    if worst["robust_balanced_accuracy"] is not None:
        sentences.append(
            f"Balanced accuracy falls from {percent(clean['balanced_accuracy'])} to "
            f"{percent(worst['robust_balanced_accuracy'])}, counting an input only if it is right "
            "before and after every attack."
        )
    if best["flip_rate"]:
        sentences.append(
            f"The strongest single attack, {best['attack']}, changes {percent(best['flip_rate'])} "
            f"with {_cost(best)}."
        )
    medians = [run["smallest"]["median"] for run in runs if "smallest" in run]
    if results["threat"].get("minimise") and (found := [one for one in medians if one]):
        least = length(min(found), results, worst["norm"])
        sentences.append(
            f"Half of the {kind} are fooled by {NORM_NAMES[worst['norm']]} {least} or less."
        )
    if aimed := [run["target_rate"] for run in runs if run.get("target_rate") is not None]:
        target = results["threat"]["target"]
        sentences.append(
            f"Up to {percent(max(aimed))} of the other inputs are turned into {target}."
        )
    return sentences + _halving(runs) + _references(results, worst)


def _cost(run: Record) -> str:
    once, each = run["queries"]["setup"], run["queries"]["per_input_median"]
    parts = [f"{once:,} one-off queries"] if once else []
    if (mean := run["queries"].get("per_input_mean", each)) != each:
        parts.append(f"a median of {each:g} queries for each input (mean {mean:,.1f})")
    elif each:
        parts.append(f"{each:g} {'query' if each == 1 else 'queries'} for each input")
    return " and ".join(parts) or "no queries"


def _halving(runs: list[Record]) -> list[str]:
    learners = [run for run in runs if "queries_to_halve" in run]
    if not learners:
        return []
    needed = [run["queries_to_halve"] for run in learners if run["queries_to_halve"]]
    if needed:
        return [
            f"{min(needed):,} one-off queries are enough to halve the model's margin over chance."
        ]
    most = max(run["queries"]["setup"] for run in learners)
    return [f"{most:,} one-off queries were not enough to halve the model's margin over chance."]


def _references(results: Record, at: Record) -> list[str]:
    sentences = []
    for run in results["runs"] + results["comparisons"]:
        if run["eps_text"] != at["eps_text"] or run["flip_rate"] is None:
            continue
        rate = percent(run["flip_rate"])
        if run["attack"] == "noise":
            sentences.append(f"Random noise of the same size changes {rate}.")
        elif not run["black_box"]:
            sentences.append(f"With the model's own gradients (white box), {rate} change.")
        elif run["limits"] != at["limits"]:
            sentences.append(f"Limited to {run['limits']}, {run['attack']} changes {rate}.")
    return sentences
