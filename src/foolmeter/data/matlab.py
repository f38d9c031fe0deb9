"""Read epochs from MATLAB files: FieldTrip's structures, plain arrays, and EEGLAB's events."""

from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core.errors import InputError, listed, shape_text
from foolmeter.core.labels import label_text
from foolmeter.data.arrays import known_fields
from foolmeter.data.labels import typed_labels
from foolmeter.data.sizes import check_size

SYNONYMS = {
    "data": "X",
    "epochs": "X",
    "label": "y",
    "labels": "y",
    "fs": "sfreq",
    "srate": "sfreq",
}


def read_variables(path: Path) -> dict[str, Any]:
    """Return every variable of the file, with structs as dicts and cells as lists."""
    from pymatreader import read_mat

    check_size(f"Reading {path.name} needs", path.stat().st_size)
    try:
        return {name: value for name, value in read_mat(path).items() if not name.startswith("__")}
    except Exception as error:  # SciPy and h5py each raise many kinds of error.
        raise InputError(f"{path} cannot be read as a MATLAB file: {error}") from error


def variable_names(path: Path) -> list[str]:
    """Return the names of the variables. Only a file of version 7.3 is read whole for that."""
    from scipy.io import whosmat

    try:
        return [name for name, *_ in whosmat(path)]
    except Exception:  # If the file is damaged, reading it whole names the fault.
        return list(read_variables(path))


def epochs_in(path: Path, variables: dict[str, Any]) -> tuple[dict[str, Any], float] | None:
    """Return the fields of foolmeter's ``.npz``, and the time in seconds of the first sample.

    The result is None if the variables hold no epochs, as those of a continuous recording do not.
    """
    structures = {n: v for n, v in variables.items() if _is_fieldtrip(v)}
    if len(structures) > 1:
        raise InputError(
            f"{path} holds several FieldTrip data sets: {listed(structures)}. Save one alone."
        )
    if structures:
        return _fieldtrip(*structures.values())
    renamed = {
        SYNONYMS.get(name.casefold(), name): value for name, value in variables.items()
    } | variables
    if not any(name.casefold() == "x" and _is_batch(value) for name, value in renamed.items()):
        return None
    fields = {field: renamed[key] for field, key in known_fields(path.name, renamed).items()}
    if isinstance(x := fields["X"], np.ndarray) and x.ndim == 3 and "y" in fields:
        fields["X"] = _trials_first(path, x, len(np.atleast_1d(fields["y"])))
    for name in {"ch_names", "class_names"} & set(fields):
        fields[name] = [label_text(one).strip() for one in np.ravel(fields[name])]
    return fields, 0.0


def _is_batch(value: Any) -> bool:
    """Whether this is an array of epochs or images, or a cell array with one in each cell."""
    if isinstance(value, list):
        return all(isinstance(one, np.ndarray) for one in value)
    return np.ndim(value) > 2


def _is_fieldtrip(value: Any) -> bool:
    """Whether this is a struct with FieldTrip's fields, whose trials are signals, not positions."""
    if not isinstance(value, dict) or not {"trial", "label"} <= set(value):
        return False
    return isinstance(value["trial"], list) or np.ndim(value["trial"]) > 1 or "time" in value


def _trials_first(path: Path, x: np.ndarray, trials: int) -> np.ndarray:
    """Return trials × channels × times, from that or from MATLAB's channels × times × trials."""
    if x.shape[0] == x.shape[2] == trials:
        raise InputError(
            f"X in {path} is {shape_text(x.shape)} with {trials} labels, so either end could be "
            "the trials. Save it as an .npz of epochs × channels × times."
        )
    return x.transpose(2, 0, 1) if x.shape[2] == trials else x


def _fieldtrip(data: dict[str, Any]) -> tuple[dict[str, Any], float]:
    """Return the fields of a FieldTrip structure, labelled by the first column of trialinfo."""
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
    """Return the event at time zero of each EEGLAB epoch. MNE would join all events within it."""
    epochs, labels = eeg.get("epoch"), []
    if not isinstance(epochs, dict) or not {"eventtype", "eventlatency"} <= set(epochs):
        return None
    for number, (kinds, latencies) in enumerate(
        zip(epochs["eventtype"], epochs["eventlatency"], strict=True)
    ):
        if not np.size(latencies):
            raise InputError(f"Epoch {number} of {path} has no event, counting from 0. Remove it.")
        labels.append(
            label_text(
                np.ravel(np.array(kinds, dtype=object))[np.abs(np.ravel(latencies)).argmin()]
            )
        )
    return typed_labels(labels)
