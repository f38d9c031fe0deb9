"""``foolmeter reproduce wgap``: from the data to the paper's tables, figures and verdicts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from foolmeter.core import progress
from foolmeter.core.errors import InputError, listed
from foolmeter.core.files import write_npz
from foolmeter.core.keys import key_of
from foolmeter.core.records import Record, Rows
from foolmeter.core.samples import Samples, to_stored
from foolmeter.evaluation.metrics import mean_rate
from foolmeter.papers.study import Study
from foolmeter.papers.wgap import tables
from foolmeter.papers.wgap.cells import stored_images
from foolmeter.papers.wgap.claims import claims
from foolmeter.papers.wgap.grid import PRGF, ImageGrid
from foolmeter.papers.wgap.protocol import COLUMNS, EQUAL_COLUMNS, MODELS, SIZES, STAND_IN_SURROGATE
from foolmeter.papers.wgap.sources import read_images
from foolmeter.papers.wgap.study import SURROGATE, ImageStudy
from foolmeter.runtime.worker_config import WorkerConfig
from foolmeter.targets.classes import align
from foolmeter.targets.model import Model

PICTURED, PICTURES = (PRGF, "GAP", "WGAP-J1(ε1)", "WGAP-J1(ε2)", "fast"), 3


def reproduce_wgap(
    base: Study, specs: tuple[Any, ...], surrogate: str | None, worker_config: WorkerConfig
) -> Record:
    size = SIZES[base.size]
    training, tested = read_images(specs, base.size, base.seed)
    unlabelled = [replace(part, y=None, classes=None) for part in (training, tested)]
    surrogate = surrogate or (STAND_IN_SURROGATE if size.pretrained else None)
    study = ImageStudy(
        base.root,
        base.size,
        base.seed,
        base.device_name,
        unlabelled[0],
        unlabelled[1],
        (training.key, tested.key),
        surrogate,
    )
    truth = None
    if size.pretrained:
        # Fetched here once, so that workers need no network and do not race for the same files.
        progress.say(f"Loading the paper's models: {listed(map(study.spec, MODELS))}.")
        first, *_ = (study.model(role) for role in MODELS)
        truth = _labels(tested, first)
    if surrogate is not None:
        study.surrogate_key = study.checked(SURROGATE).key
    grid = ImageGrid(study)
    grid.run(worker_config)
    named = f"{surrogate or 'a small CNN'}" + " (standing in for ResNet-152)" * (
        "resnet152" not in str(surrogate)
    )
    return {
        "title": "Adversarial Attacks with Time-Scale Representations",
        "authors": "Santamaria-Pang et al.",
        "data": [
            _described(part, use, study)
            for part, use in ((training, "Trained on"), (tested, "Attacked"))
        ],
        "protocol": _protocol(study, named),
        "unit": "images",
        "claims": list(claims(grid)),
        "tables": [
            tables.table_1(grid),
            tables.table_2(grid),
            tables.costs(grid, truth, named),
            tables.equal_distortion(grid),
        ],
        "measurements": list(_measurements(grid)),
        "exhibits": _pictures(grid),
        **grid.account(),
    }


def _labels(tested: Samples, model: Model) -> Rows | None:
    """Labels that are not ImageNet's are no loss: a fooling ratio needs none."""
    assert model.classes is not None
    try:
        return align(tested, model.classes, model.aliases).y
    except InputError:
        return None


def _described(part: Samples, use: str, study: ImageStudy) -> Record:
    side = study.settings.side
    account = f"{'Simulated. ' * part.simulated}{use}: {len(part):,} images, at {side}×{side}."
    return {"name": part.name, "account": account, "simulated": part.simulated}


def _protocol(study: ImageStudy, surrogate: str) -> str:
    size, steps = study.settings, study.settings.steps
    models = (
        "the paper's, with torchvision's weights"
        if size.pretrained
        else "small CNNs, trained on simulated shapes"
    )
    return (
        f"The models are {models}. {len(size.rows)} published generators train for "
        f"{steps['paper']:,} steps of 4 images (the paper: 50,000), and ours for "
        f"{steps['fast']:,}. "
        f"The denoiser and ComDefend are of the {size.defence_size} size, and are "
        "trained here, for "
        f"{steps['denoiser']:,} and {steps['comdefend']:,} steps. No attack but P-RGF adapts to a "
        f"defence. P-RGF's surrogate is {surrogate}."
    )


def _measurements(grid: ImageGrid) -> Iterator[Record]:
    for row in (*grid.methods, PRGF):
        for column in COLUMNS if row in (*grid.rows, PRGF) else EQUAL_COLUMNS:
            place: Record = {"method": row, "target": grid.title(column)}
            if (one := grid.outcome(row, column)) is None:
                yield place | {"failed": True}
                continue
            rate, interval = mean_rate(one.fooled, np.zeros_like(one.after), None)
            yield place | {
                "failed": False,
                "levelled": one.levelled,
                "n": len(one.after),
                "flip_rate": rate,
                "flip_rate_interval": interval,
                "queries": float(one.queries.mean()),
                "distortion": {name: float(sizes.mean()) for name, sizes in one.sizes.items()},
            }


def _pictures(grid: ImageGrid) -> list[Record]:
    """The first few images, as each method left them, with the answers behind ComDefend."""
    study, count = grid.study, min(PICTURES, len(grid.made[PRGF]))
    shown = {row: one for row in PICTURED if (one := grid.outcome(row, "comdefend"))}
    if not shown:
        return []
    images = [to_stored(study.tested.read(np.arange(count)))]
    images += [stored_images(study, grid.made[row][:count])[:count] for row in shown]
    answers = [next(iter(shown.values())).before, *(one.after for one in shown.values())]
    classes = study.model("inception").classes
    assert classes is not None
    write_npz(
        study.root / (file := f"cells/pictures-{key_of(*images)}.npz"),
        {"X": np.stack(images)},
        named_by_key=True,
    )
    names = [[classes.names[label] for label in labels[:count]] for labels in answers]
    return [{"file": file, "methods": ["Original", *shown], "answers": names}]
