"""MATLAB files: FieldTrip's epochs, plain arrays, and the events of EEGLAB's epochs."""

from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core.errors import InputError, listed, shape_text
from foolmeter.core.samples import label_text
from foolmeter.data.arrays import check_size, known_fields, typed_labels

SYNONYMS = {
    "data": "X",
    "epochs": "X",
    "label": "y",
    "labels": "y",
    "fs": "sfreq",
    "srate": "sfreq",
}


def read_variables(path: Path) -> dict[str, Any]:
    from pymatreader import read_mat

    check_size(path.name, path.stat().st_size)
    try:
        return {name: value for name, value in read_mat(path).items() if not name.startswith("__")}
    except Exception as error:  # SciPy and h5py each raise many kinds
        raise InputError(f"{path} cannot be read as a MATLAB file: {error}") from error


def variable_names(path: Path) -> list[str]:
    """From the headers alone, unless the file is of MATLAB's version 7.3."""
    from scipy.io import whosmat

    try:
        return [name for name, *_ in whosmat(path)]
    except Exception:  # reading it whole then names the fault
        return list(read_variables(path))


def read_mat(path: Path) -> tuple[dict[str, Any], float]:
    """The fields of our ``.npz``, and the time of each epoch's first sample."""
    variables = read_variables(path)
    structures = {
        n: v for n, v in variables.items() if isinstance(v, dict) and {"trial", "label"} <= set(v)
    }
    if len(structures) > 1:
        raise InputError(
            f"{path} holds several FieldTrip data sets: {listed(structures)}. Save one alone."
        )
    if structures:
        return _fieldtrip(*structures.values())
    renamed = {
        SYNONYMS.get(name.casefold(), name): value for name, value in variables.items()
    } | variables
    fields = {field: renamed[key] for field, key in known_fields(path.name, renamed).items()}
    if isinstance(x := fields["X"], np.ndarray) and x.ndim == 3 and "y" in fields:
        fields["X"] = _trials_first(path, x, len(np.atleast_1d(fields["y"])))
    for name in {"ch_names", "class_names"} & set(fields):
        fields[name] = [label_text(one).strip() for one in np.ravel(fields[name])]
    return fields, 0.0


def _trials_first(path: Path, x: np.ndarray, trials: int) -> np.ndarray:
    """MATLAB's users often keep channels × times × trials."""
    if x.shape[0] == x.shape[2] == trials:
        raise InputError(
            f"X in {path} is {shape_text(x.shape)} with {trials} labels, so either end could be "
            "the trials. Save it as an .npz of epochs × channels × times."
        )
    return x.transpose(2, 0, 1) if x.shape[2] == trials else x


def _fieldtrip(data: dict[str, Any]) -> tuple[dict[str, Any], float]:
    channels, times = np.ravel(data["label"]), data.get("time", [0.0])
    times = np.ravel(times[0] if isinstance(times, list) else times)
    trials = (
        data["trial"]
        if isinstance(data["trial"], list) or data["trial"].ndim == 3
        else [data["trial"]]
    )
    sfreq = data.get("fsample") or (round(1 / (times[1] - times[0]), 6) if len(times) > 1 else None)
    fields = {
        "X": [np.reshape(trial, (len(channels), -1)) for trial in trials],
        "ch_names": channels,
        "sfreq": sfreq,
    }
    if np.size(info := data.get("trialinfo", ())) and not isinstance(info, dict):
        fields["y"] = np.reshape(info, (len(trials), -1))[:, 0]
    return fields, float(times[0])


def locking_events(path: Path, eeg: dict[str, Any]) -> np.ndarray | None:
    """For each of EEGLAB's epochs, the event at time zero. MNE would join all events within it."""
    epochs, labels = eeg.get("epoch"), []
    if not isinstance(epochs, dict) or not {"eventtype", "eventlatency"} <= set(epochs):
        return None
    for number, (kinds, latencies) in enumerate(
        zip(epochs["eventtype"], epochs["eventlatency"], strict=True)
    ):
        if not np.size(latencies):
            raise InputError(f"Epoch {number} of {path} has no event, counting from 0.")
        labels.append(
            label_text(
                np.ravel(np.array(kinds, dtype=object))[np.abs(np.ravel(latencies)).argmin()]
            )
        )
    return typed_labels(labels)
