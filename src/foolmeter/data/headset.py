"""A headset's CSV: one row a sample, one column a channel, and a column of markers."""

import re
from array import array
from itertools import chain, islice
from pathlib import Path

import numpy as np

from foolmeter.core.errors import InputError, listed
from foolmeter.data.arrays import check_size, typed_labels
from foolmeter.data.preparation import Preparation
from foolmeter.data.recordings import Recording, subject_of
from foolmeter.data.tables import heading, table_rows

_MARKER = re.compile(r"(markers?|triggers?|stim|(feedback)?events?)(channel|value|code|id)?\d?")
_TIME = re.compile(r"(lsl)?time(stamps?)?(\(?m?s\)?)?")
_NOT_EEG = re.compile(r"aux|accel|gyro|battery|counter|index|^sample|^unnamed|time")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_NO_MARKER = re.compile(r"([-+]?0*[.,]?0*(e[-+]?\d+)?|nan)", re.IGNORECASE)
ROWS_LOOKED_AT = 200
SLOWEST_RATE = 20


def _is_header(headings: list[str]) -> bool:
    return len(headings) > 1 and any(_MARKER.fullmatch(one) for one in headings)


def read_headset(path: Path, how: Preparation) -> Recording:
    """A marker is an event where it differs from the row before. 0 and blank are none."""
    import mne

    check_size(path.name, path.stat().st_size)
    rows = table_rows(path, _is_header, "a column for each channel and one named Marker")
    header, first = next(rows)[1], list(islice(rows, ROWS_LOOKED_AT))
    if len(first) < 2:
        raise InputError(f"{path} holds no samples.")
    marker, channels, times = _columns(path, header, [cells for _, cells in first], how)
    values, events, last, numeric = array("d"), [], "", channels + times
    last_gap = len(numeric) - 1
    for sample, (line, cells) in enumerate(chain(first, rows)):
        try:
            # Joined, a row's decimal commas are replaced at once.
            numbers = (
                "\0".join(map(cells.__getitem__, numeric)).replace(",", ".").split("\0", last_gap)
            )
            values.fromlist(list(map(float, numbers)))
        except ValueError:
            column = next(n for n in numeric if not _NUMBER.fullmatch(cells[n]))
            hint = " State the rate with --sfreq." if column in times and sample == 0 else ""
            raise InputError(
                f"Line {line} of {path} has {cells[column]!r} under {header[column]}, which is no "
                f"number.{hint}"
            ) from None
        if cells[marker] != last and not _NO_MARKER.fullmatch(cells[marker]):
            events.append((sample, cells[marker]))
        last = cells[marker]
    table = np.frombuffer(values).reshape(-1, len(numeric))
    sfreq = how.sfreq or _rate(path, table[:, -1] if times else None)
    info = mne.create_info([header[n] for n in channels], sfreq, "eeg")
    raw = mne.io.RawArray(table[:, : len(channels)].T, info, verbose="error")
    onsets, names = [sample / sfreq for sample, _ in events], [name for _, name in events]
    raw.set_annotations(mne.Annotations(onsets, 0, typed_labels(names).astype(str)))
    return Recording(path.name, raw, subject_of(path), unit=None)


def _columns(
    path: Path, header: list[str], rows: list[list[str]], how: Preparation
) -> tuple[int, list[int], list[int]]:
    """Those of the markers, the channels and, if it is needed, the time. Notes are skipped."""
    headings, picked = list(enumerate(map(heading, header))), set(map(heading, how.pick))
    markers = [n for n, one in headings if _MARKER.fullmatch(one)]
    if len(markers) > 1:
        names = listed(header[n] for n in markers)
        raise InputError(f"{path} has several columns of markers: {names}. Keep one.")

    def is_channel(column: int, name: str) -> bool:
        numeric = any(_NUMBER.fullmatch(cells[column]) for cells in rows)
        return name in picked or (bool(name) and numeric and not _NOT_EEG.search(name))

    channels = [n for n, one in headings if n not in markers and is_channel(n, one)]
    if not channels or len({headings[n][1] for n in channels}) < len(channels):
        raise InputError(f"{path} needs one column for each channel, each with its own name.")
    times = [n for n, one in headings if _TIME.fullmatch(one) and how.sfreq is None]
    return markers[0], channels, times[:1]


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
