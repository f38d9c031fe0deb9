"""Read the feedback error potentials of Kaggle's BCI Challenge (Margaux et al. 2012)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from foolmeter.core.errors import InputError, listed
from foolmeter.data.headset import read_headset
from foolmeter.data.labels import typed_labels
from foolmeter.data.originals.common import Inventory, Original, Run, named
from foolmeter.data.recordings import GAP
from foolmeter.data.tables import text_rows
from foolmeter.options.data import Preparation

SUBJECTS = (2, 6, 7, 11, 12, 13, 14, 16, 17, 18, 20, 21, 22, 23, 24, 26)
SESSIONS, SFREQ = range(1, 6), 200.0
LABELS, COLUMNS = "TrainLabels.csv", ("IdFeedBack", "Prediction")
CLASSES = {"0": "error", "1": "correct"}


def _inventory(files: list[Path]) -> Inventory:
    return {
        f"S{subject:02d}": {
            name: named(files, name)[:1]
            for name in (f"Data_S{subject:02d}_Sess{session:02d}.csv" for session in SESSIONS)
        }
        for subject in SUBJECTS
    }


def read_labels(path: Path) -> dict[str, str]:
    """Map each feedback's id, such as ``s02_sess01_fb001``, to its class."""
    labels: dict[str, str] = {}
    for line, (feedback, value) in text_rows(path, COLUMNS):
        if (label := CLASSES.get(str(typed_labels([value])[0]))) is None:
            raise InputError(f"Line {line} of {path} has the prediction {value!r}, not 0 or 1.")
        if labels.setdefault(feedback.casefold(), label) != label:
            raise InputError(f"Line {line} of {path} gives {feedback} a second label.")
    return labels


def _runs(own: list[Path], files: list[Path]) -> Iterator[Run]:
    if not (tables := named(files, LABELS)):
        raise InputError(f"The Kaggle ERN recordings have no labels: {LABELS} cannot be found.")
    labels = read_labels(tables[0])
    for path in own:
        raw, session = read_headset(path, Preparation(sfreq=SFREQ)).raw, path.stem[5:].casefold()
        onsets = raw.annotations.onset[raw.annotations.description != GAP]
        ids = [f"{session}_fb{number + 1:03d}" for number in range(len(onsets))]
        if unmatched := set(ids) ^ {one for one in labels if one.startswith(session)}:
            raise InputError(
                f"{path} has {len(ids)} feedbacks, which do not match those of {tables[0]}: "
                f"{listed(sorted(unmatched), 3)}. One of the two files is cut short."
            )
        channels = [name for name in raw.ch_names if name.casefold() != "eog"]
        samples = np.rint(onsets * SFREQ)
        signal = raw.get_data([raw.ch_names.index(name) for name in channels])
        yield Run(str(path), signal, SFREQ, channels, samples, [labels[one] for one in ids])


KAGGLE = Original(
    "Kaggle ERN",
    f"{LABELS} and Data_Sss_Sess01.csv to Sess05.csv, for the subjects "
    + ", ".join(f"{subject:02d}" for subject in SUBJECTS),
    _inventory,
    _runs,
    band=(1, 40),
    rate=SFREQ,
    window=(0, 1.3),
)
