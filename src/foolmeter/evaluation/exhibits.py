"""The arrays behind the report's figures. With them, a report is rebuilt without model or data."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pywt
import torch
from torch import Tensor, nn

from foolmeter.core import wavelets
from foolmeter.core.distortion import TINY
from foolmeter.core.features import Block, features, find_blocks
from foolmeter.core.records import Arrays
from foolmeter.core.samples import Samples, to_stored, to_tensor
from foolmeter.core.spatial import resize
from foolmeter.runtime.devices import to_float64

INPUTS_AVERAGED = 200
INPUTS_THROUGH_LAYERS = 8
PICTURES = 3
PICTURE_SIDE = 320
DEEPEST_LEVEL = 5
MORLET = "cmor1.5-1.0"


def gather(shards: Iterable[Arrays], data: Samples) -> tuple[Tensor, Tensor, Arrays]:
    """Return some clean inputs of one shape and their adversarial forms, the fooled ones first."""
    shard = max(shards, key=lambda one: int((one["status"] == "fooled").sum()))
    rows = np.argsort(shard["status"] != "fooled", kind="stable")[:INPUTS_AVERAGED]
    outcomes = {name: shard[name][rows] for name in ("index", "before", "after", "status")}
    positions = np.searchsorted(data.rows, outcomes["index"])
    return data.read(positions), to_tensor(shard["X"][rows]), outcomes


def exhibit(
    x: Tensor,
    adversarial: Tensor,
    outcomes: Arrays,
    network: nn.Module | None,
    channel: int | None = None,
) -> Arrays:
    """Return one run's examples, its energy by wavelet level, and its effect on the layers."""
    count = PICTURES if x.ndim == 4 else 1
    clean, attacked = x[:count], adversarial[:count]
    if x.ndim == 4 and (excess := max(x.shape[2:]) / PICTURE_SIDE) > 1:
        sides = [max(1, round(side / excess)) for side in x.shape[2:]]
        clean, attacked = resize(clean, sides), resize(attacked, sides)
    arrays = {"clean": to_stored(clean), "adversarial": to_stored(attacked)}
    arrays |= {name: values[:count] for name, values in outcomes.items()}
    if levels := min(DEEPEST_LEVEL, wavelets.max_level(x.shape[2:])):
        energy = wavelets.energy_by_level(to_float64(adversarial - x), levels).sum(0)
        arrays["energy"] = (energy / energy.sum().clamp_min(TINY)).numpy()
    if network is not None:
        with suppress(Exception):  # a model that fails here loses one figure, not its audit
            if blocks := find_blocks(network, x):
                changes = feature_change(network, blocks, x[:INPUTS_THROUGH_LAYERS], adversarial)
                arrays |= {
                    "layers": np.array([b.name for b in blocks]),
                    "layer_change": changes.mean(0),
                }
    fooled = torch.from_numpy(outcomes["status"] == "fooled")
    if x.ndim == 3 and fooled.any() and x.shape[-1] >= 16:
        arrays |= _spectrograms(x, adversarial, fooled, channel)
    return arrays


@torch.no_grad()
def feature_change(
    network: nn.Module, blocks: list[Block], x: Tensor, adversarial: Tensor
) -> np.ndarray:
    """``(inputs, blocks)``: the L2 change of each block's output, over its clean norm."""
    changes = []
    for pair in zip(x, adversarial, strict=False):
        maps = zip(*(features(network, blocks, one[None]) for one in pair), strict=True)
        changes.append([float((b - a).norm() / a.norm().clamp_min(TINY)) for a, b in maps])
    return np.array(changes)


def _spectrograms(x: Tensor, adversarial: Tensor, fooled: Tensor, channel: int | None) -> Arrays:
    """Return mean Morlet amplitudes of originals, successes and perturbations on one channel."""
    change = (adversarial - x)[fooled]
    if channel is None:
        channel = int(change.double().square().sum((0, 2)).argmax())
    cycles = np.geomspace(max(3 / x.shape[-1], 0.005), 0.45, 40)
    scales = pywt.frequency2scale(MORLET, cycles)
    maps = []
    for epochs in (x, adversarial[fooled], change):
        rows = epochs[:, channel].double().numpy()
        transform = pywt.cwt(rows - rows.mean(1, keepdims=True), scales, MORLET, method="fft")[0]
        maps.append(np.abs(transform).mean(1) * 2 / np.sqrt(scales)[:, None])
    return {
        "spectrograms": np.array(maps, dtype=np.float32),
        "cycles_per_sample": cycles,
        "channel": np.array(channel),
    }
