"""The EEG grid: which cells there are, and their figures as one flat list."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from foolmeter.core.records import Record
from foolmeter.papers.eeg import cells
from foolmeter.papers.eeg.evaluation import Target
from foolmeter.papers.eeg.protocol import SIZES, DataSet, trials
from foolmeter.papers.eeg.published import NETWORKS
from foolmeter.papers.grid import Grid
from foolmeter.runtime.worker_config import WorkerConfig

WEIGHTS = {"deep": 2, "shallow": 1, "eegnet": 0}
# A cell's name, the keys of its record that hold figures, and where those belong.
_Entry = tuple[str, tuple[str, ...], Record]


def run_grid(grid: Grid, sets: list[DataSet], worker_config: WorkerConfig) -> list[Record]:
    """One measurement for each method in each cell. That of a failed cell has no figures."""
    entries = [entry for data in sets for entry in _declare(grid, data)]
    grid.run(worker_config)
    measurements = []
    for name, methods, place in entries:
        record, target = grid[name], grid[place["model"]]
        for method in methods:
            one = place | {"method": method, "failed": record is None}
            if record is not None and target is not None:
                one["levelled"] = target["levelled"] and record.get("levelled", True)
                one |= {
                    k: record[k] for k in ("labelled", "first", "amplitude", "file") if k in record
                }
                one |= {"points": record["points"]} if "points" in record else record[method]
            measurements.append(one)
    return measurements


def _declare(grid: Grid, data: DataSet) -> Iterator[_Entry]:
    study, size = grid.study, SIZES[grid.study.size]
    for experiment, own in trials(data, size, study.seed).items():
        for trial, network in product(own, NETWORKS):
            target, capped = Target(trial, network), experiment == "one"
            title = (
                f"{data.name}, division {trial.division}, repeat {trial.repeat}, "
                f"{NETWORKS[network]}"
            )
            model = grid.add(
                target.name(study), title, partial(cells.train_target, target), weight=20
            )
            place = {"data": data.name, "paradigm": data.paradigm, "experiment": experiment}
            place_of: Record = place | {"target": network, "substitute": "", "model": model}
            place_of |= {
                "division": trial.division,
                "repeat": trial.repeat,
                "group_b": trial.group_b,
            }
            yield model, ("clean", "noise", "white-box"), place_of
            for substitute in NETWORKS:
                shown = capped and network == substitute
                work = partial(cells.attack_both_ways, target, substitute, capped, shown)
                name = target.name(study, "published", substitute, capped)
                grid.add(
                    name,
                    f"{title}, by {NETWORKS[substitute]}",
                    work,
                    model,
                    weight=WEIGHTS[substitute],
                )
                yield (
                    name,
                    ("start", "jacobian", "synthesis"),
                    place_of | {"substitute": substitute},
                )
            name = target.name(study, "substitute", capped)
            grid.add(
                name,
                f"{title}, by substitute",
                partial(cells.attack_our_way, target, capped),
                model,
                weight=2,
            )
            yield name, ("substitute",), place_of
            for method in (
                ("synthesis", "jacobian") if capped and trial.repeat < size.curve_repeats else ()
            ):
                name, work = (
                    target.name(study, "curve", method),
                    partial(cells.trace_curve, target, method),
                )
                grid.add(
                    name, f"{title}, curve of {method}", work, model, weight=10 + WEIGHTS[network]
                )
                yield name, (method,), place_of | {"experiment": "curve", "substitute": network}
