"""What each defence did, in plain words, and the results as they are without any."""

from foolmeter.core.records import Record
from foolmeter.evaluation.gate import too_many_untested
from foolmeter.report.wording import percent, success


def undefended(results: Record) -> Record:
    """The results with only the runs on the model as given. The others go under ``behind``."""
    if "behind" in results:
        return results
    every = results["runs"] + results["comparisons"]
    plain = {
        part: [run for run in results[part] if not run["defence"]]
        for part in ("runs", "comparisons")
    }
    return {"defences": []} | results | plain | {"behind": [run for run in every if run["defence"]]}


def headline(entry: Record, index: int = -1) -> Record:
    verdict = entry["verdicts"][index]
    return dict(verdict[verdict["headline"]])


def clean(entry: Record) -> Record:
    """A random defence is deployed without the judge's votes, so a single query counts."""
    return dict(entry["single_query"] or entry["clean"])


def milliseconds(entry: Record) -> str:
    return f"{1000 * entry['seconds_per_input']:.3g} ms"


def findings(results: Record) -> list[str]:
    """At the largest eps."""
    if not results["defences"]:
        return []
    plain, *others = results["defences"]
    return [_finding(entry, plain) for entry in others]


def _finding(entry: Record, plain: Record) -> str:
    name, verdict = entry["name"], entry["verdicts"][-1]
    if any(too_many_untested(headline(one), one["clean"]["n"]) for one in (entry, plain)):
        return f"The verdict on {name} is inconclusive, because too many inputs are untested."
    rate, without, unaware = (
        percent(success(case)) for case in (headline(entry), headline(plain), verdict["unaware"])
    )
    what = "inputs reach the target" if "target_rate" in headline(entry) else "predictions change"
    text = f"Behind {name}, {rate} of {what}, against {without} without"
    if verdict["aware"] is None:
        text += ", but no attack that adapts to it was run."
    else:
        text += (
            "."
            if verdict["headline"] == "unaware"
            else f"; an attacker unaware of it gets {unaware}."
        )
    if (before := clean(plain)["balanced_accuracy"]) is not None:
        text += (
            f" Clean balanced accuracy goes from {percent(before)} to "
            f"{percent(clean(entry)['balanced_accuracy'])}."
        )
    return text


def masking(results: Record) -> list[str]:
    found = {
        "the model": next(filter(None, (w.get("masked_by") for w in results["worst_case"])), None)
    }
    for entry in results["defences"][1:]:
        found[entry["name"]] = next(filter(None, (v["masked_by"] for v in entry["verdicts"])), None)
    return [
        f"The gradients of {name} are masked: {attack}, which cannot see them, beats white box. "
        "Stronger attacks than any here are likely to exist."
        for name, attack in found.items()
        if attack
    ]
