"""Check an original data set for missing files, and turn its runs into epochs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core.errors import InputError, listed
from foolmeter.core.samples import Samples
from foolmeter.data.cutting import filter_and_resample
from foolmeter.data.recordings import Recording, from_recordings
from foolmeter.options.data import Preparation

# This maps each subject to the names of its expected files, and each name to the files found.
Inventory = dict[str, dict[str, list[Path]]]
DECAY, WARM_UP, SMALLEST_SPREAD = 0.001, 1000, 1e-4


@dataclass(frozen=True)
class Run:
    """A signal of ``(channels, times)`` in microvolts, with each event's sample and label."""

    name: str
    signal: np.ndarray
    sfreq: float
    channels: Sequence[str]
    samples: np.ndarray
    labels: Sequence[str]


@dataclass(frozen=True)
class Original:
    """One of the paper's data sets, with the band (Hz), rate (Hz) and window (s) that it uses.

    ``expected`` describes its files for messages, and ``inventory`` finds them. ``runs`` reads one
    subject's files, and is also given all files of the folder, among which the labels may be.
    """

    title: str
    expected: str
    inventory: Callable[[list[Path]], Inventory]
    runs: Callable[[list[Path], list[Path]], Iterator[Run]]
    band: tuple[float, float]
    rate: float
    window: tuple[float, float]

    def is_among(self, files: list[Path]) -> bool:
        """Whether any of these files belongs to this data set."""
        return any(any(found.values()) for found in self.inventory(files).values())

    def subjects(self, files: list[Path], whole: bool) -> tuple[dict[str, list[Path]], list[str]]:
        """Return the files of each subject that is present, and the file names of absent subjects.

        A subject that lacks some files is an error. With ``whole``, an absent subject is one too.
        """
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
        """Cut the subjects' runs into epochs. With ``moving``, `moving_standard` comes first."""
        recordings = (
            self._recording(run, subject, moving)
            for subject, own in subjects.items()
            for run in self.runs(own, files)
        )
        data = from_recordings(self.title, recordings, Preparation(window=self.window))
        return replace(data, files=tuple(path.absolute() for path in files))

    def _recording(self, run: Run, subject: str, moving: bool) -> Recording:
        import mne

        info = mne.create_info(list(run.channels), run.sfreq, "eeg")
        raw = mne.io.RawArray(run.signal, info, verbose="error")
        filter_and_resample(raw, Preparation(filter=self.band, resample=self.rate), run.name)
        if moving:
            raw.apply_function(moving_standard, channel_wise=False, verbose="error")
        raw.set_annotations(
            mne.Annotations(run.samples / run.sfreq, 0, run.labels), verbose="error"
        )
        return Recording(run.name, raw, subject, unit=None)


def moving_standard(signal: np.ndarray) -> np.ndarray:
    """Standardise ``(channels, times)`` by each channel's exponential moving mean and variance.

    The first `WARM_UP` samples are standardised by their own plain mean and variance.
    """
    from scipy.signal import lfilter

    def average(values: np.ndarray, first: np.ndarray) -> np.ndarray:
        later = lfilter([DECAY], [1, DECAY - 1], values[:, WARM_UP:], zi=(1 - DECAY) * first)[0]
        return np.concatenate([first.repeat(min(WARM_UP, values.shape[1]), 1), later], 1)

    start = signal[:, :WARM_UP]
    centred = signal - average(signal, start.mean(1, keepdims=True))
    variance = average(centred**2, start.var(1, keepdims=True))
    return centred / np.maximum(np.sqrt(variance), SMALLEST_SPREAD)


def named(files: list[Path], name: str) -> list[Path]:
    """Return the files that have this name, in any letter case."""
    return [path for path in files if path.name.casefold() == name.casefold()]


def require(variables: Mapping[str, Any], names: Sequence[str], path: Path) -> None:
    """Raise `InputError` unless the file's variables include all of these names."""
    if missing := [name for name in names if name not in variables]:
        raise InputError(f"{path} lacks {listed(missing)}. It holds: {listed(variables)}.")
