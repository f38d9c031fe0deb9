"""Read a headset's table, which has a row for each sample and a column for each channel."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core import progress
from foolmeter.core.errors import InputError, listed
from foolmeter.core.records import Rows
from foolmeter.data import devices
from foolmeter.data.devices import Layout, columns_matching, layout_of
from foolmeter.data.markers import marker_events
from foolmeter.data.recordings import Recording, annotated_raw
from foolmeter.data.shaping import settle_rate
from foolmeter.data.subjects import subject_of
from foolmeter.data.tables import Table, find_table, heading, stripped
from foolmeter.data.timestamps import nominal_rate, timing_of
from foolmeter.options.data import Preparation

SLOWEST_RATE, FASTEST_RATE = 20, 20_000
ASK_FOR_RATE = "State the sampling rate with --sfreq."
# Timestamps above each bound count from 1970, in that many parts of a second.
UNIX_TIME = ((1e18, 1e9), (1e15, 1e6), (1e12, 1e3), (1e9, 1.0))


def find_recording(path: Path, how: Preparation) -> Table | None:
    """Return the table in this file if it has the header of a recording."""

    def is_header(headings: list[str]) -> bool:
        is_named = how.markers is not None and heading(how.markers) in headings
        return layout_of(headings) is not None or (is_named and len(headings) > 1)

    return find_table(path, is_header, devices.NAME_LIST)


def read_headset(path: Path, how: Preparation) -> Recording:
    """Read a table in any of the `devices.LAYOUTS`, with its values as they are written."""
    import mne

    if (table := find_recording(path, how)) is None:
        raise InputError(
            f"{path} needs a header row with a column for each channel, and one of events named "
            f"{how.markers or 'Marker'}. If that column has another name, give it with --markers."
        )
    layout = layout_of(table.headings) or devices.PLAIN
    markers = _marker_columns(table, layout, how)
    channels = _channel_columns(table, layout, markers, how)
    frame = table.read(text=[n for n in markers if not table.holds_numbers(n)])
    is_sample = np.ones(len(frame), bool)
    if layout.has_other_rows:
        is_sample = np.any([frame[n].notna() for n in channels], axis=0)
    # A recorder that is stopped abruptly leaves its last row unfinished.
    is_sample[-1:] &= frame.iloc[-1:][list(channels)].notna().to_numpy().all()
    if is_sample.sum() < 2:
        raise InputError(f"{path} holds no samples. Expected a row for each, below the header.")
    rows = slice(None) if is_sample.all() else is_sample
    signal = np.empty((len(channels), is_sample.sum()))
    for row, column in zip(signal, channels, strict=True):
        row[:] = table.numbers(frame.pop(column)[rows])
    times = [
        frame[n][rows] for n in columns_matching(devices.TIME_COLUMN, table.headings) if n in frame
    ]
    sfreq, gaps = _rate_and_gaps(table, layout, times[0] if times else None, how)
    samples, events = _events(table, layout, [frame[n] for n in markers], is_sample, how)
    info = mne.create_info(list(channels.values()), sfreq, "eeg")
    raw = annotated_raw(signal, info, samples, events, gaps)
    return Recording(path.name, raw, subject_of(path), layout.unit, files=(path,))


def _numbered(header: list[str]) -> list[str]:
    """Tell repeated column names apart as pandas does: Other, Other.1, Other.2."""
    return [
        f"{name}.{count}" if (count := header[:n].count(name)) else name
        for n, name in enumerate(header)
    ]


def _marker_columns(table: Table, layout: Layout, how: Preparation) -> list[int]:
    """Return the positions of the columns that may hold the events."""
    names, headings = _numbered(table.header), table.headings
    if how.markers is not None:
        found = [n for n, name in enumerate(names) if heading(name) == heading(how.markers)]
    elif not (found := columns_matching(layout.marker, headings)) and layout.marker_follows:
        after = [n + 1 for n in columns_matching(layout.marker_follows, headings)]
        found = [n for n in after if table.holds_numbers(n) and "time" not in headings[n]]
    if not found:
        raise InputError(
            f"{table.path} has no column of events{f' named {how.markers}' if how.markers else ''}."
            f" Choose one with --markers, from: {listed(names, most=64)}."
        )
    return found


def _channel_columns(
    table: Table, layout: Layout, markers: list[int], how: Preparation
) -> dict[int, str]:
    """Map the position of each EEG column, and of any other that is picked, to its channel."""
    picked, channels = set(map(heading, how.pick)), {}
    others = {*markers, *columns_matching(layout.marker, table.headings)}
    for column, (name, plain) in enumerate(zip(table.header, table.headings, strict=True)):
        if layout.channel and (found := re.fullmatch(layout.channel, name, re.IGNORECASE)):
            channels[column] = found[1]
        elif column not in others and plain:
            is_eeg = not layout.channel and not devices.NOT_EEG.search(plain)
            if plain in picked or (is_eeg and table.holds_numbers(column)):
                channels[column] = name
    repeated = [name for name, n in Counter(map(heading, channels.values())).items() if n > 1]
    if repeated or (not channels and table.first_rows):
        fault = f"repeats {listed(repeated)}" if repeated else "has no column of EEG values"
        raise InputError(
            f"{table.path} {fault}. It needs one column for each channel, each with its own name."
        )
    if not channels:
        raise InputError(f"{table.path} holds no samples. Expected rows below the header.")
    return channels


def _events(
    table: Table, layout: Layout, columns: list[Any], is_sample: np.ndarray, how: Preparation
) -> tuple[Rows, list[str]]:
    """Return each event's sample and name. One on a row of its own belongs to the next sample."""
    found = {one.name: marker_events(one.to_numpy(), ~is_sample) for one in columns}
    if len(used := [column for column, (_, names) in found.items() if names]) > 1:
        raise InputError(
            f"{table.path} has several columns of markers: "
            f"{listed(_numbered(table.header)[n] for n in used)}. Choose one with --markers."
        )
    rows, names = found[used[0] if used else columns[0].name]
    wanted = re.compile("" if how.events or how.markers else layout.class_marker, re.IGNORECASE)
    kept = [n for n, name in enumerate(names) if wanted.match(name)]
    samples = rows[kept] - np.searchsorted(np.flatnonzero(~is_sample), rows[kept])
    return samples, [names[n] for n in kept]


def _stamps(table: Table, cells: Any) -> tuple[np.ndarray, float | None]:
    """Return a column of times as numbers, and how many make a second if that is known."""
    import pandas as pd

    if table.holds_numbers(cells.name):
        stamps = table.numbers(cells, "Correct it, or state the sampling rate with --sfreq.")
        if table.headings[cells.name].endswith(("ms", "(ms)")):
            return stamps, 1e3
        return stamps, next((parts for low, parts in UNIX_TIME if low < stamps[0] < 5 * low), None)
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    if dates.isna().any():
        # Only the time of day is read from other forms, since 01/02 may be either of two days.
        clock = stripped(cells).str.extract(r"(\d{1,2}):(\d\d):(\d\d[.,]?\d*)")
        seconds = clock.replace(",", ".", regex=True).astype(float).to_numpy() @ [3600, 60, 1]
        if np.isnan(seconds).any():
            row = int(np.isnan(seconds).argmax())
            raise table.wrong_cell(cells, row, f"time such as 22:13:20.125. {ASK_FOR_RATE}")
        return np.unwrap(seconds, period=24 * 3600), 1.0
    return (dates - dates.iloc[0]).dt.total_seconds().to_numpy(), 1.0


def _rate_and_gaps(
    table: Table, layout: Layout, times: Any, how: Preparation
) -> tuple[float, Rows]:
    """Return the sampling rate in Hz, and the samples that follow lost data.

    The rate is the one stated above the header or by ``--sfreq``. Otherwise it is one that the
    timestamps support, and if they support none, the user is asked.
    """
    path, none = table.path, np.empty(0, int)
    stated = re.search(layout.stated_rate, "".join(table.head), re.IGNORECASE)
    sfreq = settle_rate(float(stated[1]) or None if stated else None, how.sfreq, path.name)
    timing, per_second = None, None
    # With a known rate, timestamps only serve to find gaps, so unreadable ones do no harm.
    with suppress(*([InputError] if sfreq else [])):
        if times is None:
            raise InputError(f"{path} has no column of timestamps. {ASK_FOR_RATE}")
        stamps, per_second = _stamps(table, times)
        if (timing := timing_of(stamps)) is None:
            raise InputError(f"The timestamps in {path} are not finite and rising. {ASK_FOR_RATE}")
    if timing is None:
        return sfreq, none
    measured = (per_second or (1e3 if timing.period > 1 / SLOWEST_RATE else 1)) / timing.period
    if per_second and measured < SLOWEST_RATE and (layout.has_other_rows or not sfreq):
        raise InputError(
            f"{path} has one row every {1 / measured:.2g} s, which is too few for raw EEG. "
            f"{layout.if_too_slow if layout.has_other_rows else ASK_FOR_RATE}"
        )
    if sfreq is None:
        is_doubtful = per_second is None and timing.period == 1
        if is_doubtful or not SLOWEST_RATE <= measured <= FASTEST_RATE:
            raise InputError(
                f"The timestamps in {path} rise in steps of {timing.period:.3g}, which may be "
                f"neither seconds nor milliseconds. {ASK_FOR_RATE}"
            )
        if (sfreq := nominal_rate(measured, timing, layout.rates)) is None:
            raise InputError(
                f"The timestamps in {path} are uneven, perhaps from gaps of lost samples, and give "
                f"only roughly {measured:.1f} Hz. {ASK_FOR_RATE}"
            )
    elif abs(measured / sfreq - 1) > 0.2:
        progress.say(f"Reading {path.name} at {sfreq:g} Hz. Its timestamps give {measured:.4g} Hz.")
        return sfreq, none
    if len(timing.gaps):
        progress.say(
            f"{path.name} has {len(timing.gaps):,} gaps of lost samples, the first before line "
            f"{times.index[timing.gaps[0]]}. No epoch is cut across a gap."
        )
    return sfreq, timing.gaps
