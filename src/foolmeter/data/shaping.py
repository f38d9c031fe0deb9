"""Choose events and channels, filter, resample and scale: for recordings and epochs alike."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foolmeter.core.domain import VOLTS_PER_UNIT, unit_factor
from foolmeter.core.errors import InputError, listed
from foolmeter.core.samples import Samples
from foolmeter.data.arrays import from_arrays, typed_labels
from foolmeter.data.preparation import Preparation


def _plain(name: str) -> str:
    """EDF pads channel names with dots, and BrainVision event names with spaces."""
    return re.sub(r"\s", "", name).strip(".").casefold()


def channel_numbers(
    option: str, wanted: Sequence[str], known: Sequence[str], source: str
) -> list[int]:
    index = {_plain(name): number for number, name in enumerate(known)}
    if unknown := [name for name in wanted if _plain(name) not in index]:
        raise InputError(
            f"--{option} names {listed(unknown)}, which {source} lacks. It has: "
            f"{listed(known, most=64)}."
        )
    return list(dict.fromkeys(index[_plain(name)] for name in wanted))


def event_labels(found: Sequence[str], how: Preparation) -> list[str | None]:
    """Each event's label, or None if it is not wanted. ``S1`` matches ``Stimulus/S  1``."""
    wanted = {_plain(event): label for event, label in how.events}
    if not wanted:
        return [" ".join(name.split()) for name in found]
    return [wanted.get(_plain(name), wanted.get(_plain(name).rpartition("/")[2])) for name in found]


def check_events(found: Counter[str], how: Preparation, source: str) -> None:
    for pair in how.events:
        if not any(event_labels(list(found), replace(how, events=(pair,)))):
            have = listed((f"{name} ({count})" for name, count in sorted(found.items())), most=30)
            raise InputError(f"--events names {pair[0]}, which {source} lacks. It has: {have}.")


def filtered(
    x: np.ndarray, sfreq: float, how: Preparation, source: str, continuous: bool
) -> np.ndarray:
    """MNE's zero-phase FIR for a recording; for epochs, which are too short for it, its IIR."""
    import mne

    if how.filter is None:
        return x
    low, high = how.filter
    if high >= (nyquist := min(sfreq, how.resample or sfreq) / 2):
        raise InputError(
            f"--filter must end below {nyquist:g} Hz, half of the sampling rate of {source}."
        )
    method = "fir" if continuous else "iir"
    return mne.filter.filter_data(
        x.astype(np.float64, copy=False), sfreq, low or None, high, method=method, verbose="error"
    )


def resampled(x: np.ndarray, sfreq: float, how: Preparation) -> np.ndarray:
    import mne

    if how.resample in (None, sfreq):
        return x
    return mne.filter.resample(
        x.astype(np.float64, copy=False), how.resample, sfreq, npad="auto", verbose="error"
    )


def rescaled(
    x: np.ndarray, unit: str | None, how: Preparation, source: str
) -> tuple[np.ndarray, str | None]:
    """Epochs in the unit asked for, or with each channel standardised over all of them."""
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


def stated(known: Any, given: Any, option: str, source: str) -> Any:
    """What the file says, or else the option. They must not disagree."""
    if None not in (known, given) and known != given:
        other = {"sfreq": "resample", "unit": "scaling"}[option]
        raise InputError(
            f"{source} gives its {option} as {known}, not {given}. To convert, use --{other}."
        )
    return given if known is None else known


def reshape_epochs(data: Samples, how: Preparation, start: float = 0.0) -> Samples:
    """Apply the options to epochs, whose first sample lies ``start`` seconds from their event."""
    name, domain = data.name, data.domain
    if domain.is_image and (how.changes_signals or how.sfreq or how.unit):
        raise InputError(
            f"{name} holds images, and options such as --events and --filter are for EEG."
        )
    sfreq, unit = (
        stated(domain.sfreq, how.sfreq, "sfreq", name),
        stated(domain.unit, how.unit, "unit", name),
    )
    data = replace(data, domain=replace(domain, sfreq=sfreq, unit=unit))
    if not how.changes_signals:
        return data
    if sfreq is None and (how.window or how.filter or how.resample):
        raise InputError(f"{name} does not give its sampling rate. State it with --sfreq.")
    data, fields = _chosen_epochs(data, how)
    x, channels = data.read(np.arange(len(data))).numpy(), domain.ch_names
    if how.pick:
        numbers = channel_numbers(
            "pick", how.pick, channels or list(map(str, range(x.shape[1]))), name
        )
        x, channels = x[:, numbers], channels and tuple(channels[number] for number in numbers)
    x = filtered(x, sfreq, how, name, continuous=False)
    if how.window:
        first, length = round((how.window[0] - start) * sfreq), round(np.ptp(how.window) * sfreq)
        if first < 0 or not 0 < length <= x.shape[2] - first:
            raise InputError(
                f"--window must lie within the epochs of {name}: {start:g} to "
                f"{start + x.shape[2] / sfreq:g} s."
            )
        x = x[..., first : first + length]
    x, unit = rescaled(resampled(x, sfreq, how), unit, how, name)
    fields |= {"X": x, "subject": data.subjects, "sfreq": how.resample or sfreq, "unit": unit}
    return from_arrays(name, fields | {"ch_names": channels or None, "simulated": data.simulated})


def _chosen_epochs(data: Samples, how: Preparation) -> tuple[Samples, dict[str, Any]]:
    """Events are known by their names or by their labels."""
    if data.y is None or data.classes is None:
        if how.events:
            raise InputError(f"--events needs labels, and {data.name} has none.")
        return data, {}
    if not how.events:
        return data, label_fields(data)
    spellings = [
        np.array(words)[data.y].tolist() for words in (data.classes.names, data.classes.labels)
    ]
    check_events(Counter(spellings[0]) | Counter(spellings[1]), how, data.name)
    labels = [
        a or b for a, b in zip(*(event_labels(words, how) for words in spellings), strict=True)
    ]
    kept = np.flatnonzero([label is not None for label in labels])
    return data.take(kept), {"y": typed_labels([label for label in labels if label is not None])}


def label_fields(data: Samples) -> dict[str, np.ndarray]:
    """``y`` and ``class_names``, as our ``.npz`` holds them."""
    if data.y is None or data.classes is None:
        return {}
    present = np.unique(data.y)
    labels, names = typed_labels(data.classes.labels), np.array(data.classes.names)
    order = present[np.argsort(labels[present])]
    return {"y": labels[data.y]} | (
        {} if data.classes.names == data.classes.labels else {"class_names": names[order]}
    )
