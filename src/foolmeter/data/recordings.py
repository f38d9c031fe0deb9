"""Turn continuous recordings with events into one set of epochs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core import progress
from foolmeter.core.errors import InputError, listed
from foolmeter.core.samples import Samples
from foolmeter.data import cutting, shaping, units
from foolmeter.data.arrays import from_arrays
from foolmeter.data.events import check_events, choose_events, counted
from foolmeter.data.labels import typed_labels
from foolmeter.data.sizes import check_size
from foolmeter.options.data import Preparation

DEFAULT_SECONDS, SHORTEST_DURATION = 1.0, 0.1
GAP = "BAD_gap"


@dataclass(frozen=True)
class Recording:
    """An MNE ``Raw``, which cutting changes in place, and what is known about it.

    ``unit`` is that of the values in ``raw``, or None if the file states none. ``stored_unit`` is
    that of the numbers in the file, if MNE converted them. ``files`` are those that were read
    beside ``raw.filenames``. Without ``has_names``, the channels are only numbered.
    """

    name: str
    raw: Any
    subject: str | None = None
    unit: str | None = "V"
    stored_unit: str | None = None
    files: tuple[Path, ...] = ()
    has_names: bool = True


@dataclass(frozen=True)
class _Part:
    """The float32 epochs of one recording. ``bads`` are those of its channels marked as bad."""

    x: np.ndarray
    labels: list[str]
    left_out: int
    channels: list[str]
    bads: list[str]
    sfreq: float
    unit: str | None
    subject: str | None
    has_names: bool


def annotated_raw(
    signal: np.ndarray,
    info: Any,
    samples: Sequence[int] | np.ndarray,
    events: Sequence[str],
    gaps: Sequence[int] | np.ndarray = (),
) -> Any:
    """Make an MNE ``Raw`` of ``(channels, times)``, with the named events at ``samples``.

    ``gaps`` are the samples that follow lost data. They are marked as bad, so no epoch spans one.
    """
    import mne

    raw = mne.io.RawArray(signal, info, verbose="error")
    names = [*typed_labels(events).astype(str).tolist(), *[GAP] * len(gaps)]
    if names:
        raw.annotations.append(np.r_[samples, gaps] / info["sfreq"], 0.0, names)
    return raw


def from_recordings(name: str, recordings: Iterable[Recording], how: Preparation) -> Samples:
    """Cut each recording at its events, and join the epochs. One is in memory at a time.

    All must have the same channels, in any order. A channel that is marked as bad in any of them
    is left out of all, unless ``--pick`` names it.
    """
    parts: list[_Part] = []
    found: Counter[str] = Counter()
    files: list[Path] = []
    eventless: list[str] = []
    for recording in recordings:
        files += [*recording.files, *(Path(one) for one in recording.raw.filenames if one)]
        labels, events = choose_events(recording.raw, how, recording.name)
        found += events
        if not events:
            eventless.append(recording.name)
        if labels:
            how = how.replace(window=how.window or _default_window(recording.raw, labels))
            parts.append(_cut(recording, labels, how, parts[0] if parts else None))
    if not found:
        raise InputError(
            f"{listed(eventless, 3)} has no events: neither annotations, markers nor pulses on a "
            "trigger channel. If a column or channel holds them, name it with --markers."
        )
    if eventless:
        progress.say(f"Leaving out recordings that have no events: {listed(eventless, 6)}.")
    check_events(found, how, name)
    data = _joined(name, parts, how)
    return replace(data, files=tuple(dict.fromkeys(file.absolute() for file in files)))


def _default_window(raw: Any, labels: dict[str, str]) -> tuple[float, float]:
    """Return 0 to the duration of the shortest chosen event, or to 1 s if they are instants."""
    notes = raw.annotations
    shortest = float(notes.duration[np.isin(notes.description.tolist(), list(labels))].min())
    end = shortest if shortest >= SHORTEST_DURATION else DEFAULT_SECONDS
    progress.say(f"Taking 0 to {end:g} s after each event. Choose with --window.")
    return 0.0, end


def _channels(recording: Recording, how: Preparation) -> list[str]:
    """Return the channels of ``--pick``, or the EEG channels, or else all but the triggers."""
    names, kinds = recording.raw.ch_names, recording.raw.get_channel_types()
    if how.pick:
        return [names[n] for n in shaping.channel_numbers("pick", how.pick, names, recording.name)]
    wanted = {"eeg"} & set(kinds) or {"ecog", "seeg", "dbs"} & set(kinds) or set(kinds) - {"stim"}
    if not wanted:
        raise InputError(f"{recording.name} has only trigger channels. Expected EEG beside them.")
    return [name for name, kind in zip(names, kinds, strict=True) if kind in wanted]


def _unit(recording: Recording, channels: list[str], how: Preparation) -> tuple[float, str | None]:
    """Return a factor and a unit as `settle_unit` does. Only EEG has an expected amplitude."""
    raw, spread = recording.raw, None
    kinds = dict(zip(raw.ch_names, raw.get_channel_types(), strict=True))
    eeg = [raw.ch_names.index(one) for one in channels if kinds[one] == "eeg"]
    if recording.unit and eeg:
        second = int(np.clip(raw.info["sfreq"], 1, raw.n_times))
        starts = np.linspace(0, raw.n_times - second, units.PIECES_LOOKED_AT).astype(int)
        spread = units.amplitude(np.stack([raw.get_data(eeg, one, one + second) for one in starts]))
    return units.settle_unit(
        recording.name, spread, recording.unit, how.unit, recording.stored_unit
    )


def _cut(
    recording: Recording, labels: dict[str, str], how: Preparation, first: _Part | None
) -> _Part:
    """Cut one recording, with its channels in the order of the ``first`` one's."""
    assert how.window is not None
    raw, name, channels = recording.raw, recording.name, _channels(recording, how)
    sfreq = shaping.settle_rate(raw.info["sfreq"], how.sfreq, name)
    if first is not None:
        _check_alike(name, channels, how.resample or sfreq, first)
        channels = first.channels
    cutting.load_channels(raw, channels, name)
    factor, unit = _unit(recording, channels, how)
    cutting.filter_and_resample(raw, how, name)
    epochs, kept, left_out = cutting.cut(raw, labels, channels, how.window, name)
    x: np.ndarray = np.array(epochs, np.float64 if how.scaling or factor != 1 else np.float32)
    if kept:
        x, unit = shaping.rescaled(x if factor == 1 else x * factor, unit, how, name)
    bads = [one for one in channels if one in raw.info["bads"]]
    about = how.resample or sfreq, unit, recording.subject, recording.has_names
    return _Part(x.astype(np.float32, copy=False), kept, left_out, channels, bads, *about)


def _check_alike(name: str, channels: list[str], sfreq: float, first: _Part) -> None:
    """Raise `InputError` unless a recording has the channels and the rate of the first one."""
    if differing := sorted(set(channels) ^ set(first.channels)):
        raise InputError(
            f"{name} and the recordings before it do not share the channels {listed(differing)}. "
            "Choose common ones with --pick."
        )
    if sfreq != first.sfreq:
        raise InputError(
            f"{name} is sampled at {sfreq:g} Hz, and those before it at {first.sfreq:g}. "
            "Bring all to one rate with --resample."
        )


def _good_channels(name: str, parts: list[_Part], how: Preparation) -> list[int]:
    """Return the positions of the channels to keep, and say which are marked as bad."""
    channels = parts[0].channels
    bads = [one for one in channels if any(one in part.bads for part in parts)]
    if bads and how.pick:
        progress.say(f"--pick keeps {listed(bads)}, although marked as bad in {name}.")
        bads = []
    elif bads == channels:
        raise InputError(f"Every channel is marked as bad in {name}. Choose some with --pick.")
    elif bads:
        progress.say(f"Leaving out {listed(bads)}, marked as bad in {name}. Choose with --pick.")
    return [number for number, one in enumerate(channels) if one not in bads]


def _joined(name: str, parts: list[_Part], how: Preparation) -> Samples:
    """Join the epochs of all recordings without the bad channels, and say how many were cut."""
    left_out, parts = sum(part.left_out for part in parts), [one for one in parts if one.labels]
    if not parts:
        raise InputError(
            f"No epoch of --window {'..'.join(f'{end:g}' for end in how.window or ())} fits within "
            f"the clean parts of {name}. Give a window in seconds that holds at least one sample, "
            "and ends before the recording does."
        )
    if len(found := {part.unit or "an unknown unit" for part in parts}) > 1:
        raise InputError(
            f"The recordings of {name} are not in the same unit: {listed(sorted(found))}. State an "
            "unknown one with --unit, and convert all with --scaling."
        )
    check_size(f"The epochs of {name} need", sum(part.x.nbytes for part in parts))
    first, good = parts[0], _good_channels(name, parts, how)
    arrays = [part.x if len(good) == len(first.channels) else part.x[:, good] for part in parts]
    labels = [label for part in parts for label in part.labels]
    subjects = [part.subject for part in parts for _ in part.labels]
    reason = "that pass an end, or touch a gap or a span marked as bad"
    lost = f" Left out {left_out:,} {reason}." if left_out else ""
    progress.say(f"Cut {len(labels):,} epochs from {name}: {counted(Counter(labels))}.{lost}")
    fields = {
        "X": arrays[0] if len(arrays) == 1 else np.concatenate(arrays),
        "y": typed_labels(labels),
        "subject": None if None in subjects else subjects,
        "ch_names": [first.channels[number] for number in good] if first.has_names else None,
    }
    return from_arrays(name, fields | {"sfreq": first.sfreq, "unit": first.unit})
