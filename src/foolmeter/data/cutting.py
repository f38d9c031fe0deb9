"""Cut one continuous recording into epochs, with MNE's own filter, resampler and `Epochs`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from foolmeter.data.preparation import Preparation
from foolmeter.data.shaping import checked_processing
from foolmeter.data.sizes import check_size

# MNE marks the joint of two recordings as an edge, and EEGLAB marks a cut as a boundary.
_BREAK = re.compile(r"bad|edge|boundary", re.IGNORECASE)


def load_channels(raw: Any, channels: Sequence[str], name: str) -> None:
    """Load the named channels of ``raw`` and those that its projectors mix in. Drop the others."""
    needed = set(channels).union(*(one["data"]["col_names"] for one in raw.info["projs"]))
    if not needed >= set(raw.ch_names):
        raw.pick([n for n, one in enumerate(raw.ch_names) if one in needed], verbose="error")
    if not raw.preload:
        size = 8 * len(raw.ch_names) * int(raw.n_times)
        check_size(f"{name} needs", size, "Choose fewer channels with --pick.")
        raw.load_data(verbose="error")


def filter_and_resample(raw: Any, how: Preparation, name: str) -> None:
    """Apply ``--filter``, as MNE's zero-phase FIR, and then ``--resample`` to a loaded ``raw``."""
    with checked_processing((len(raw.ch_names), raw.n_times), raw.info["sfreq"], how, name):
        if how.filter:
            raw.filter(how.filter[0] or None, how.filter[1], picks="all", verbose="error")
        if how.resample:
            raw.resample(how.resample, verbose="error")


def cut(
    raw: Any,
    labels: Mapping[str, str],
    channels: Sequence[str],
    window: tuple[float, float],
    name: str,
) -> tuple[np.ndarray, list[str], int]:
    """Return ``(epochs, channels, times)`` in order of time, their labels, and the number left out.

    ``labels`` maps annotations to labels, and ``window`` is in seconds, with its end excluded.
    Projectors are applied. Epochs that pass an end of the recording, or touch a bad span or a
    break, are left out. The annotations of ``raw`` are used up.
    """
    import mne

    classes = sorted(set(labels.values()))
    codes = {event: classes.index(label) + 1 for event, label in labels.items()}
    events = mne.events_from_annotations(raw, codes, regexp=None, verbose="error")[0]
    events, sfreq = np.unique(events, axis=0), raw.info["sfreq"]
    first, length = np.rint(np.array([window[0], window[1] - window[0]]) * sfreq)
    starts = events[:, 0] - raw.first_samp + first
    # Two events on one sample are an error to MNE, so each sample is cut once.
    samples = np.unique(events[(starts >= 0) & (starts + length <= raw.n_times), 0])
    if length < 1 or not len(samples):
        return np.empty((0, len(channels), 0)), [], len(events)
    size = 20 * len(events) * len(raw.ch_names) * length
    check_size(f"The epochs of {name} need", size, "Give a shorter --window, or fewer --events.")
    _keep_only_breaks(raw.annotations)
    epochs = mne.Epochs(
        raw,
        np.column_stack([samples, np.zeros_like(samples), np.ones_like(samples)]),
        tmin=first / sfreq,
        tmax=(first + length - 1) / sfreq,
        baseline=None,
        preload=True,
        verbose="error",
    )
    kept = events[np.isin(events[:, 0], epochs.events[:, 0])]
    if not len(kept):
        return np.empty((0, len(channels), 0)), [], len(events)
    x = epochs.get_data(copy=False, verbose="error")
    if len(kept) > len(x):
        x = x[np.searchsorted(epochs.events[:, 0], kept[:, 0])]
    if list(channels) != epochs.ch_names:
        x = x[:, [epochs.ch_names.index(one) for one in channels]]
    return x, [classes[code - 1] for code in kept[:, 2]], len(events) - len(kept)


def _keep_only_breaks(annotations: Any) -> None:
    """Mark every break as bad, so that MNE rejects epochs across it, and delete the rest."""
    names = annotations.description.tolist()
    breaks = {name for name in set(names) if _BREAK.match(name)}
    annotations.delete([n for n, name in enumerate(names) if name not in breaks])
    annotations.rename(dict.fromkeys(breaks, "BAD"), verbose="error")
