"""Read the EPFL P300 data (Hoffmann et al. 2008)."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np

from foolmeter.core.errors import InputError, shape_text
from foolmeter.data.matlab import read_variables
from foolmeter.data.originals.common import Inventory, Original, Run, require

SUBJECTS, SESSIONS = (1, 2, 3, 4, 6, 7, 8, 9), (1, 2, 3, 4)
SFREQ, FIRST_FLASH = 2048.0, 0.4
CHANNELS = (
    "Fp1 AF3 F7 F3 FC1 FC5 T7 C3 CP1 CP5 P7 P3 Pz PO3 O1 Oz O2 PO4 P4 P8 CP6 CP2 C4 T8 FC6 FC2 F4 "
    "F8 AF4 Fp2 Fz Cz"
)


def _inventory(files: list[Path]) -> Inventory:
    runs = [path for path in files if path.name.casefold().endswith("_epochs.mat")]
    return {
        str(subject): {
            f"{folder}/eeg_*_epochs.mat": [
                path for path in runs if path.parent.as_posix().casefold().endswith(folder)
            ]
            for folder in (f"subject{subject}/session{session}" for session in SESSIONS)
        }
        for subject in SUBJECTS
    }


def _runs(own: list[Path], files: list[Path]) -> Iterator[Run]:
    """Yield each run without its trailing zeros, referenced to the mean of the two mastoids."""
    for path in own:
        variables, channels = read_variables(path), CHANNELS.split()
        require(variables, ("data", "events", "stimuli", "target"), path)
        data, stamps = np.asarray(variables["data"], float), np.atleast_2d(variables["events"])
        stimuli = np.ravel(variables["stimuli"])
        if len(data) != len(channels) + 2 or stamps.shape != (len(stimuli), 6):
            raise InputError(
                f"{path} has data of {shape_text(data.shape)} and events of "
                f"{shape_text(stamps.shape)}. Expected 34 rows, and 6 columns for each stimulus."
            )
        data = data[:, : len(np.trim_zeros(np.abs(data).sum(0), "b"))]
        minutes = [datetime(*map(int, stamp[:5])) for stamp in stamps]  # type: ignore[arg-type]
        seconds = [(minute - minutes[0]).total_seconds() for minute in minutes] + stamps[:, 5]
        samples = np.floor(SFREQ * (seconds - seconds[0] + FIRST_FLASH) + 1e-6)
        labels = np.where(stimuli == variables["target"], "target", "nontarget").tolist()
        yield Run(str(path), data[:-2] - data[-2:].mean(0), SFREQ, channels, samples, labels)


EPFL = Original(
    "EPFL P300",
    "subjectN/sessionM/eeg_*_epochs.mat, for subjects 1 to 4 and 6 to 9 and sessions 1 to 4",
    _inventory,
    _runs,
    band=(1, 40),
    rate=256,
    window=(0, 1),
)
