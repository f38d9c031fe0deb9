"""What the three readers share: the check for missing files, and the way from a run to epochs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core.errors import InputError, listed
from foolmeter.core.samples import Samples
from foolmeter.data import shaping
from foolmeter.data.preparation import Preparation
from foolmeter.data.recordings import Recording, from_recordings

# For each subject, the files that are expected, and those found for each.
Inventory = dict[str, dict[str, list[Path]]]
DECAY, WARM_UP, SMALLEST_SPREAD = 0.001, 1000, 1e-4


@dataclass(frozen=True)
class Run:
    """A continuous signal in microvolts, with the sample and the label of each event."""

    name: str
    signal: np.ndarray
    sfreq: float
    channels: Sequence[str]
    samples: np.ndarray
    labels: Sequence[str]


@dataclass(frozen=True)
class Original:
    """``expected`` describes its files. ``runs`` is given one subject's, and all in the folder."""

    title: str
    expected: str
    inventory: Callable[[list[Path]], Inventory]
    runs: Callable[[list[Path], list[Path]], Iterator[Run]]
    band: tuple[float, float]
    rate: float
    window: tuple[float, float]

    def is_among(self, files: list[Path]) -> bool:
        return any(any(found.values()) for found in self.inventory(files).values())

    def subjects(self, files: list[Path], whole: bool) -> tuple[dict[str, list[Path]], list[str]]:
        """Each subject's files, and those of absent subjects, which ``whole`` does not allow."""
        present, absent, lacking = {}, [], []
        for subject, found in self.inventory(files).items():
            missing = [name for name, paths in found.items() if not paths]
            if len(missing) == len(found) and not whole:
                absent += missing
            else:
                lacking += missing
                present[subject] = [path for paths in found.values() for path in paths]
        if lacking:
            raise InputError(
                f"{self.title} is incomplete: {listed(lacking, most=24)} cannot be found. "
                f"It consists of {self.expected}."
            )
        return present, absent

    def read(self, subjects: Mapping[str, list[Path]], files: list[Path], moving: bool) -> Samples:
        """With ``moving``, each run is standardised by exponential moving averages first."""
        recordings = (
            self._recording(run, subject, moving)
            for subject, own in subjects.items()
            for run in self.runs(own, files)
        )
        return from_recordings(self.title, recordings, Preparation(window=self.window))

    def _recording(self, run: Run, subject: str, moving: bool) -> Recording:
        import mne

        how = Preparation(filter=self.band, resample=self.rate)
        signal = shaping.filtered(run.signal, run.sfreq, how, run.name, continuous=True)
        signal = shaping.resampled(signal, run.sfreq, how)
        info = mne.create_info(list(run.channels), self.rate, "eeg")
        raw = mne.io.RawArray(moving_standard(signal) if moving else signal, info, verbose="error")
        raw.set_annotations(
            mne.Annotations(run.samples / run.sfreq, 0, run.labels), verbose="error"
        )
        return Recording(run.name, raw, subject, unit=None)


def moving_standard(signal: np.ndarray) -> np.ndarray:
    """Each channel less its moving mean, over its moving deviation. The start uses plain ones."""
    from scipy.signal import lfilter

    def average(values: np.ndarray, first: np.ndarray) -> np.ndarray:
        later = lfilter([DECAY], [1, DECAY - 1], values[:, WARM_UP:], zi=(1 - DECAY) * first)[0]
        return np.concatenate([first.repeat(min(WARM_UP, values.shape[1]), 1), later], 1)

    start = signal[:, :WARM_UP]
    centred = signal - average(signal, start.mean(1, keepdims=True))
    variance = average(centred**2, start.var(1, keepdims=True))
    return centred / np.maximum(np.sqrt(variance), SMALLEST_SPREAD)


def named(files: list[Path], name: str) -> list[Path]:
    return [path for path in files if path.name.casefold() == name.casefold()]


def require(variables: Mapping[str, Any], names: Sequence[str], path: Path) -> None:
    if missing := [name for name in names if name not in variables]:
        raise InputError(f"{path} lacks {listed(missing)}. It holds: {listed(variables)}.")
