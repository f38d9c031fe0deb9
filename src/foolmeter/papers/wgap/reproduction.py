"""Run the WGAP reproduction, and gather its tables, figures and verdicts."""

from collections.abc import Iterator

import numpy as np

from foolmeter.core.errors import InputError
from foolmeter.core.files import write_npz
from foolmeter.core.keys import key_of
from foolmeter.core.records import Record, Rows
from foolmeter.core.samples import Classes, Samples, to_stored
from foolmeter.evaluation.metrics import mean_rate
from foolmeter.options.reproduce import ReproduceOptions
from foolmeter.papers.study import Study
from foolmeter.papers.wgap import tables
from foolmeter.papers.wgap.cells import stored_images
from foolmeter.papers.wgap.claims import claims
from foolmeter.papers.wgap.grid import PRGF, ImageGrid
from foolmeter.papers.wgap.protocol import FIRST_MODEL, PREVIEW, SIZES, SURROGATE
from foolmeter.papers.wgap.setup import image_study
from foolmeter.papers.wgap.sources import Images, read_images
from foolmeter.papers.wgap.study import ImageStudy
from foolmeter.runtime.worker_config import WorkerConfig
from foolmeter.targets.classes import align

PICTURED, PICTURES = (PRGF, "GAP", "WGAP-J1(ε1)", "WGAP-J1(ε2)", "fast"), 3


def reproduce_wgap(base: Study, options: ReproduceOptions, workers: WorkerConfig) -> Record:
    """Return the part of ``results.json`` that belongs to this paper."""
    images = read_images(options.data, base.size, base.seed, bool(options.model))
    study = image_study(base, images, options)
    grid = ImageGrid(study)
    grid.run(workers)
    surrogate = study.titles[SURROGATE]
    surrogate += " (in place of ResNet-152)" * ("resnet152" not in surrogate)
    answered = grid.outcome("No perturbation", FIRST_MODEL) is not None
    classes = study.checked(FIRST_MODEL).reading.classes if answered else None
    truth = _true_labels(images.tested, classes, study) if classes else None
    return {
        "title": "Adversarial Attacks with Time-Scale Representations",
        "authors": "Santamaria-Pang et al.",
        "data": [
            _described(part, use, study)
            for part, use in ((images.training, "Trained on"), (images.tested, "Attacked"))
        ],
        "protocol": _protocol(grid, images, surrogate),
        "cautions": list(_cautions(images)),
        "unit": "images",
        "claims": list(claims(grid)),
        "tables": [
            tables.table_1(grid),
            tables.table_2(grid),
            tables.costs(grid, truth, surrogate),
            tables.equal_distortion(grid),
        ],
        "measurements": list(_measurements(grid)),
        "distortion_plot": {
            "models": [grid.title(column) for column in grid.equal_columns],
            "curves": grid.curves,
            "points": [*study.settings.rows],
        },
        "exhibits": _pictures(grid, classes) if classes else [],
        **grid.summary(),
    }


def _true_labels(tested: Samples, classes: Classes, study: ImageStudy) -> Rows | None:
    """Return the labels as the first model numbers them, or None if they are not its classes."""
    try:
        return align(tested, classes, study.model(FIRST_MODEL).aliases).y
    except InputError:
        return None


def _described(part: Samples, use: str, study: ImageStudy) -> Record:
    side = study.settings.side
    account = f"{'Simulated. ' * part.simulated}{use}: {len(part):,} images, at {side}×{side}."
    return {"name": part.name, "account": account, "simulated": part.simulated}


def _protocol(grid: ImageGrid, images: Images, surrogate: str) -> str:
    study, size, steps = grid.study, images.size, images.size.steps
    if images.for_paper_models:
        models = "the paper's, with torchvision's weights"
    elif study.specs[FIRST_MODEL] is not None:
        models = ", ".join(map(grid.title, study.models))
    else:
        models = (
            f"small CNNs, trained on {'these images' if study.labelled else 'simulated shapes'}"
        )
    longer = f" Each trains on until its loss levels off, up to {size.most_steps:,} steps."
    return (
        f"The models are {models}. {len(size.rows)} published generators train for "
        f"{steps['paper']:,} steps of 4 images (the paper: 50,000), and the fast ones for "
        f"{steps['fast']:,}.{longer * bool(size.most_steps)} The denoiser and "
        f"ComDefend are of the {size.defence_size} size, and are trained here, for "
        f"{steps['denoiser']:,} and {steps['comdefend']:,} steps. No attack but P-RGF adapts to a "
        f"defence. P-RGF's surrogate is {surrogate}."
    )


def _cautions(images: Images) -> Iterator[str]:
    side, paper_side = images.size.side, SIZES["full"].side
    yield (
        "The paper compares methods whose distortions differ, and so do the verdicts on its "
        "claims. The last table and the first plot compare them at equal distortion."
    )
    if images.size.steps == PREVIEW.steps:
        yield (
            "This is a preview. On images this large, no published generator can finish training "
            "at the small size, so claims about fooling ratios stay undecided. Images of up to 64 "
            "pixels a side decide them, and so does --size full."
        )
    elif images.size.most_steps:
        yield (
            f"These images are {side} pixels a side, and the paper's are {paper_side}. A wavelet "
            "level, a JPEG block and a random shift each cover far more of an object here, so the "
            "verdicts are about the methods on small images, and not about ImageNet."
        )
    if not images.for_paper_models:
        yield "The paper's figures are for Inception-v3, ResNet-50 and VGG-16 on ImageNet."


def _measurements(grid: ImageGrid) -> Iterator[Record]:
    for row, column in grid.pairs:
        about: Record = {"method": row, "target": grid.title(column)}
        if (one := grid.outcome(row, column)) is None:
            yield about | {"failed": True}
            continue
        rate, interval = mean_rate(one.fooled, np.zeros_like(one.after), None)
        yield about | {
            "failed": False,
            "levelled": one.levelled,
            "steps": (grid.training(row) or {}).get("steps"),
            "n": len(one.after),
            "flip_rate": rate,
            "flip_rate_interval": interval,
            "queries": float(one.queries.mean()),
            "distortion": {name: float(sizes.mean()) for name, sizes in one.sizes.items()},
        }


def _pictures(grid: ImageGrid, classes: Classes) -> list[Record]:
    """Store the first few images as each method left them, with the answers behind ComDefend."""
    study, count = grid.study, min(PICTURES, len(grid.study.tested))
    shown = {row: one for row in PICTURED if (one := grid.outcome(row, "comdefend"))}
    if not shown:
        return []
    images = [to_stored(study.tested.read(np.arange(count)))]
    images += [stored_images(study, grid.made[row][:count])[:count] for row in shown]
    answers = [next(iter(shown.values())).before, *(one.after for one in shown.values())]
    file = f"cells/pictures-{key_of(*images)}.npz"
    write_npz(study.root / file, {"X": np.stack(images)}, named_by_key=True)
    names = [[classes.names[label] for label in labels[:count]] for labels in answers]
    return [{"file": file, "methods": ["Original", *shown], "answers": names}]
