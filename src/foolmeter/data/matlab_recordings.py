"""Read continuous recordings from MATLAB variables, as g.tec, BNCI, BBCI and BioSig lay them out.

MATLAB has no standard for them. The signal is known by its shape, and the rest by these names.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core.domain import VOLTS_PER_UNIT, standard_unit
from foolmeter.core.errors import InputError, listed, shape_text
from foolmeter.core.labels import label_text
from foolmeter.core.records import Rows
from foolmeter.data.arrays import stated_rate
from foolmeter.data.devices import MARKER_COLUMN
from foolmeter.data.markers import marker_events
from foolmeter.data.recordings import Recording, annotated_raw
from foolmeter.data.shaping import settle_rate
from foolmeter.data.subjects import subject_of
from foolmeter.data.tables import heading
from foolmeter.options.data import Preparation

SIGNAL = r"x|y|s|cnt|data|eeg(data)?|signals?|raw"
RATE = r"fs|sfreq|srate|fsample|samp(le|ling)?(rate|freq(uency)?)"
CHANNELS = r"clab|ch(an(nel)?)?(names|labels)|channels|electrodes|labels?"
# These name a vector with one value for each sample, the better names first.
TRIGGERS = (rf"trigs?|{MARKER_COLUMN}", r"y|labels?|stimul(us|i)")
# These name the samples of the events, counted from 1, and their labels.
POSITIONS, LABELS = r"pos|trial|latency|(event)?(onsets?|samples?)", r"y|(event)?(type?s?|labels?)"
SHORTEST_RECORDING = 100


def read_continuous(path: Path, variables: dict[str, Any], how: Preparation) -> list[Recording]:
    """Return the file's recording, or one for each run if a cell or struct array holds several."""
    runs = _runs(variables)
    return [
        _recording(path, f"{path.name}, run {number}" if len(runs) > 1 else path.name, run, how)
        for number, run in enumerate(runs, start=1)
    ]


def _flattened(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each variable, and each field of a struct under a dotted name such as ``mrk.pos``."""
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _is_signal(value: Any) -> bool:
    """Whether this is a numeric matrix that is much longer than it is wide."""
    is_matrix = isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype.kind in "fiu"
    return is_matrix and max(value.shape) >= max(SHORTEST_RECORDING, 2 * min(value.shape))


def _runs(variables: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the flattened variables of each run. Those outside the runs are shared by all."""
    for name, value in variables.items():
        if isinstance(value, dict) and all(isinstance(one, list) for one in value.values()):
            # pymatreader gives a struct array as one list for each field.
            value = [
                dict(zip(value, row, strict=False)) for row in zip(*value.values(), strict=False)
            ]
        is_list = isinstance(value, list) and all(isinstance(run, dict) for run in value)
        if is_list and any(_is_signal(one) for run in value for one in run.values()):
            return [dict(_flattened(variables | {name: run})) for run in value]
    return [dict(_flattened(variables))]


def _named(pattern: str, names: Any) -> list[str]:
    """Return the names whose last part, after any dot, matches the pattern."""
    return [name for name in names if re.fullmatch(pattern, heading(name.rpartition(".")[2]))]


def _contents(run: dict[str, Any]) -> str:
    shapes = {name: getattr(value, "shape", ()) for name, value in run.items()}
    return listed((f"{k} ({shape_text(v)})" if v else k for k, v in shapes.items()), most=30)


def _one(name: str, run: dict[str, Any], found: list[str], option: str, expected: str) -> str:
    """Return the only variable that was found, or ask for the option that chooses one."""
    if len(found) != 1:
        raise InputError(
            f"{name} has {f'more than one ({listed(found)})' if found else 'no'} variable that "
            f"can be {expected}. It holds: {_contents(run) or 'nothing'}. Name one with --{option}."
        )
    return found[0]


def _chosen(given: str, names: list[str]) -> list[str]:
    return [one for one in names if heading(one) == heading(given)] or _named(
        re.escape(heading(given)), names
    )


def _recording(path: Path, name: str, run: dict[str, Any], how: Preparation) -> Recording:
    import mne

    found = [key for key, value in run.items() if _is_signal(value)]
    found = _chosen(how.signal, found) if how.signal else _named(SIGNAL, found) or found
    expected = "epochs named X, or a continuous signal of samples × channels"
    signal = run[_one(name, run, found, "signal", expected)]
    signal = np.array(signal.T if len(signal) > signal.shape[1] else signal, np.float64, order="C")
    rates = [stated_rate(name, np.unique(run[key])) for key in _named(RATE, run)]
    if (sfreq := settle_rate(rates[0] if rates else None, how.sfreq, name)) is None:
        raise InputError(f"{name} does not give its sampling rate. State it with --sfreq.")
    texts = [np.ravel(run[key]) for key in _named(CHANNELS, run)]
    texts = [one for one in texts if len(one) == len(signal) and one.dtype.kind == "U"]
    channels = [str(one).strip() for one in (texts[0] if texts else range(len(signal)))]
    units = [standard_unit(run[key]) for key in _named("units?", run) if isinstance(run[key], str)]
    unit = units[0] if units and units[0] in VOLTS_PER_UNIT else None
    info = mne.create_info(channels, sfreq, "eeg", verbose="error")
    raw = annotated_raw(signal, info, *_events(name, run, signal.shape[1], how))
    return Recording(name, raw, subject_of(path), unit, files=(path,), has_names=bool(texts))


def _events(
    name: str, run: dict[str, Any], length: int, how: Preparation
) -> tuple[Rows, list[str]]:
    """Return each event's sample and name, from a trigger vector or from positions and labels."""
    vectors = [key for key, value in run.items() if getattr(value, "shape", ()) == (length,)]
    if how.markers:
        found = _chosen(how.markers, vectors)
    else:
        found = _named(TRIGGERS[0], vectors) or _named(TRIGGERS[1], vectors)
    if found or how.markers or not _named(POSITIONS, run):
        expected = f"the events, with one value for each of the {length:,} samples"
        return marker_events(run[_one(name, run, found, "markers", expected)])
    key = _named(POSITIONS, run)[0]
    positions, struct = np.ravel(run[key]), key.rpartition(".")[0]
    beside = [np.asarray(run[k]) for k in _named(LABELS, run) if k.rpartition(".")[0] == struct]
    # BBCI's toolbox has a row of zeros and ones for each class.
    beside = [one.argmax(0) + 1 if one.shape[1:] == positions.shape else one for one in beside]
    labels = [one.ravel() for one in beside if one.size == len(positions)]
    is_inside = positions.dtype.kind in "fiu" and ((positions >= 1) & (positions <= length)).all()
    # EEGLAB's latencies may lie between samples. Other fractions are likely to be seconds.
    if not labels or not is_inside or ((positions % 1).any() and not key.endswith("latency")):
        raise InputError(
            f"{key} in {name} must hold sample numbers from 1 to {length:,}, with a label for each "
            f"in a variable such as y. The file holds: {_contents(run)}. If one of those has a "
            "marker for every sample, name it with --markers."
        )
    names = [label_text(label).strip() for label in labels[0]]
    kept = [n for n, one in enumerate(names) if one != "nan"]
    return np.rint(positions[kept]).astype(int) - 1, [names[n] for n in kept]
