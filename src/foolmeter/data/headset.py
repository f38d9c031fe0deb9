"""A headset's CSV: one row a sample, one column a channel, and a column of markers."""

import re
from array import array
from pathlib import Path

import numpy as np

from foolmeter.core.errors import InputError
from foolmeter.data.arrays import check_size, typed_labels
from foolmeter.data.preparation import Preparation
from foolmeter.data.recordings import Recording, subject_of
from foolmeter.data.tables import heading, table_rows

_MARKER = re.compile(r"(markers?|triggers?|stim|events?)(channel|value|code|id)?\d?")
_TIME = re.compile(r"(lsl)?time(stamps?)?(\(?m?s\)?)?")
_NOT_EEG = re.compile(r"aux|accel|gyro|battery|counter|index|^sample|^unnamed|time")
SLOWEST_RATE = 20


def _is_header(headings: list[str]) -> bool:
    return len(headings) > 1 and any(_MARKER.fullmatch(one) for one in headings)


def read_headset(path: Path, how: Preparation) -> Recording:
    """A marker is an event where it differs from the row before. 0 and blank are none."""
    import mne

    check_size(path.name, path.stat().st_size)
    rows = table_rows(path, _is_header, "a column for each channel and one named Marker")
    header = next(rows)[1]
    headings = [heading(name) for name in header]
    markers = [n for n, one in enumerate(headings) if _MARKER.fullmatch(one)]
    if len(markers) > 1:
        raise InputError(
            f"{path} has several columns of markers: {[header[n] for n in markers]}. Keep one."
        )
    times = [n for n, one in enumerate(headings) if _TIME.fullmatch(one)][: how.sfreq is None]
    picked = {heading(name) for name in how.pick}
    channels = [
        n
        for n, one in enumerate(headings)
        if one and n not in markers and (one in picked or not _NOT_EEG.search(one))
    ]
    if not channels or len({headings[n] for n in channels}) < len(channels):
        raise InputError(f"{path} needs one column for each channel, each with its own name.")
    values, events, last, columns = array("d"), [], "", channels + times
    for sample, (line, cells) in enumerate(rows):
        try:
            values.extend([float(cells[n].replace(",", ".")) for n in columns])
        except ValueError:
            column = next(n for n in columns if not _is_number(cells[n]))
            hint = " State the rate with --sfreq." if column in times else ""
            raise InputError(
                f"Line {line} of {path} has {cells[column]!r} under {header[column]}, which is no "
                f"number.{hint}"
            ) from None
        if (
            (marker := cells[markers[0]]) != last
            and marker
            and not re.fullmatch(r"[-+]?0*[.,]?0*(e[-+]?\d+)?", marker, re.I)
        ):
            events.append((sample, marker))
        last = marker
    table = np.frombuffer(values).reshape(-1, len(columns))
    if len(table) < 2:
        raise InputError(f"{path} holds no samples.")
    sfreq = how.sfreq or _rate(path, table[:, -1] if times else None)
    info = mne.create_info([header[n] for n in channels], sfreq, "eeg")
    raw = mne.io.RawArray(table[:, : len(channels)].T, info, verbose="error")
    onsets, names = [sample / sfreq for sample, _ in events], [name for _, name in events]
    raw.set_annotations(mne.Annotations(onsets, 0, typed_labels(names).astype(str)))
    return Recording(path.name, raw, subject_of(path), unit=None)


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", cell, re.IGNORECASE) is not None


def _rate(path: Path, stamps: np.ndarray | None) -> float:
    """From timestamps in seconds or milliseconds, to the nearest Hz: a headset's clock drifts."""
    advice = "State the sampling rate with --sfreq."
    if stamps is None:
        raise InputError(f"{path} has no column of timestamps. {advice}")
    duration, steps = stamps[-1] - stamps[0], np.diff(stamps)
    if not duration > 0 or not np.abs(steps).max() <= max(
        0.02 * duration, 3 * duration / len(steps)
    ):
        raise InputError(
            f"The timestamps in {path} do not rise evenly, so they give no rate. {advice}"
        )
    rate = len(steps) / duration
    rate *= 1000 if rate < SLOWEST_RATE else 1
    if not SLOWEST_RATE <= rate <= 20_000 or (duration == len(steps)):
        raise InputError(
            f"The timestamps in {path} may be neither seconds nor milliseconds. {advice}"
        )
    return float(round(rate))
