"""``foolmeter reproduce eeg``: from the data to the paper's table, figures and verdicts."""

from collections.abc import Iterator
from statistics import fmean

from foolmeter.core.records import Record
from foolmeter.evaluation.figures import Clean
from foolmeter.evaluation.metrics import at_chance
from foolmeter.papers.eeg.claims import claims
from foolmeter.papers.eeg.grid import run_grid
from foolmeter.papers.eeg.protocol import SIZES, DataSet
from foolmeter.papers.eeg.published import NETWORKS
from foolmeter.papers.eeg.tables import FIGURES, select, table_i
from foolmeter.papers.grid import Grid
from foolmeter.papers.study import Study
from foolmeter.runtime.worker_config import WorkerConfig


def reproduce_eeg(study: Study, sets: dict[DataSet, Record], worker_config: WorkerConfig) -> Record:
    grid, about = Grid(study), list(sets.values())
    measurements = run_grid(grid, list(sets), worker_config)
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
        "protocol": _protocol(study, next(iter(sets)).by_time),
        "unit": "trained targets",
        "claims": list(claims(measurements, about)),
        "tables": list(table_i(measurements, about)),
        "measurements": measurements,
        "curves": list(_curves(measurements, about)),
        "exhibits": [
            {"data": one["data"], "file": one["file"], "target": NETWORKS[one["target"]]}
            for one in select(measurements, experiment="one", repeat=0, method="synthesis")
            if "amplitude" in one
        ],
        **grid.account(),
    }


def _protocol(study: Study, by_time: bool) -> str:
    size = SIZES[study.size]
    divisions = "every division" if size.divisions is None else f"{size.divisions} other divisions"
    return (
        f"The one-division experiment has {size.repeats} of the paper's 5 repeats, each with new "
        f"targets, and the multi-division one has {divisions}. The test epochs are "
        f"{'the last' if by_time else 'a random'} fifth of group A. Training stops after "
        f"{size.patience} passes without a gain, or {size.passes:,} in all. Every attack asks for "
        "each test epoch's label once. substitute also sees the test epochs, unlabelled, and makes "
        "its queries near them."
    )


def _curves(measurements: list[Record], sets: list[Record]) -> Iterator[Record]:
    """Fig. 1's lines, as means over the repeats."""
    for data in sets:
        for network, title in NETWORKS.items():
            for method in ("synthesis", "jacobian"):
                wanted = {"data": data["name"], "target": network, "method": method}
                runs = select(measurements, experiment="curve", failed=False, **wanted)
                points = [
                    {name: fmean(one[name] for one in alike) for name in ("queries", *FIGURES)}
                    for alike in zip(*(run["points"] for run in runs), strict=True)
                ]
                yield wanted | {"target": title, "points": points}
