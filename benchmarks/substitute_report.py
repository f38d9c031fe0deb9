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
    figure.savefig(HERE.parent / "docs/substitute.png", dpi=110)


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
    for row in rows:
        each = " | ".join(f"{100 * np.mean(rates):.0f}" for rates in row["by_target"].values())
        gain = "{mean:+.0f} ({low:+.0f} to {high:+.0f})".format(
            **{k: 100 * v for k, v in row["our_gain"].items()}
        )
        name = f"{row['method']} | {row['labels']:,} | {row['seeds']}"
        print(f"| {name} | {each} | {100 * row['mean']:.1f} | {gain} |")
    for name, rates in ablations.items():
        each = " | ".join(f"{100 * value:.0f}" for value in rates.values())
        print(f"| {name} | {each} | {100 * np.mean(list(rates.values())):.1f} |")
    print(seconds)
    gains = {budget: against_best_rival(runs, budget) for budget in (400, 3200)}
    print(json.dumps(gains, indent=1))
    record(
        "substitute",
        {
            "rows": rows,
            "against_best_rival": gains,
            "ablations": ablations,
            "learning_seconds": seconds,
        },
    )
    with house_style():
        plot(runs)


if __name__ == "__main__":
    main()
