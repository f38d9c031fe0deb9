"""Read an XDF file of the Lab Streaming Layer. pyxdf puts its streams on one clock."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core import progress
from foolmeter.core.domain import VOLTS_PER_UNIT, standard_unit
from foolmeter.core.errors import InputError, import_extra, listed
from foolmeter.core.labels import label_text, plain_name
from foolmeter.core.records import Rows
from foolmeter.data.devices import MARKER_COLUMN, NOT_EEG
from foolmeter.data.markers import marker_events
from foolmeter.data.recordings import Recording, annotated_raw
from foolmeter.data.sizes import check_size
from foolmeter.data.subjects import subject_of
from foolmeter.data.tables import heading
from foolmeter.data.timestamps import timing_of
from foolmeter.options.data import Preparation

Stream = dict[str, Any]
_TRIGGER = re.compile(rf"{MARKER_COLUMN}|trg|status")


def read_xdf(path: Path, how: Preparation) -> Recording:
    """Read the EEG stream at its nominal rate, with each marker at the sample nearest in time."""
    import mne

    check_size(f"Reading {path.name} needs", 4 * path.stat().st_size)
    loaded = import_extra("pyxdf", "xdf").load_xdf(str(path))[0]
    streams = [stream for stream in loaded if len(stream["time_stamps"])]
    eeg = _eeg_stream(path, streams, how)
    names, kinds, units = _channels(eeg)
    signal, sfreq = np.array(eeg["time_series"].T, np.float64, order="C"), _rate(eeg)
    if abs((effective := float(eeg["info"]["effective_srate"])) / sfreq - 1) > 0.02:
        progress.say(
            f"{path.name} states {sfreq:g} Hz, but its timestamps give {effective:.4g} Hz. It may "
            "have lost samples, which shifts the epochs against their events."
        )
    found = [
        _at_samples(stream, eeg["time_stamps"], sfreq)
        for stream in _marker_streams(path, [one for one in streams if one is not eeg], how)
    ]
    samples = np.concatenate([np.empty(0, int), *(own for own, _ in found)])
    timing = timing_of(eeg["time_stamps"])
    if how.markers is not None:
        kinds = ["misc" if kind == "stim" else kind for kind in kinds]
    info = mne.create_info(names, sfreq, kinds, verbose="error")
    events = [name for _, own in found for name in own]
    raw = annotated_raw(signal, info, samples, events, timing.gaps if timing else ())
    stated = {unit for unit, kind in zip(units, kinds, strict=True) if kind == "eeg"}
    unit = stated.pop() if len(stated) == 1 and stated <= VOLTS_PER_UNIT.keys() else None
    has_names = names != [str(number) for number in range(len(names))]
    return Recording(path.name, raw, subject_of(path), unit, files=(path,), has_names=has_names)


def _entry(node: Any, *keys: str) -> Any:
    """Follow ``keys`` through pyxdf's XML, where each child is a list. A missing one gives ""."""
    for key in keys:
        node = (node.get(key) or [""])[0] if isinstance(node, dict) else ""
    return node or ""


def _rate(stream: Stream) -> float:
    return float(_entry(stream["info"], "nominal_srate") or 0)


def _is_signal(stream: Stream) -> bool:
    return _rate(stream) > 0 and _entry(stream["info"], "channel_format") != "string"


def _kind(stream: Stream) -> str:
    return heading(_entry(stream["info"], "type"))


def _described(streams: list[Stream]) -> str:
    infos = (stream["info"] for stream in streams)
    names = (f"{_entry(i, 'name')} ({_entry(i, 'type')}, id {i['stream_id']})" for i in infos)
    return listed(names) or "none"


def _named(path: Path, streams: list[Stream], option: str, name: str) -> list[Stream]:
    """Return the streams that have this name or id. There must be at least one."""
    found = [
        stream
        for stream in streams
        if plain_name(name)
        in (plain_name(_entry(stream["info"], "name")), str(stream["info"]["stream_id"]))
    ]
    if not found:
        raise InputError(
            f"--{option} names {name}, which {path} lacks. It has: {_described(streams)}."
        )
    return found


def _eeg_stream(path: Path, streams: list[Stream], how: Preparation) -> Stream:
    found = [stream for stream in streams if _is_signal(stream)]
    if how.signal is not None:
        found = _named(path, found, "signal", how.signal)
    found = [stream for stream in found if _kind(stream) == "eeg"] or found
    if not found:
        raise InputError(
            f"{path} has no numeric stream with a regular rate, as EEG needs. Its streams that "
            f"hold samples are: {_described(streams)}."
        )
    if len(found) > 1:
        raise InputError(
            f"{path} has several streams that may be the EEG: {_described(found)}. Choose one by "
            "its name or id with --signal."
        )
    return found[0]


def _marker_streams(path: Path, streams: list[Stream], how: Preparation) -> list[Stream]:
    """Return the stream of events. If ``--events`` names them, they are sought in every one."""
    if how.markers is not None:
        return _named(path, streams, "markers", how.markers)
    typed = [stream for stream in streams if _TRIGGER.fullmatch(_kind(stream))]
    found = typed or [stream for stream in streams if not _is_signal(stream)]
    if len(found) > 1 and not how.events:
        raise InputError(
            f"{path} has several streams of markers: {_described(found)}. Choose one by its name "
            "or id with --markers, or name the events to keep with --events."
        )
    return found


def _channels(stream: Stream) -> tuple[list[str], list[str], list[str]]:
    """Return the name, the MNE type and the unit of each channel. Unnamed ones are numbered."""
    count = len(stream["time_series"][0])
    described = (_entry(stream["info"], "desc", "channels") or {}).get("channel", [])
    names, kinds, units = [], [], []
    for number, channel in enumerate(described if len(described) == count else [None] * count):
        name = _entry(channel, "label") or _entry(channel, "name") or str(number)
        kind = heading(_entry(channel, "type")) or "eeg"
        if _TRIGGER.fullmatch(kind) or _TRIGGER.fullmatch(heading(name)):
            kind = "stim"
        elif kind != "eeg" or NOT_EEG.search(heading(name)):
            kind = "misc"
        names.append(name)
        kinds.append(kind)
        units.append(standard_unit(_entry(channel, "unit")))
    return names, kinds, units


def _at_samples(stream: Stream, stamps: np.ndarray, sfreq: float) -> tuple[Rows, list[str]]:
    """Return the EEG sample and the name of each marker that was sent while EEG was recorded."""
    labels = [heading(name) for name in _channels(stream)[0]]
    column = labels.index("markervalue") if "markervalue" in labels else 0
    values, times = np.asarray(stream["time_series"])[:, column], stream["time_stamps"]
    if _rate(stream) > 0 and values.dtype.kind != "U":
        rows, names = marker_events(values)
        times = times[rows]
    else:
        names = [label_text(value).strip() for value in values]
    samples = np.rint(np.interp(times, stamps, np.arange(len(stamps)))).astype(int)
    kept = [n for n in np.flatnonzero(np.abs(stamps[samples] - times) < 1.5 / sfreq) if names[n]]
    return samples[kept], [names[n] for n in kept]
