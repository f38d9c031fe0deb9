"""Run the EEG reproduction, and gather its tables, figures and verdicts."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from foolmeter.core import progress
from foolmeter.core.records import Record
from foolmeter.evaluation.figures import Clean
from foolmeter.evaluation.metrics import at_chance
from foolmeter.papers.claims import CELL_FAILED
from foolmeter.papers.eeg.claims import MAIN_CLAIM, claims
from foolmeter.papers.eeg.grid import run_grid
from foolmeter.papers.eeg.protocol import SIZES, WANTED_PRECISION, DataSet, Size
from foolmeter.papers.eeg.published import NETWORKS
from foolmeter.papers.eeg.tables import FIGURES, select, table_i
from foolmeter.papers.grid import Grid
from foolmeter.papers.study import Study
from foolmeter.runtime.worker_config import WorkerConfig


def reproduce_eeg(
    study: Study, sets: dict[DataSet, Record], repeats: int | None, workers: WorkerConfig
) -> Record:
    """Return the part of ``results.json`` that belongs to this paper."""
    grid, about, size = Grid(study), list(sets.values()), SIZES[study.size]
    size = replace(size, repeats=repeats or size.repeats)
    while True:
        measurements = run_grid(grid, list(sets), size, workers)
        verdicts = list(claims(measurements, about))
        if size.repeats >= size.most_repeats or not _is_imprecise(verdicts):
            break
        size = replace(size, repeats=size.repeats + 1)
        progress.say(f"The main claim's interval is still wide, so repeat {size.repeats} follows.")
    for data in about:
        targets = {
            one["model"]: one
            for one in select(measurements, data=data["name"], method="clean", failed=False)
        }
        if guessing := sum(at_chance(Clean(**one)) for one in targets.values()):
            data["account"] += (
                f" Of its {len(targets)} targets, {guessing} cannot be told from chance."
            )
    return {
        "title": "Active Learning for Black-Box Adversarial Attacks in "
        "EEG-Based Brain-Computer Interfaces",
        "authors": "Jiang, Zhang and Wu",
        "data": about,
        "protocol": _protocol(size, next(iter(sets)).by_time),
        "unit": "trained targets",
        "claims": verdicts,
        "tables": list(table_i(measurements, about)),
        "measurements": measurements,
        "curves": list(_curves(measurements, about, size)),
        "exhibits": [
            {"data": one["data"], "file": one["file"], "target": NETWORKS[one["target"]]}
            for one in select(measurements, experiment="one", repeat=0, method="synthesis")
            if "amplitude" in one
        ],
        **grid.summary(),
    }


def _is_imprecise(verdicts: list[Record]) -> bool:
    """Say whether the main claim needs a repeat. That depends on its interval's width alone."""
    main = next(one for one in verdicts if one["claim"] == MAIN_CLAIM)
    if main["reason"] == CELL_FAILED or main["interval"] is None:
        return False
    return bool(main["interval"][1] - main["interval"][0] > 2 * WANTED_PRECISION)


def _protocol(size: Size, by_time: bool) -> str:
    repeats = f"{size.repeats} repeat{'s' * (size.repeats > 1)} (the paper: 5)"
    if size.redivides:
        design = (
            f"This run has {repeats}, with the settings of the one-division experiment. Each "
            "target has its own division of the subjects, test epochs and initial weights."
        )
    else:
        divisions = "all divisions" if size.divisions is None else f"{size.divisions} more"
        design = (
            f"The one-division experiment has {repeats}, each with new targets, and the "
            f"multi-division one has {divisions}."
        )
    return (
        f"{design} The test epochs are {'the last' if by_time else 'a random'} fifth of group A. "
        f"Targets train at a rate of {size.targets.rate:g} with a patience of "
        f"{size.targets.patience} passes, and substitutes at {size.substitutes.rate:g} with a "
        f"patience of {size.substitutes.patience}. Every attack asks "
        "for each test epoch's label once. foolmeter's own attack, substitute, also sees the test "
        "epochs without their labels, and makes its queries near them."
    )


def _curves(measurements: list[Record], sets: list[Record], size: Size) -> Iterator[Record]:
    """Yield the lines of Fig. 1, as means over the repeats."""
    for data in sets:
        for network in size.curve_networks:
            for method in ("synthesis", "jacobian"):
                wanted = {"data": data["name"], "target": network, "method": method}
                runs = select(measurements, experiment="curve", failed=False, **wanted)
                points = [
                    {name: fmean(one[name] for one in alike) for name in ("queries", *FIGURES)}
                    for alike in zip(*(run["points"] for run in runs), strict=True)
                ]
                yield wanted | {"target": NETWORKS[network], "points": points}
