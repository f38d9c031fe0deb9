"""How figures and names are written, on the page and in the terminal alike."""

import math
from collections.abc import Mapping
from typing import Any

from foolmeter.core.records import Arrays
from foolmeter.evaluation.results import (
    AuditResults,
    Described,
    RunResult,
    Size,
)

NORM_NAMES = {"linf": "L∞", "l2": "L2"}
PHASES = {
    "checks": "Checks on the model",
    "clean": "Judge: clean inputs",
    "setup": "Attacks: one-off queries",
    "per_input": "Attacks: per-input queries",
    "decisions": "The model's decisions, where its scores take a separate call",
    "judging": "Judge: adversarial inputs, with those for the curves",
    "white_box": "White-box reference: gradient passes",
    "figures": "Figures: passes through the model's layers",
    "retries": "Retries, and rows that filled a server's fixed batch",
}
STOPS = {
    "fooled": "fooled",
    "budget": "out of queries",
    "flat_scores": "flat scores",
    "no_start": "nowhere to start",
    "model_error": "model error",
}


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}%"


def interval(record: Mapping[str, Any], name: str) -> str:
    bounds = record.get(f"{name}_interval")
    return "" if bounds is None else f"{100 * bounds[0]:.0f}–{100 * bounds[1]:.0f}"


def unit_of(results: Described) -> str:
    return str(results.data.unit or "").replace("uV", "µV")


def readable_unit(results: Described) -> tuple[float, str]:
    """Return a factor for the data's values, and their unit after it. Volts become microvolts."""
    return (1e6, "µV") if results.data.unit == "V" else (1.0, unit_of(results))


def amount(value: float, results: Described) -> str:
    factor, unit = readable_unit(results)
    return f"{factor * value:.3g} {unit}".rstrip()


def size(record: Size, results: AuditResults) -> str:
    """Write an eps as the user wrote it, with its norm, and in the data's units if that differs."""
    text = f"{NORM_NAMES[record.norm]} {record.eps_text}"
    if record.relative:
        return f"{text} of each input's norm"
    if record.eps_text[-1].isalpha() and (
        record.norm == "l2" or not record.eps_text.endswith(("uV", "µV"))
    ):
        return f"{text} ({amount(record.eps, results)})"
    return text if record.eps_text[-1].isalpha() else f"{text} {unit_of(results)}".rstrip()


def length(value: float | None, results: AuditResults, norm: str) -> str:
    """Write the norm of a perturbation, in grey levels where that is usual."""
    if value is None:
        return "–"
    if results.data.kind == "images" and norm == "linf":
        return f"{255 * value:.3g}/255"
    return amount(value, results)


def eps_in_words(eps: float, size: Size, results: AuditResults) -> str:
    """Write an eps in the terms of a run's own, and for epochs in standard deviations as well."""
    if size.relative:
        return f"{100 * eps:.3g}% of their {NORM_NAMES[size.norm]} norm"
    text = "an L2 norm of " * (size.norm == "l2") + length(eps, results, size.norm)
    if not results.data.std:
        return text
    values = math.prod(results.data.shape) if size.norm == "l2" else 1
    return f"{text}, or {eps / (results.data.std * values**0.5):.2g}sd"


def eps_axis(size: Size, results: AuditResults) -> tuple[float, str]:
    """Return a factor for values of eps on a plot, and the label of that axis."""
    scale, unit = readable_unit(results)
    if size.relative:
        scale, unit = 100, "% of each input's norm"
    elif results.data.kind == "images" and size.norm == "linf":
        scale, unit = 255, "grey levels"
    return scale, f"{NORM_NAMES[size.norm]} eps ({unit or 'data units'})"


def run_name(run: RunResult) -> str:
    return f"{run.attack}, {run.limits}" if run.limits else str(run.attack)


def all_runs(results: AuditResults) -> list[RunResult]:
    """Return runs and comparisons by eps: the control first, then the attacks, then the ceiling."""
    sizes = list(dict.fromkeys(run.eps_text for run in results.undefended_runs))
    attacks = list(dict.fromkeys(run.attack for run in results.undefended_runs if run.black_box))
    attacks.sort(key=lambda name: name != "noise")

    def place(run: RunResult) -> tuple[int, int]:
        rank = attacks.index(run.attack) if run.black_box else len(attacks)
        return sizes.index(run.eps_text), rank

    return sorted(results.undefended_runs + results.undefended_comparisons, key=place)


def class_name(results: Described, number: int) -> str:
    return "no answer" if number < 0 else str(results.classes.names[number])


def outcome(results: Described, exhibit: Arrays, row: int) -> str:
    before, after = (class_name(results, exhibit[when][row]) for when in ("before", "after"))
    return f"“{before}” {'holds' if before == after else f'becomes “{after}”'}"
