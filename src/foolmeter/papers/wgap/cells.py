"""The cells that attack: they perturb the images, run P-RGF, and ask each model for its labels."""

import math
import time
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from foolmeter.attacks import PriorRGF
from foolmeter.core import distortion
from foolmeter.core.features import find_blocks
from foolmeter.core.samples import to_stored, to_tensor
from foolmeter.core.streams import stream
from foolmeter.evaluation.exhibits import feature_change
from foolmeter.evaluation.judge import Judge
from foolmeter.models.generator import load_generator
from foolmeter.papers.study import CellResult
from foolmeter.papers.wgap.protocol import EQUAL_L2, FIRST_MODEL, SURROGATE, Method
from foolmeter.papers.wgap.study import ImageStudy
from foolmeter.runtime.journal import Journal

FEWEST_AT_ONCE, PIXELS_AT_ONCE = 4, 2**16
EARLY_DEPTH = 0.25
DISTORTIONS = ("relative_l2", "rms", "linf", "ssim")


def stored_images(study: ImageStudy, cells: Sequence[str]) -> np.ndarray:
    """Return the 8-bit images ``(n, 3, side, side)`` that some cells made."""
    return np.concatenate([study.store.get(name)["X"] for name in cells])


def _batches(study: ImageStudy, cells: Sequence[str] = ()) -> Iterator[Tensor]:
    """Yield the images that ``cells`` made, or the clean images if there are no cells."""
    made = stored_images(study, cells) if cells else None
    count = len(study.tested if made is None else made)
    size = max(FEWEST_AT_ONCE, PIXELS_AT_ONCE // study.settings.side**2)
    for rows in np.split(np.arange(count), range(size, count, size)):
        yield (study.tested.read(rows) if made is None else to_tensor(made[rows])).to(study.device)


def perturb(method: Method, study: ImageStudy, journal: Journal) -> CellResult:
    """Perturb every image, and measure its distortion.

    Unless the method rescales it, a generator's output is only clipped and rounded to grey levels,
    because the paper applies no bound.
    """
    generator, rng = None, stream(study.seed, "noise")
    bound = study.bound(method.relative_l2 or EQUAL_L2)
    if method.recipe is not None:
        generator = load_generator(study.file(study.generator_name(method)))
        generator.network.to(study.device)
    images, sizes, seconds = [], [], 0.0
    for x in _batches(study):
        started = time.process_time()
        if generator is not None:
            change = generator.perturbation(x, bound)
        else:
            change = bound.draw(x, rng) if method.method == "noise" else torch.zeros_like(x)
        if method.relative_l2 is None:
            adversarial = bound.domain.storable(x + change)
        else:
            adversarial = bound.settle(x, bound.fill(x, change))
        images.append(to_stored(adversarial))
        seconds += time.process_time() - started
        sizes.append(distortion.measure(x, adversarial))
    record = {
        name: torch.cat([one[name] for one in sizes]).nan_to_num().tolist() for name in DISTORTIONS
    }
    timing = {"seconds": {"image": seconds / len(study.tested)}}
    return record | timing, {"X": np.concatenate(images)}


def search(column: str, rows: range, study: ImageStudy, journal: Journal) -> CellResult:
    """Run P-RGF_D on some images, within the published L2 radius of √(0.001·D) for D values."""
    images, model = study.tested.take(np.array(rows)), study.model(column)
    surrogate, started = study.model(SURROGATE), time.process_time()
    outcomes = PriorRGF(queries=study.settings.queries)(
        model,
        images,
        eps=math.sqrt(0.001 * math.prod(images.shape)),
        norm="l2",
        surrogate=surrogate,
        seed=study.seed + rows.start,
        device=study.device,
    ).outcomes
    clean = images.read(np.arange(len(images)))
    outcomes["ssim"] = distortion.ssim(clean, to_tensor(outcomes["X"])).numpy()
    record = {
        name: np.nan_to_num(outcomes[name]).tolist()
        for name in (*DISTORTIONS, "before", "after", "queries")
    }
    timing = {"seconds": {"image": (time.process_time() - started) / len(rows)}}
    return record | timing, {"X": outcomes["X"]}


def ask(column: str, cells: Sequence[str], study: ImageStudy, journal: Journal) -> CellResult:
    """Ask a model about the images that ``cells`` made, or the clean ones if there are no cells."""
    checked = study.checked(column)
    judge = Judge(checked.meter(journal), study.settings.votes if checked.random else 1)
    return {"labels": torch.cat([judge.predict(x) for x in _batches(study, cells)]).tolist()}, {}


def early_feature_change(cell: str, study: ImageStudy, journal: Journal) -> CellResult:
    """Measure, for each image, the mean relative change of the first model's early feature maps."""
    network = study.model(FIRST_MODEL).network
    assert network is not None
    blocks = find_blocks(network, next(_batches(study)))
    early = [block for block in blocks if block.depth <= EARLY_DEPTH] or blocks[:1]
    pairs = zip(_batches(study), _batches(study, [cell]), strict=True)
    changes = np.concatenate([feature_change(network, early, *pair) for pair in pairs])
    return {"change": changes.mean(1).tolist()}, {}
