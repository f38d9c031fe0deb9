"""The options that say how data is read."""

from collections.abc import Mapping, Sequence
from typing import Any

from foolmeter.options import parsers
from foolmeter.options.base import Option, Options

Span = str | tuple[float, float] | None
Names = str | Sequence[Any] | None
DATA_HELP = (
    "A folder of images; or EEG, as epochs or recordings, in files, a folder or moabb:NAME. Python "
    "also takes MNE's Epochs or Raw, an array, an (X, y) pair, or a dict like the .npz file."
)


class Preparation(Options):
    """How to read data and turn it into a model's inputs."""

    events: Option[Names | Mapping[Any, Any], tuple[tuple[str, str], ...]] = Option(
        "The events to keep, and any new labels for them. By default, all are kept.",
        "A,B=NAME,...",
        parsers.events,
        default=(),
    )
    window: Option[Span, tuple[float, float] | None] = Option(
        "The seconds from each event to cut. By default, the event's duration or 0..1.",
        "START..END",
        parsers.window,
        default=None,
    )
    filter: Option[Span, tuple[float, float] | None] = Option(
        "Band-pass the data between these frequencies, in Hz.", "LO-HI", parsers.band, default=None
    )
    resample: Option[float | None, float | None] = Option(
        "Resample the data to this rate.", "HZ", parsers.positive, default=None
    )
    pick: Option[Names, tuple[str, ...]] = Option(
        "The channels to keep, in this order.", "A,B,...", parsers.names, default=()
    )
    scaling: Option[str | None, str | None] = Option(
        "Convert the data to this unit, or standardise each channel.",
        "V|mV|uV|zscore",
        parsers.unit("zscore"),
        default=None,
    )
    sfreq: Option[float | None, float | None] = Option(
        "The sampling rate of a file that states none.", "HZ", parsers.positive, default=None
    )
    unit: Option[str | None, str | None] = Option(
        "The true unit of a file that states none, or a wrong one.",
        "V|mV|uV",
        parsers.unit(),
        default=None,
    )
    labels: Option[Any, Any] = Option(
        "One label for each input, in a file or an array.", "FILE.npy", default=None
    )
    signal: Option[str | None, str | None] = Option(
        "The XDF stream or MATLAB variable that holds the EEG.", "NAME", parsers.text, default=None
    )
    markers: Option[str | None, str | None] = Option(
        "The column, channel, stream or variable of events.", "NAME", parsers.text, default=None
    )
    bits: Option[int | None, int | None] = Option(
        "The bits that 16-bit images use. By default, that follows from their values.",
        "N",
        parsers.whole_number(8, 16),
        default=None,
    )

    @property
    def changes_signals(self) -> bool:
        return any((self.events, self.window, self.filter, self.resample, self.pick, self.scaling))

    @property
    def is_for_eeg(self) -> bool:
        return self.changes_signals or any((self.sfreq, self.unit, self.signal, self.markers))
