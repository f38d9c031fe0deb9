"""Declare the cells of the EEG reproduction, and collect their figures in one flat list."""

from collections.abc import Iterator
from functools import partial

from foolmeter.core.records import Record
from foolmeter.papers.eeg import cells
from foolmeter.papers.eeg.evaluation import Target
from foolmeter.papers.eeg.protocol import DataSet, Size, trials
from foolmeter.papers.eeg.published import NETWORKS
from foolmeter.papers.grid import Grid
from foolmeter.runtime.worker_config import WorkerConfig

# Slower networks start sooner.
PRIORITIES = {"deep": 2, "shallow": 1, "eegnet": 0}
# A cell's name, the methods that its record has figures for, and what those figures are of.
_Declared = tuple[str, tuple[str, ...], Record]


def run_grid(grid: Grid, sets: list[DataSet], size: Size, workers: WorkerConfig) -> list[Record]:
    """Run the cells, and return a measurement for each method in each one.

    The measurements of a cell that failed have no figures.
    """
    declared = [
        one
        for data in sets
        for experiment, trial, network in trials(data, size, grid.study.seed)
        for one in _declare(grid, size, experiment, Target(trial, network))
    ]
    grid.run(workers)
    measurements = []
    for name, methods, about in declared:
        record, target = grid[name], grid[about["model"]]
        for method in methods:
            one = about | {"method": method, "failed": record is None}
            if record is not None and target is not None:
                one["levelled"] = target["levelled"] and record.get("levelled", True)
                one |= {
                    k: record[k] for k in ("labelled", "first", "amplitude", "file") if k in record
                }
                one |= {"points": record["points"]} if "points" in record else record[method]
            measurements.append(one)
    return measurements


def _declare(grid: Grid, size: Size, experiment: str, target: Target) -> Iterator[_Declared]:
    """Add the cell that trains a target, and those that attack it."""
    study, trial, network, capped = grid.study, target.trial, target.network, experiment == "one"
    data = trial.data
    title = f"{data.name}, division {trial.division}, repeat {trial.repeat}, {NETWORKS[network]}"
    model = grid.add(target.name(study), title, partial(cells.train_target, target), priority=20)
    about = {
        "data": data.name,
        "paradigm": data.paradigm,
        "experiment": experiment,
        "target": network,
        "substitute": "",
        "model": model,
        "division": trial.division,
        "repeat": trial.repeat,
        "group_b": trial.group_b,
    }
    yield model, ("clean", "noise", "white-box"), about
    for substitute, priority in ((one, PRIORITIES[one]) for one in NETWORKS):
        shown = capped and network == substitute
        work = partial(cells.attack_as_published, target, substitute, capped, shown)
        name = target.name(study, "published", substitute, capped)
        grid.add(name, f"{title}, by {NETWORKS[substitute]}", work, model, priority=priority)
        yield name, ("start", "jacobian", "synthesis"), about | {"substitute": substitute}
    if size.substitute_repeats is None or trial.repeat < size.substitute_repeats:
        name = target.name(study, "substitute", capped)
        work = partial(cells.attack_with_substitute, target, capped)
        grid.add(name, f"{title}, by substitute", work, model, priority=2)
        yield name, ("substitute",), about
    if capped and trial.repeat < size.curve_repeats and network in size.curve_networks:
        for method in ("synthesis", "jacobian"):
            name = target.name(study, "curve", method, size.doublings)
            work, priority = partial(cells.trace_curve, target, method), 10 + PRIORITIES[network]
            grid.add(name, f"{title}, curve of {method}", work, model, priority=priority)
            yield name, (method,), about | {"experiment": "curve", "substitute": network}
