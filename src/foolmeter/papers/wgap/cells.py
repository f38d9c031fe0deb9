"""The cells that attack: perturb the images, search by P-RGF, and ask each model."""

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
from foolmeter.papers.study import Made
from foolmeter.papers.wgap.protocol import Method
from foolmeter.papers.wgap.study import SURROGATE, ImageStudy
from foolmeter.runtime.journal import Journal

IMAGES_AT_ONCE = 4
EARLY_DEPTH = 0.25
DISTORTIONS = ("relative_l2", "rms", "linf", "ssim")


def _batches(study: ImageStudy) -> Iterator[Tensor]:
    for start in range(0, len(study.tested), IMAGES_AT_ONCE):
        rows = np.arange(start, min(start + IMAGES_AT_ONCE, len(study.tested)))
        yield study.tested.read(rows).to(study.device)


def stored_images(study: ImageStudy, cells: Sequence[str]) -> np.ndarray:
    return np.concatenate([study.store.get(name)["X"] for name in cells])


def perturb(method: Method, study: ImageStudy, journal: Journal) -> Made:
    """A published generator's output is only clipped and rounded: the paper bounds nothing."""
    generator, ball, rng = None, study.ball, stream(study.seed, "noise")
    if method.recipe is not None:
        generator = load_generator(study.file(study.generator_name(method)))
        generator.network.to(study.device)
    images, sizes, seconds = [], [], 0.0
    for x in _batches(study):
        started = time.process_time()
        if generator is not None:
            change = generator.perturbation(x, ball)
        else:
            change = ball.draw(x, rng) if method.method == "noise" else torch.zeros_like(x)
        adversarial = (
            ball.settle(x, ball.fill(x, change))
            if method.equal
            else ball.domain.storable(x + change)
        )
        images.append(to_stored(adversarial))
        seconds += time.process_time() - started
        sizes.append(distortion.measure(x, adversarial))
    record = {
        name: torch.cat([one[name] for one in sizes]).nan_to_num().tolist() for name in DISTORTIONS
    }
    return record | {"seconds": {"image": seconds / len(study.tested)}}, {
        "X": np.concatenate(images)
    }


def search(column: str, number: int, study: ImageStudy, journal: Journal) -> Made:
    """P-RGF_D on one image, as an audit runs it, within the published L2 of √(0.001·D)."""
    image, queries = study.tested.take(np.array([number])), study.settings.queries
    started = time.process_time()
    rows = PriorRGF(queries=queries)(
        study.model(column),
        image,
        eps=math.sqrt(0.001 * math.prod(image.shape)),
        norm="l2",
        surrogate=study.model(SURROGATE),
        seed=study.seed + number,
        device=study.device,
    ).outcomes
    record = {
        name: np.nan_to_num(rows[name]).tolist()
        for name in (*DISTORTIONS, "before", "after", "queries")
    }
    return record | {"seconds": {"image": time.process_time() - started}}, {"X": rows["X"]}


def ask(column: str, cells: Sequence[str], study: ImageStudy, journal: Journal) -> Made:
    """A model's answers to the images that other cells made; with no cells, to the clean ones."""
    checked = study.checked(column)
    judge = Judge(checked.meter(journal), study.settings.votes if checked.random else 1)
    batches = _stored_batches(study, cells) if cells else _batches(study)
    return {"labels": torch.cat([judge.predict(x) for x in batches]).tolist()}, {}


def disturbance(cell: str, study: ImageStudy, journal: Journal) -> Made:
    """For each image, the mean relative change of the surrogate's early feature maps."""
    network = study.model("inception").network
    assert network is not None
    blocks = find_blocks(network, next(_batches(study)))
    early = [block for block in blocks if block.depth <= EARLY_DEPTH] or blocks[:1]
    pairs = zip(_batches(study), _stored_batches(study, [cell]), strict=True)
    changes = np.concatenate([feature_change(network, early, *pair) for pair in pairs])
    return {"change": changes.mean(1).tolist()}, {}


def _stored_batches(study: ImageStudy, cells: Sequence[str]) -> Iterator[Tensor]:
    images = stored_images(study, cells)
    for start in range(0, len(images), IMAGES_AT_ONCE):
        yield to_tensor(images[start : start + IMAGES_AT_ONCE]).to(study.device)
