"""Continuous recordings with events, cut into epochs."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core import progress
from foolmeter.core.errors import InputError, listed
from foolmeter.core.samples import Samples
from foolmeter.data import shaping
from foolmeter.data.arrays import check_size, from_arrays, typed_labels
from foolmeter.data.preparation import Preparation

_NO_EVENT = re.compile(r"bad|edge|boundary|new segment", re.IGNORECASE)
_BREAK = re.compile(r"bad|edge|boundary", re.IGNORECASE)
_SUBJECT = re.compile(
    r"(?<![a-z])sub(?:ject)?(?:[-_]|(?=\d))([a-z0-9]+)|^([a-z]\d+)(?=r\d|[te]$|[-_])", re.IGNORECASE
)
DEFAULT_SECONDS = 1.0


@dataclass(frozen=True)
class Recording:
    """An MNE ``Raw``. Its ``unit`` is None where the file states none."""

    name: str
    raw: Any
    subject: str | None = None
    unit: str | None = "V"


def subject_of(path: Path) -> str | None:
    """From names such as ``sub-01_task-mi``, ``S001R04`` and ``A01T``, or such a folder's."""
    found = filter(None, (_SUBJECT.search(text) for text in (path.stem, f"{path.parent.name}_")))
    return next((match[1] or match[2] for match in found), None)


def _events(recording: Recording) -> list[tuple[int, str, float]]:
    """Each event's sample, name and duration: from annotations, or else the trigger channel."""
    import mne

    raw = recording.raw
    notes = raw.annotations
    samples = np.rint((notes.onset - raw.first_time) * raw.info["sfreq"]).astype(int).tolist()
    rows = zip(samples, map(str, notes.description), notes.duration.tolist(), strict=True)
    events = [row for row in rows if not _NO_EVENT.match(row[1])]
    if events or "stim" not in raw:
        return events
    # BioSemi keeps the amplifier's status in the bits above the sixteenth.
    found = mne.find_events(raw, shortest_event=1, mask=2**16 - 1, verbose="error")
    return [(sample - raw.first_samp, str(code), 0.0) for sample, _, code in found.tolist()]


def _channels(recording: Recording, how: Preparation) -> list[str]:
    names, kinds = recording.raw.ch_names, recording.raw.get_channel_types()
    if how.pick:
        return [names[n] for n in shaping.channel_numbers("pick", how.pick, names, recording.name)]
    wanted = {"eeg"} if "eeg" in kinds else set(kinds) - {"stim"}
    return [name for name, kind in zip(names, kinds, strict=True) if kind in wanted]


def _cut(
    recording: Recording, events: list[tuple[int, str]], channels: list[str], how: Preparation
) -> tuple[np.ndarray, list[str]]:
    """Epochs and their labels, less any that pass an end of the recording or touch a bad span."""
    assert how.window is not None
    raw, sfreq = recording.raw, recording.raw.info["sfreq"]
    check_size(recording.name, 8 * len(channels) * raw.n_times)
    numbers = [raw.ch_names.index(name) for name in channels]
    signal = shaping.filtered(
        raw.get_data(numbers, verbose="error"), sfreq, how, recording.name, True
    )
    signal, rate = shaping.resampled(signal, sfreq, how), how.resample or sfreq
    length = round(np.ptp(how.window) * rate)
    starts = np.rint(
        (np.array([sample for sample, _ in events]) / sfreq + how.window[0]) * rate
    ).astype(int)
    kept = (starts >= 0) & (starts + length <= signal.shape[1])
    for note in raw.annotations:
        if _BREAK.match(note["description"]):
            first = (note["onset"] - raw.first_time) * rate
            kept &= (starts + length <= first) | (starts >= first + note["duration"] * rate)
    check_size(recording.name, 8 * int(kept.sum()) * len(channels) * length)
    x = signal[:, starts[kept, None] + np.arange(length)].transpose(1, 0, 2)
    return x, [label for (_, label), keep in zip(events, kept, strict=True) if keep]


def _window(durations: list[float]) -> tuple[float, float]:
    window = 0.0, min(durations) if min(durations) >= 0.1 else DEFAULT_SECONDS
    progress.say(f"Taking 0 to {window[1]:g} s after each event. Choose with --window.")
    return window


def from_recordings(name: str, recordings: Iterable[Recording], how: Preparation) -> Samples:
    """One recording is in memory at a time. All must have the first one's channels."""
    parts: list[np.ndarray] = []
    labels: list[str] = []
    subjects: list[str | None] = []
    found: Counter[str] = Counter()
    about: dict[str, Any] = {}
    wanted = 0
    for recording in recordings:
        events = _events(recording)
        if not events:
            raise InputError(
                f"{recording.name} has no events: neither annotations nor pulses on a trigger "
                "channel. Epochs cannot be cut from it."
            )
        found.update(event for _, event, _ in events)
        named = zip(
            events, shaping.event_labels([event for _, event, _ in events], how), strict=True
        )
        chosen = sorted(
            {(sample, label, duration) for (sample, _, duration), label in named if label}
        )
        if not chosen:
            continue
        how = replace(how, window=how.window or _window([duration for *_, duration in chosen]))
        own = _about(recording, how)
        about = about or own
        _check_alike(recording.name, own, about)
        x, kept = _cut(recording, [row[:2] for row in chosen], about["ch_names"], how)
        wanted += len(chosen)
        if kept:
            x, about["scaled"] = shaping.rescaled(x, about["unit"], how, recording.name)
            parts.append(x.astype(np.float32, order="C"))
            labels, subjects = labels + kept, subjects + [recording.subject] * len(kept)
            check_size(name, sum(part.nbytes for part in parts))
    shaping.check_events(found, how, name)
    if not labels:
        raise InputError(
            f"No epoch of --window {how.window} fits within the clean parts of {name}."
        )
    _announce(name, labels, wanted - len(labels))
    known = None if None in subjects else subjects
    fields = about | {"X": np.concatenate(parts), "y": typed_labels(labels), "subject": known}
    return from_arrays(name, fields | {"unit": fields.pop("scaled")})


def _about(recording: Recording, how: Preparation) -> dict[str, Any]:
    sfreq = shaping.stated(recording.raw.info["sfreq"], how.sfreq, "sfreq", recording.name)
    unit = shaping.stated(recording.unit, how.unit, "unit", recording.name)
    return {"ch_names": _channels(recording, how), "sfreq": how.resample or sfreq, "unit": unit}


def _check_alike(name: str, own: dict[str, Any], first: dict[str, Any]) -> None:
    if differing := sorted(set(own["ch_names"]) ^ set(first["ch_names"])):
        raise InputError(
            f"{name} and the recordings before it do not share the channels {listed(differing)}. "
            "Choose common ones with --pick."
        )
    if own["sfreq"] != first["sfreq"]:
        raise InputError(
            f"{name} is sampled at {own['sfreq']:g} Hz, and those before it at "
            f"{first['sfreq']:g}. Bring all to one rate with --resample."
        )
    if own["unit"] != first["unit"]:
        raise InputError(f"{name} and the recordings before it are not in the same unit.")


def _announce(name: str, labels: list[str], dropped: int) -> None:
    counts = listed(f"{label} ({count:,})" for label, count in sorted(Counter(labels).items()))
    lost = (
        f" Left out {dropped:,} that pass an end or touch a span marked as bad." if dropped else ""
    )
    progress.say(f"Cut {len(labels):,} epochs from {name}: {counts}.{lost}")
