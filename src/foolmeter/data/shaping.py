"""Choose channels, filter, resample and scale. Epochs go through all of it in `reshape_epochs`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from foolmeter.core.domain import VOLTS_PER_UNIT, unit_factor
from foolmeter.core.errors import InputError, listed
from foolmeter.core.labels import plain_name
from foolmeter.core.samples import Samples
from foolmeter.data.arrays import from_arrays
from foolmeter.data.events import check_events, event_labels
from foolmeter.data.labels import label_fields, typed_labels
from foolmeter.data.sizes import check_size
from foolmeter.data.units import PIECES_LOOKED_AT, amplitude, settle_unit
from foolmeter.options.data import Preparation

# MNE's default FIR filter lasts this many seconds, divided by its transition band in Hz.
FIR_SECONDS = 3.3
# The bytes that MNE needs for each value that it filters or resamples, with its working copies.
WORKING_BYTES = 24


def channel_numbers(
    option: str, wanted: Sequence[str], known: Sequence[str], source: str
) -> list[int]:
    """Return the position in ``known`` of each channel that an option names, without repeats.

    The type that EDF puts before a name may be left off, so ``C3`` finds ``EEG C3``.
    """
    index = {plain_name(name.removeprefix("EEG ")): number for number, name in enumerate(known)}
    index |= {plain_name(name): number for number, name in enumerate(known)}
    if unknown := [name for name in wanted if plain_name(name) not in index]:
        raise InputError(
            f"--{option} names {listed(unknown)}, which {source} lacks. It has: "
            f"{listed(known, most=64)}."
        )
    return list(dict.fromkeys(index[plain_name(name)] for name in wanted))


def settle_rate(stated: float | None, given: float | None, source: str) -> Any:
    """Return the rate in Hz that a file states, or else ``--sfreq``. The two must not disagree."""
    if stated is not None and given is not None and stated != given:
        raise InputError(
            f"{source} gives its sampling rate as {stated:g} Hz, and --sfreq as {given:g}. "
            "To change the rate, use --resample."
        )
    return given if stated is None else stated


@contextmanager
def checked_processing(
    shape: tuple[int, ...], sfreq: float, how: Preparation, source: str
) -> Iterator[None]:
    """Check ``--filter`` and ``--resample`` for signals of ``(..., times)`` sampled at ``sfreq``.

    Options that are out of range or need too much memory are refused before the block runs. If MNE
    refuses them within the block, its reason is raised as `InputError`.
    """
    rate = how.resample or sfreq
    if shape[-1] * rate / sfreq < 1:
        raise InputError(f"--resample {rate:g} leaves no sample of {source}. Give a rate in Hz.")
    if rate != sfreq:
        size = WORKING_BYTES * float(np.prod(shape)) * rate / sfreq
        check_size(f"At --resample {rate:g}, {source} needs", size, "Give a lower rate, in Hz.")
    if how.filter:
        (low, high), nyquist = how.filter, min(sfreq, rate) / 2
        if high >= nyquist:
            raise InputError(
                f"--filter must end below {nyquist:g} Hz, half of the sampling rate of {source}, "
                f"and not at {high:g}."
            )
        taps = FIR_SECONDS * sfreq / min(low or np.inf, sfreq / 2 - high)
        fix = f"Keep its edges further from 0 and {nyquist:g} Hz."
        check_size(f"--filter {low:g}-{high:g} needs", 8 * WORKING_BYTES * taps, fix)
    try:
        yield
    except (ValueError, RuntimeError) as error:
        raise InputError(f"MNE cannot filter or resample {source} as asked: {error}") from error


def rescaled(
    x: np.ndarray, unit: str | None, how: Preparation, source: str
) -> tuple[np.ndarray, str | None]:
    """Apply ``--scaling`` to ``(epochs, channels, times)``, and return them with their new unit.

    ``zscore`` standardises each channel over all of the epochs, which then have no unit.
    """
    if how.scaling is None:
        return x, unit
    if how.scaling == "zscore":
        spread = x.std((0, 2), keepdims=True)
        return (x - x.mean((0, 2), keepdims=True)) / np.where(spread > 0, spread, 1), None
    if unit not in VOLTS_PER_UNIT:
        raise InputError(
            f"--scaling {how.scaling} needs to know the unit of {source}. State it with --unit."
        )
    return x * unit_factor(unit, how.scaling), how.scaling


def reshape_epochs(data: Samples, how: Preparation, start: float = 0.0) -> Samples:
    """Apply the options to epochs, whose first sample lies ``start`` seconds from their event."""
    name, domain = data.name, data.domain
    if domain.is_image:
        if how.is_for_eeg:
            raise InputError(
                f"{name} holds images, and options such as --events and --filter are for EEG. "
                "Leave them out."
            )
        return data
    sfreq = settle_rate(domain.sfreq, how.sfreq, name)
    some = data.stored(np.arange(0, len(data), max(1, len(data) // PIECES_LOOKED_AT)))
    unit = settle_unit(name, amplitude(some), domain.unit, how.unit)[1]
    data = replace(data, domain=replace(domain, sfreq=sfreq, unit=unit))
    if not how.changes_signals:
        return data
    data, fields = _chosen_epochs(data, how)
    x, channels = data.read(np.arange(len(data))).numpy(), domain.ch_names
    if how.pick:
        known = channels or list(map(str, range(x.shape[1])))
        numbers = channel_numbers("pick", how.pick, known, name)
        x, channels = x[:, numbers], channels and tuple(channels[number] for number in numbers)
    if how.window or how.filter or how.resample:
        if sfreq is None:
            raise InputError(f"{name} does not give its sampling rate. State it with --sfreq.")
        x = _processed(x, sfreq, start, how, name)
    x, unit = rescaled(x, unit, how, name)
    fields |= {"X": x, "subject": data.subjects, "sfreq": how.resample or sfreq, "unit": unit}
    fields |= {"ch_names": channels or None, "simulated": data.simulated}
    return replace(from_arrays(name, fields, is_eeg=True), files=data.files)


def _processed(
    x: np.ndarray, sfreq: float, start: float, how: Preparation, name: str
) -> np.ndarray:
    """Filter, crop and resample epochs. They are too short for an FIR filter, so it is an IIR."""
    import mne

    kept = slice(0, x.shape[2])
    if how.window:
        first, length = np.rint(np.array([how.window[0] - start, np.ptp(how.window)]) * sfreq)
        if first < 0 or not 0 < length <= x.shape[2] - first:
            raise InputError(
                f"--window must lie within the epochs of {name}: {start:g} to "
                f"{start + x.shape[2] / sfreq:g} s. It is {how.window[0]:g} to {how.window[1]:g}."
            )
        kept = slice(int(first), int(first + length))
    with checked_processing(x[..., kept].shape, sfreq, how, name):
        if how.filter:
            low, high = how.filter
            x = mne.filter.filter_data(
                x.astype(np.float64), sfreq, low or None, high, method="iir", verbose="error"
            )
        x = x[..., kept]
        if how.resample not in (None, sfreq):
            x = mne.filter.resample(
                x.astype(np.float64, copy=False), how.resample, sfreq, npad="auto", verbose="error"
            )
    return x


def _chosen_epochs(data: Samples, how: Preparation) -> tuple[Samples, dict[str, Any]]:
    """Return the epochs that ``--events`` selects by class name or label, and their new labels."""
    if not how.events:
        return data, dict(label_fields(data))
    if data.y is None or data.classes is None:
        raise InputError(f"--events needs labels, and {data.name} has none. Give --labels.")
    names, labels = (
        [words[number] for number in data.y] for words in (data.classes.names, data.classes.labels)
    )
    found = Counter(names) | Counter(labels)
    check_events(found, how, data.name)
    new = event_labels(found, how)
    chosen = [new.get(name) or new.get(label) for name, label in zip(names, labels, strict=True)]
    kept = np.flatnonzero([label is not None for label in chosen])
    return data.take(kept), {"y": typed_labels([label for label in chosen if label is not None])}
