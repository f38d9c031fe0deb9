"""Tables and curves from the cells that ``substitute.py`` has finished."""

import json
from collections import defaultdict

import numpy as np
from common import HERE, paired_interval, record
from eeg_rivals import ABLATIONS
from eeg_targets import REPORTED, TUNING
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter
from substitute import CELLS

from foolmeter.report.drawing import house_style

ARCHITECTURES = "eegnet", "shallow", "deep"
PAGE = """# `substitute` against its rivals

`python benchmarks/substitute_report.py` writes this page.
[Substitute attacks](../../docs/benchmarks/substitutes.md) has the method. Flip rates are in
percent. The gain is that of `substitute` at 400 labels, with a 95% interval over the six targets.

{rivals}

## With one part of the design taken out

These are the tuning targets, with one seed at 400 labels. Differences under 3 points are noise.

{ablations}
"""


def load():
    """``(method, budget)`` to ``target`` to ``seed`` to the cell."""
    runs = defaultdict(lambda: defaultdict(dict))
    for path in sorted(CELLS.glob("*.json")):
        cell = json.loads(path.read_text())
        runs[cell["method"], cell["budget"]][cell["target"]][cell["seed"]] = cell
    return runs


def rate(cell, labels=None):
    """The flip rate of the last stage within ``labels``."""
    snapshots = {int(n): value for n, value in cell["flip_rates"].items()}
    return snapshots[max(n for n in snapshots if n <= (labels or np.inf))]


def complete_seeds(cells, targets=REPORTED):
    return sorted(set.intersection(*(set(cells[target]) for target in targets)))


def grid(cells, labels=None, targets=REPORTED):
    """Flip rates, targets by seeds."""
    seeds = complete_seeds(cells, targets)
    return np.array([[rate(cells[target][seed], labels) for seed in seeds] for target in targets])


def table(runs):
    """Each row, with our gain at 400 labels: paired by seed, its interval over targets."""
    ours, rows = grid(runs["substitute", 400]), []
    wanted = [("substitute", 400, 200), *((m, b, None) for m, b in runs)]
    wanted += [(f"synthesis/{kind}", 3200, 1600) for kind in ARCHITECTURES]
    for method, budget, labels in wanted:
        theirs = grid(runs[method, budget], labels)
        if theirs.size:
            gains = (ours[:, : theirs.shape[1]] - theirs).mean(1)
            row = {"method": method, "labels": labels or budget, "seeds": theirs.shape[1]}
            row |= {
                "mean": theirs.mean(),
                "by_target": dict(zip(REPORTED, theirs.tolist(), strict=True)),
            }
            rows.append(row | {"our_gain": paired_interval(gains)})
    return rows


def against_best_rival(runs, budget):
    """On each target, our gain over its best rival at that budget, with an interval over seeds."""
    rivals = [key for key in runs if key[1] == budget and key[0] not in ("white-box", *ABLATIONS)]
    found = {}
    for target in REPORTED:
        rates = {method: grid(runs[method, budget], targets=[target])[0] for method, _ in rivals}
        best, ours = (
            max(rates, key=lambda m: rates[m].mean()),
            grid(runs["substitute", budget], targets=[target])[0],
        )
        found[target] = {"rival": best} | paired_interval(ours - rates[best][: len(ours)])
    return found


def plot(runs):
    curves = [("substitute", 3200, "-", "C0")]
    for number, (name, budget) in enumerate([("synthesis", 3200), ("jacobian", 3200)], start=1):
        styles = zip(ARCHITECTURES, ("-", "--", ":"), strict=True)
        curves += [(f"{name}/{kind}", budget, style, f"C{number}") for kind, style in styles]
    figure = Figure((8.4, 4.8))
    for axes, target in zip(
        figure.subplots(2, 3, sharex=True, sharey=True).flat, REPORTED, strict=True
    ):
        for method, budget, style, colour in curves:
            if cells := list(runs[method, budget][target].values()):
                labels = [n for n in map(int, cells[0]["flip_rates"]) if n >= 200]
                rates = [np.mean([rate(cell, n) for cell in cells]) for n in labels]
                axes.plot(
                    labels, rates, style, color=colour, label=method, marker="o", markersize=2.5
                )
        axes.axhline(
            rate(runs["white-box", 400][target][0]), color="black", linewidth=0.8, label="white-box"
        )
        axes.set(title=target, xscale="log", ylim=(0, 1))
        axes.set_xticks([200, 400, 800, 1600, 3200], ["200", "400", "800", "1,600", "3,200"])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.supxlabel("Labels", fontsize=9), figure.supylabel("Flip rate", fontsize=9)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(HERE.parent / "docs/pictures/substitute.png", dpi=110)


def markdown(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def rival_cells(row):
    rates = {target: 100 * np.mean(seeds) for target, seeds in row["by_target"].items()}
    means = [
        np.mean([one for target, one in rates.items() if ("covariance" in target) == wanted])
        for wanted in (False, True)
    ]
    gain = {name: 100 * value for name, value in row["our_gain"].items()}
    return [
        *(row["method"], f"{row['labels']:,}", str(row["seeds"])),
        *(f"{one:.0f}" for one in (*rates.values(), *means)),
        "{mean:+.0f} ({low:+.0f} to {high:+.0f})".format(**gain),
    ]


def write_page():
    """Turn the recorded figures into the tables of ``results/substitute.md``."""
    figures = json.loads((HERE / "results/substitute.json").read_text())
    rows = sorted(figures["rows"], key=lambda row: (row["labels"], -row["mean"]))
    headings = ["Attack", "Labels", "Seeds", *REPORTED, "CNNs", "Covariance", "Gain"]
    changes = [
        [name, *(f"{100 * one:.0f}" for one in (*rates.values(), np.mean([*rates.values()])))]
        for name, rates in figures["ablations"].items()
    ]
    rivals = markdown(headings, map(rival_cells, rows))
    page = PAGE.format(rivals=rivals, ablations=markdown(["Design", *TUNING, "Mean"], changes))
    (HERE / "results/substitute.md").write_text(page)


def main():
    runs = load()
    rows = table(runs)
    ablations = {name: grid(runs[name, 400], targets=TUNING) for name in ABLATIONS}
    ablations = {
        n: dict(zip(TUNING, g.mean(1), strict=True)) for n, g in ablations.items() if g.size
    }
    seconds = {
        budget: [
            cells[0]["learning_seconds"]
            for t in REPORTED
            if (cells := runs["substitute", budget][t])
        ]
        for budget in (400, 3200)
    }
    gains = {budget: against_best_rival(runs, budget) for budget in (400, 3200)}
    record(
        "substitute",
        {
            "rows": rows,
            "against_best_rival": gains,
            "ablations": ablations,
            "learning_seconds": seconds,
        },
    )
    write_page()
    with house_style():
        plot(runs)


if __name__ == "__main__":
    main()
