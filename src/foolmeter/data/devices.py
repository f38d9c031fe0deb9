"""The layouts of the tables that EEG headsets export. To support another device, add a `Layout`."""

import re
from dataclasses import dataclass

# These are matched against a whole `tables.heading`.
MARKER_COLUMN = r"(markers?|triggers?|stim|(feedback)?events?)(channel|value|code|id)?\d?"
TIME_COLUMN = r"(lsl)?time(stamps?)?(\(?m?s\)?)?"
# Emotiv's older programs list the columns among the other details on the first line.
NAME_LIST = r"\blabels:([^,]+)"
# This is sought anywhere in a heading.
NOT_EEG = re.compile(r"aux|accel|gyro|battery|counter|index|^sample|^unnamed|time")


@dataclass(frozen=True)
class Layout:
    """How a device arranges its table. Every string but ``unit`` is a regular expression.

    A table has this layout if each pattern in ``signature`` matches one of its headings.
    """

    signature: tuple[str, ...]
    # This matches the name of an EEG column as it is written, and captures the channel's name.
    # Without it, every numeric column is a channel unless `NOT_EEG` finds it.
    channel: str | None = None
    # This matches the heading of the column of events.
    marker: str = MARKER_COLUMN
    # If no heading does, the events are in the column after the one with this heading.
    marker_follows: str | None = None
    # Only markers that begin with this are classes by default. The others are notices.
    class_marker: str = ""
    # Whether a row may hold an event or another stream's values, and no EEG sample.
    has_other_rows: bool = False
    # This captures the sampling rate in Hz, from the lines down to the header.
    stated_rate: str = r"sampl(?:e|ing)[ _]?(?:rate|frequency)\W*(\d+(?:\.\d+)?)(?![\d.]|,\d|\s*k)"
    # The rates in Hz that the device can record at, if they are known.
    rates: tuple[float, ...] = ()
    unit: str | None = None
    # What to do about a file that has too few rows a second to be raw EEG.
    if_too_slow: str = "Export every sample."


EMOTIV = Layout(
    signature=("eeg(counter|interpolated|rawcq)|markervalueint",),
    channel=r"eeg[\s._]+(?!counter|interpolated|raw|battery|marker|fw)(.+)",
    marker="markervalueint",
    has_other_rows=True,
    stated_rate=r"sampling rate:\W*(?:[^,]*?eeg_)?(\d+)",
    rates=(128, 256),
    unit="uV",
)
OLDER_EMOTIV = Layout(
    signature=("counter", "interpolated", "rawcq"),
    channel=r"([a-z]{1,3}\d{1,2}|[a-z]{1,2}z)",
    stated_rate=r"sampling:\s*(\d+)",
    rates=(128, 256),
    unit="uV",
)
MIND_MONITOR = Layout(
    signature=("rawtp9", "timestamp"),
    channel=r"raw[\s_]*(.+)",
    marker="elements",
    class_marker="/marker/",
    has_other_rows=True,
    rates=(220, 256, 500),
    unit="uV",
    if_too_slow="Set Mind Monitor's recording interval to Constant, and record again.",
)
OPENBCI = Layout(
    signature=("%?sampleindex", r"exgchannel\d+"),
    channel=r"(exg[\s_]*channel[\s_]*\d+)",
    marker_follows="timestamp",
    rates=(125, 200, 250, 500, 1000, 1600),
    unit="uV",
)
# muselsl and EEG-ExPy write plain tables, and only the electrodes tell the device.
MUSE = Layout(signature=("tp9", "af7", "af8", "tp10", "rightaux"), rates=(220, 256, 500))
NEUROSITY = Layout(signature=("f5", "f6", "cp3", "cp4", "timestamps", "stim"), rates=(250, 256))
PLAIN = Layout(signature=(MARKER_COLUMN,))

LAYOUTS = (EMOTIV, OLDER_EMOTIV, MIND_MONITOR, OPENBCI, MUSE, NEUROSITY, PLAIN)


def columns_matching(pattern: str, headings: list[str]) -> list[int]:
    """Return the positions of the headings that the pattern matches in full."""
    return [n for n, one in enumerate(headings) if re.fullmatch(pattern, one)]


def layout_of(headings: list[str]) -> Layout | None:
    """Return the first layout whose signature these headings have, or None if there is none."""
    if len(headings) < 2:
        return None
    matching = (
        layout
        for layout in LAYOUTS
        if all(columns_matching(pattern, headings) for pattern in layout.signature)
    )
    return next(matching, None)
