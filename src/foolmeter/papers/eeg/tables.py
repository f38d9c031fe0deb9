"""The paper's Table I, with foolmeter's own attack and two baselines that the paper lacks."""

from collections.abc import Iterator
from itertools import product
from statistics import fmean

from foolmeter.core.records import Record
from foolmeter.papers.eeg.published import NETWORKS, TABLE_I
from foolmeter.papers.tables import cell, row, table

METHODS = {"synthesis": "Query synthesis", "jacobian": "Jacobian", "start": "S0 alone"}
BASELINES = {"clean": "Original", "noise": "Noisy"}
ADDED = {"substitute": "substitute", "white-box": "White-box FGSM"}
FIGURES = ("accuracy", "balanced_accuracy")


def select(measurements: list[Record], **wanted: object) -> list[Record]:
    """Return the measurements that have the ``wanted`` values."""
    return [one for one in measurements if all(one[key] == wanted[key] for key in wanted)]


def table_i(measurements: list[Record], sets: list[Record]) -> Iterator[Record]:
    """Yield one table for each data set in each experiment that was run."""
    for experiment, data in product(("one", "multi"), sets):
        if not (own := select(measurements, experiment=experiment, data=data["name"])):
            continue
        rows = [one for target in NETWORKS for one in _rows(select(own, target=target))]
        sizes = [(one["labelled"], one["first"]) for one in own if "first" in one]
        runs = len(select(own, method="clean")) // len(NETWORKS)
        caption = (
            f"RCA / BCA after the attack, over {runs} run{'s' * (runs > 1)}. Lower is stronger."
        )
        if sizes:
            labelled, first = (fmean(column) for column in zip(*sizes, strict=True))
            caption += (
                f" On average the published methods label all {labelled:,.0f} epochs of group B, "
                f"keep {first:,.0f} as S0, and make as many further queries; substitute has "
                f"{2 * first:,.0f} in all."
            )
        if (few := len(select(own, method="substitute")) // len(NETWORKS)) < runs:
            caption += f" The row of substitute has only the first {few} of the runs."
        marked = data["name"] + " (simulated)" * (
            data["simulated"] and "simulated" not in data["name"]
        )
        yield table(
            f"table-i-{experiment}-{sets.index(data) + 1}",
            f"Table I, {experiment}-division: {marked}",
            caption,
            [
                "Method",
                *(f"{name} substitute" for name in NETWORKS.values()),
            ],
            rows,
        )


def _rows(own: list[Record]) -> Iterator[Record]:
    group = f"Target: {NETWORKS[own[0]['target']]}"
    for method, label in (BASELINES | METHODS | ADDED).items():
        substitutes = list(NETWORKS) if method in METHODS else [""]
        cells = [_cell(select(own, method=method, substitute=one)) for one in substitutes]
        yield row(group, label, cells, ours=method == "substitute")


def _cell(runs: list[Record]) -> Record:
    keys = ("experiment", "paradigm", "target", "method", "substitute")
    done, published = select(runs, failed=False), TABLE_I.get(tuple(runs[0][key] for key in keys))
    means = [fmean(one[figure] for one in done) for figure in FIGURES] if done else None
    return cell(means, published=published, failed=len(runs) - len(done))
