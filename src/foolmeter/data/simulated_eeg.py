"""Simulate EEG of several subjects, as 1/f sources and a class effect mixed onto electrodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from foolmeter.core.errors import look_up

SFREQ = 128.0
MICROVOLTS = 10.0
WEAK_ERN, THETA_GROWTH = 0.17, 1.25
Effect = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


def _wave(times: np.ndarray, peaks: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((times - peaks[:, None]) / width) ** 2)


def _p300(y: np.ndarray, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return two sources: an early response to every flash, and a late positive one to targets."""
    latency = rng.normal(rng.normal(0.34, 0.015), 0.025, len(y))
    early = -0.4 * _wave(times, np.full(len(y), 0.17), 0.025)
    return np.stack([early, 0.8 * y[:, None] * _wave(times, latency, 0.06)], axis=1)


def _ern(y: np.ndarray, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return two sources that follow an error: a sharp negativity, then a broader positivity."""
    latency = rng.normal(rng.normal(0.26, 0.01), 0.015, len(y))
    waves = [-0.8 * _wave(times, latency, 0.03), 0.6 * _wave(times, latency + 0.14, 0.06)]
    return np.stack(waves, axis=1) * y[:, None, None]


def _weak_ern(y: np.ndarray, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a faint ERN, and a burst of theta at a random phase that grows after an error.

    The two are scaled so that CNNs reach about 75% balanced accuracy, as on real error potentials.
    """
    phase = rng.normal(6, 0.7, (len(y), 1)) * times + rng.uniform(size=(len(y), 1))
    burst = np.sin(2 * np.pi * phase) * _wave(times, np.full(len(y), 0.35), 0.15)
    theta = burst * rng.lognormal(-1.2 + THETA_GROWTH * y, 0.5)[:, None]
    return np.concatenate([WEAK_ERN * _ern(y, times, rng), theta[:, None]], axis=1)


def _motor(y: np.ndarray, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mu rhythm for each of four limbs, which fades while its movement is imagined."""
    shape = (len(y), 4, 1)
    hertz = rng.normal(rng.uniform(10, 12), 0.5, shape)
    rhythm = np.sin(2 * np.pi * (hertz * times + rng.uniform(size=shape)))
    active = (y[:, None] == np.arange(4))[..., None]
    return (
        rhythm
        * rng.lognormal(-0.3, 0.25, shape)
        * (1 - 0.7 * active / (1 + np.exp(6 - 20 * times)))
    )


@dataclass(frozen=True)
class _Paradigm:
    shares: dict[str, float]
    seconds: float
    effect: Effect


PARADIGMS = {
    "p300": _Paradigm({"nontarget": 5 / 6, "target": 1 / 6}, 1.0, _p300),
    "ern": _Paradigm({"correct": 0.71, "error": 0.29}, 1.3, _ern),
    "weak-ern": _Paradigm({"correct": 0.71, "error": 0.29}, 1.3, _weak_ern),
    "motor": _Paradigm(dict.fromkeys(("left", "right", "feet", "tongue"), 0.25), 2.0, _motor),
}


def simulate_eeg(
    paradigm: str = "p300", subjects: int = 10, epochs: int = 240, channels: int = 16, seed: int = 0
) -> dict[str, Any]:
    """Return simulated EEG as the arrays of foolmeter's ``.npz``.

    ``paradigm`` is "p300", "ern", "weak-ern" or "motor". ``X`` has the shape ``(subjects * epochs,
    channels, times)``, and is in microvolts at 128 Hz.
    """
    kind = look_up(PARADIGMS, paradigm, "paradigm")
    rng = np.random.default_rng(seed)
    times = np.arange(round(kind.seconds * SFREQ)) / SFREQ
    electrodes = _sunflower(channels)
    generators, background = rng.uniform(-0.6, 0.6, (4, 2)), rng.uniform(-1, 1, (3 * channels, 2))
    bounds = np.cumsum(list(kind.shares.values()))
    xs, ys = [], []
    for _ in range(subjects):
        y = rng.permutation(np.searchsorted(bounds, (np.arange(epochs) + 0.5) / epochs))
        mixing = _lead_field(electrodes, background, rng)
        mixing /= np.linalg.norm(mixing, axis=1, keepdims=True)
        x = mixing @ _pink((epochs, len(background), len(times)), rng)
        effect = kind.effect(y, times, rng)
        x += _lead_field(electrodes, generators[: effect.shape[1]], rng) @ effect
        x += 0.25 * _pink(x.shape, rng)
        xs.append((x * MICROVOLTS * rng.lognormal(0, 0.15)).astype(np.float32))
        ys.append(y)
    return {
        "X": np.concatenate(xs),
        "y": np.concatenate(ys),
        "subject": np.repeat(np.arange(1, subjects + 1), epochs),
        "sfreq": SFREQ,
        "unit": "uV",
        "ch_names": [f"E{number}" for number in range(1, channels + 1)],
        "class_names": list(kind.shares),
        "simulated": True,
    }


def _sunflower(count: int) -> np.ndarray:
    """Return ``(count, 2)`` points spread evenly over the unit disc, which stands for the scalp."""
    turns = np.arange(count) * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt((np.arange(count) + 0.5) / count)
    return np.stack([radii * np.cos(turns), radii * np.sin(turns)], axis=1)


def _lead_field(
    electrodes: np.ndarray, sources: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the ``(electrodes, sources)`` gains of one head, whose sources are moved a little."""
    moved = sources + rng.normal(0, 0.06, sources.shape)
    return np.exp(-np.square(electrodes[:, None] - moved).sum(-1) / 0.4)


def _pink(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return noise of unit variance, with 1/f power from 1 to 40 Hz along its last axis."""
    hertz = np.fft.rfftfreq(2 * shape[-1], 1 / SFREQ)
    gain = ((hertz >= 1) & (hertz <= 40)) / np.sqrt(np.maximum(hertz, 1))
    white = rng.standard_normal((*shape[:-1], 2 * shape[-1]), dtype=np.float32)
    noise = np.fft.irfft(np.fft.rfft(white) * gain)[..., : shape[-1]]
    return noise / noise.std()
