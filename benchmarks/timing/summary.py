"""The suite's figures as lines in the terminal, and as the page ``results/timings.md``."""

from itertools import groupby

FASTER, IN_MODEL = 2.0, 0.85
LIBRARIES = ("ART", "foolbox", "torchattacks")
HEADINGS = {
    "attack": (
        "Attacks",
        "Audit, s",
        "Attack, s",
        "In the model",
        "MB",
        "Flips",
        "Fastest peer",
        "Its seconds",
        "Its flips",
        "Ours is",
    ),
    "defence": ("Defences", "Seconds", "In the model", "MB", "Peer", "Its seconds", "Ours is"),
    "reader": ("Readers", "Seconds", "MB", "Bare call", "Its seconds", "Ours is"),
    "command": (
        "Commands",
        "Command line, s",
        "MB",
        "In the model",
        "Python, s",
        "MB",
        "In the model",
    ),
}
PREFACE = """# Timings

`make benchmark` writes this page. [Speed](../../docs/benchmarks/speed.md) has the method.
"""


def _ours(row):
    own = row["times"].get("foolmeter") or row["times"]["command line"]
    return own.get("attack_seconds", own["seconds"]), own.get("attack_share", _share(own))


def _share(figures):
    inside = figures.get("model_seconds")
    return figures.get("model_share") if inside is None else inside / figures["seconds"]


def _peer(row):
    others = {
        k: v for k, v in row["times"].items() if k not in ("foolmeter", "command line", "Python")
    }
    return min(others.items(), key=lambda item: item[1]["seconds"], default=(None, None))


def gap(row):
    """The factor by which our time must fall to meet either goal. It is None without a peer."""
    (seconds, share), (name, peer) = _ours(row), _peer(row)
    if name not in LIBRARIES:
        return None
    return min(FASTER * seconds / peer["seconds"], IN_MODEL / share if share else float("inf"))


def worst(rows):
    return sorted(
        (row for row in rows if row["times"] and (gap(row) or 0) > 1), key=gap, reverse=True
    )


def _percent(share):
    return "" if share is None else f"{share:.0%}"


def _cells(row):
    if row["times"] is None:
        return ["failed"]
    if row["kind"] == "command":
        return [
            text
            for one in row["times"].values()
            for text in (
                f"{one['seconds']:.3g}",
                f"{one['peak_mb']:,.0f}",
                _percent(_share(one) or None),
            )
        ]
    own, (seconds, share), (name, peer) = row["times"]["foolmeter"], _ours(row), _peer(row)
    attack = row["kind"] == "attack"
    cells = [f"{own['seconds']:.3g}", *[f"{seconds:.3g}"] * attack]
    cells += [_percent(share)] * (row["kind"] != "reader")
    cells += [f"{own['peak_mb']:,.0f}", *[_percent(own.get("flip_rate"))] * attack]
    if peer is not None:
        cells += [name, f"{peer['seconds']:.3g}", *[_percent(peer.get("flip_rate"))] * attack]
        cells.append(f"{peer['seconds'] / seconds:.1f}× as fast" + " ‡" * ((gap(row) or 0) > 1))
    return cells


def line(row):
    return " | ".join([row["feature"], row["input"], *_cells(row)])


def page(rows):
    lines = [
        PREFACE
        + "‡ marks a case that is neither twice as fast as its fastest peer nor 85% in the model."
    ]
    for kind, own in groupby(rows, key=lambda row: row["kind"]):
        title, *headings = HEADINGS[kind]
        lines += [
            "",
            f"## {title}",
            "",
            f"| | Input | {' | '.join(headings)} |",
            "|---" * (len(headings) + 2) + "|",
        ]
        lines += [f"| {line(row)} |" for row in own]
    return "\n".join(lines) + "\n"
