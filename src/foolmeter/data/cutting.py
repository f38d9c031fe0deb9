"""Cut one continuous recording into epochs, with MNE's own filter, resampler and `Epochs`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from foolmeter.data.shaping import checked_processing
from foolmeter.data.sizes import check_size
from foolmeter.options.data import Preparation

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
) -> tuple[list[np.ndarray], list[str], int]:
    """Return the ``(channels, times)`` epochs in order, their labels, and the number left out.

    ``labels`` maps annotations to labels, and ``window`` is in seconds, with its end excluded.
    Projectors are applied. Epochs that pass an end of the recording, or touch a bad span or a
    break, are left out. The annotations of ``raw`` are used up, and epochs may share its memory.
    """
    import mne

    classes = sorted(set(labels.values()))
    codes = {event: classes.index(label) + 1 for event, label in labels.items()}
    events = mne.events_from_annotations(raw, codes, regexp=None, verbose="error")[0]
    events = np.unique(events, axis=0)
    first, length = np.rint(np.array([window[0], window[1] - window[0]]) * raw.info["sfreq"])
    starts = events[:, 0] - raw.first_samp + first
    # Two events on one sample are an error to MNE, so each sample is cut once.
    samples = np.unique(events[(starts >= 0) & (starts + length <= raw.n_times), 0])
    if length < 1 or not len(samples):
        return [], [], len(events)
    size = 12 * len(events) * len(raw.ch_names) * length
    check_size(f"The epochs of {name} need", size, "Give a shorter --window, or fewer --events.")
    picks = [raw.ch_names.index(one) for one in channels]
    epochs = _epochs_at(raw, samples, int(first), int(length), picks)
    kept = [(sample, code) for sample, _, code in events.tolist() if sample in epochs]
    x, y = [epochs[sample] for sample, _ in kept], [classes[code - 1] for _, code in kept]
    return x, y, len(events) - len(kept)


def _epochs_at(
    raw: Any, samples: np.ndarray, first: int, length: int, picks: list[int]
) -> dict[int, np.ndarray]:
    """Map each sample to the epoch that starts ``first`` samples later, unless MNE rejects it."""
    import mne

    names, sfreq = raw.annotations.description.tolist(), raw.info["sfreq"]
    breaks = {name for name in set(names) if _BREAK.match(name)}
    chosen = slice(None) if picks == list(range(len(raw.ch_names))) else picks
    if not breaks and not raw.info["projs"]:
        # With nothing to reject or project, `mne.Epochs` gives these same slices, but takes longer
        # over a long table's epochs than pandas takes to read it.
        signal, starts = raw[chosen][0], (samples - raw.first_samp + first).tolist()
        slices = (signal[:, start : start + length] for start in starts)
        return dict(zip(samples.tolist(), slices, strict=True))
    raw.annotations.delete([n for n, name in enumerate(names) if name not in breaks])
    raw.annotations.rename(dict.fromkeys(breaks, "BAD"), verbose="error")
    epochs = mne.Epochs(
        raw,
        np.column_stack([samples, np.zeros_like(samples), np.ones_like(samples)]),
        tmin=first / sfreq,
        tmax=(first + length - 1) / sfreq,
        baseline=None,
        preload=True,
        verbose="error",
    )
    x = epochs.get_data(copy=False, verbose="error")[:, chosen] if len(epochs) else []
    return dict(zip(epochs.events[:, 0].tolist(), x, strict=True))
