"""Turn a reproduction's tables and verdicts into text, for the page, the terminal and CSV."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import cycle

from foolmeter.core.records import Record

FORMS: dict[str, Callable[[float], str]] = {
    "percent": lambda share: f"{100 * share:.1f}",
    "count": "{:,.0f}".format,
    "levels": lambda share: f"{255 * share:.1f}",
    "index": "{:.3f}".format,
    "seconds": "{:.3g}".format,
}


def ours(cell: Record) -> str:
    """Return the measured values of a table's cell."""
    values = [cell["seconds"]] if cell.get("seconds") is not None else cell["values"]
    if values is None:
        return "failed" if cell["failed"] else ""
    text = " / ".join("–" if value is None else FORMS[cell["form"]](value) for value in values)
    return text + (f" ({cell['failed']} failed)" if cell["failed"] else "")


def theirs(cell: Record) -> str:
    """Return the paper's values for a table's cell."""
    form = "{:.1f}" if cell["form"] == "percent" else "{:,g}"
    return " / ".join(map(form.format, cell["published"] or ()))


def csv_rows(table: Record) -> Iterator[Record]:
    """Yield a table's rows, with the paper's figure in a column after each measured one."""
    for row in table["rows"]:
        line = {"Group": row["group"], table["head"][0]: row["label"]}
        for heading, cell in zip(table["head"][1:], cycle(row["cells"])):
            line |= {heading: ours(cell), f"{heading}, published": theirs(cell)}
        yield line


def measured(claim: Record) -> str:
    """Return a claim's estimate and its interval, in percentage points."""
    figures = claim.get("seconds", claim)
    if figures["estimate"] is None:
        return "–"
    text = f"{100 * figures['estimate']:+.1f}"
    if figures["interval"] is not None:
        text += " ({:+.1f} to {:+.1f})".format(*(100 * end for end in figures["interval"]))
    return text


def headline(results: Record) -> str:
    """Say in one sentence how many of the paper's claims hold."""
    counts = Counter(claim["verdict"] for claim in results["claims"] if not claim["ours"])
    return (
        f"Of the paper's {counts.total()} claims, this {results['size']} run confirms "
        f"{counts['holds']}, contradicts {counts['does not hold']}, and leaves "
        f"{counts['inconclusive']} inconclusive."
    )


def cautions(results: Record) -> list[str]:
    """Return what a reader should know before trusting the verdicts."""
    reduced = ["This is a reduced grid, with less training than the paper's."]
    notes = list(results.get("cautions", reduced * (results["size"] == "small")))
    if results["size"] == "smoke":
        notes = [
            "This is a smoke run. It shows that everything works, and its figures mean nothing."
        ]
    if simulated := dict.fromkeys(one["name"] for one in results["data"] if one["simulated"]):
        notes.append(
            f"Some data is simulated, and says nothing about real data: {', '.join(simulated)}."
        )
    if not all(one.get("original", True) for one in results["data"]):
        notes.append(
            "Not all data is the paper's own, so only differences between methods can be "
            "compared with its numbers."
        )
    if failures := results["failures"]:
        notes.append(
            f"{len(failures):,} of {results['tasks']:,} tasks failed. The same command "
            "tries them again."
        )
    return notes
