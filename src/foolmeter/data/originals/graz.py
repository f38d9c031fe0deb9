"""Read BCI Competition IV 2a (Tangermann et al. 2012), from GDF or from BNCI's .mat files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from foolmeter.core.errors import InputError
from foolmeter.data.eeg_files import reading
from foolmeter.data.matlab import read_variables, variable_names
from foolmeter.data.originals.common import Inventory, Original, Run, named, require

CHANNELS = "Fz FC3 FC1 FCz FC2 FC4 C5 C3 C1 Cz C2 C4 C6 CP3 CP1 CPz CP2 CP4 P1 Pz P2 POz"
CLASSES = {1: "left", 2: "right", 3: "feet", 4: "tongue"}
TRIAL_START, UNKNOWN_CUE = 768, 783
SECONDS_TO_CUE = 2


def _holding(files: list[Path], stem: str, variable: str) -> list[Path]:
    """Return the files that hold this variable. BNCI's files and label files share their names."""
    return [path for path in named(files, f"{stem}.mat") if variable in variable_names(path)]


def _inventory(files: list[Path]) -> Inventory:
    return {
        subject: {
            f"{stem}.gdf or .mat": (_holding(files, stem, "data") + named(files, f"{stem}.gdf"))[:1]
            for stem in (f"{subject}T", f"{subject}E")
        }
        for subject in (f"A{number:02d}" for number in range(1, 10))
    }


def _runs(own: list[Path], files: list[Path]) -> Iterator[Run]:
    for path in own:
        yield from _bnci(path) if path.suffix.lower() == ".mat" else [_gdf(path, files)]


def _run(path: Path, signal: np.ndarray, sfreq: float, cues: np.ndarray, y: np.ndarray) -> Run:
    """Make a run without the EOG channels, which come last. The NaN between runs become zero."""
    channels = CHANNELS.split()
    if len(cues) != len(y) or not set(y.tolist()) <= set(CLASSES) or len(signal) < len(channels):
        raise InputError(
            f"{path} has {len(signal)} channels, {len(cues)} cues and {len(y)} labels. Expected "
            "25 channels, and a label from 1 to 4 for each cue."
        )
    labels = [CLASSES[number] for number in y.tolist()]
    return Run(str(path), np.nan_to_num(signal[: len(channels)]), sfreq, channels, cues, labels)


def _bnci(path: Path) -> Iterator[Run]:
    runs = read_variables(path)["data"]
    if isinstance(runs, dict):  # A struct array comes as one list for each field.
        several = isinstance(runs.get("X"), list)
        rows = zip(*runs.values(), strict=True) if several else [runs.values()]
        runs = [dict(zip(runs, row, strict=True)) for row in rows]
    for run in runs:
        require(run, ("X", "trial", "y", "fs"), path)
        if np.size(run["trial"]):
            cues = np.ravel(run["trial"]).astype(int) - 1 + SECONDS_TO_CUE * int(run["fs"])
            yield _run(path, run["X"].T, float(run["fs"]), cues, np.ravel(run["y"]))


def _gdf(path: Path, files: list[Path]) -> Run:
    import mne

    with reading(path):
        raw = mne.io.read_raw_gdf(path, preload=True, verbose="error")
    codes, sfreq = raw.annotations.description.astype(int), raw.info["sfreq"]
    cued = np.isin(codes - TRIAL_START, list(CLASSES)) | (codes == UNKNOWN_CUE)
    y = codes[cued] - TRIAL_START
    if UNKNOWN_CUE in codes:
        if not (tables := _holding(files, path.stem, "classlabel")):
            raise InputError(
                f"{path} has no labels of its own. They come as {path.stem}.mat, with the "
                "variable classlabel, which cannot be found."
            )
        y = np.ravel(read_variables(tables[0])["classlabel"])
    return _run(path, 1e6 * raw.get_data(), sfreq, np.rint(raw.annotations.onset[cued] * sfreq), y)


GRAZ = Original(
    "BCI Competition IV 2a",
    "A01T to A09T and A01E to A09E, as BNCI's .mat files, or as .gdf with the labels in A0sE.mat",
    _inventory,
    _runs,
    band=(4, 40),
    rate=128,
    window=(0.5, 2.5),
)
