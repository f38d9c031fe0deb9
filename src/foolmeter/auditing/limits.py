"""Turn ``--eps``, ``--band``, ``--level``, ``--channels`` and ``--jitter`` into constraints."""

import math
from dataclasses import replace

import numpy as np
import torch

from foolmeter.core import wavelets
from foolmeter.core.constraints import Constraint
from foolmeter.core.eps import constraint_for, default_eps
from foolmeter.core.errors import InputError
from foolmeter.core.samples import Samples
from foolmeter.core.subspaces import Band, Channels, Level, Subspace
from foolmeter.data.shaping import channel_numbers
from foolmeter.options.audit import AttackOptions

DEFAULT_JITTER_MS = 100
POWER_IN_BAND = 0.99


def constraints_for(options: AttackOptions, data: Samples) -> dict[str, Constraint]:
    """Return one constraint for each spelling of eps, from the smallest to the largest."""
    subspaces = tuple(_subspaces(options, data))
    jitter = _samples_in(options.jitter, data) if options.jitter else 0
    found = {
        text: replace(constraint_for(text, options.norm, data), subspaces=subspaces, jitter=jitter)
        for text in options.eps or (default_eps(data.domain),)
    }
    if len(found) == 1:
        return found
    x = data.read(next(data.batches()))
    return dict(sorted(found.items(), key=lambda item: float(item[1].radius(x).median())))


def realistic_variants(constraint: Constraint, data: Samples) -> list[Constraint]:
    """Return the constraint kept inside the data's own band, and with up to 100 ms of jitter."""
    if data.domain.is_image or data.domain.sfreq is None or data.shape[-1] < 16:
        return []
    if constraint.subspaces or constraint.jitter:
        return []
    jitter = min(round(DEFAULT_JITTER_MS * data.domain.sfreq / 1000), data.shape[-1] // 2)
    in_band = replace(constraint, subspaces=(occupied_band(data),))
    return [in_band, replace(constraint, jitter=jitter)] if jitter else [in_band]


def occupied_band(data: Samples) -> Band:
    """Return the band that holds 99% of the data's power, which shows how it was filtered."""
    assert data.domain.sfreq is not None
    length = data.shape[-1]
    power = torch.zeros(length // 2 + 1, dtype=torch.float64)
    for positions in data.batches():
        x = data.read(positions) / data.std
        tapered = (x - x.mean(-1, keepdim=True)) * torch.hann_window(length)
        power += torch.fft.rfft(tapered).abs().square().sum((0, 1))
    tail = (1 - POWER_IN_BAND) / 2
    bins = np.searchsorted((power.cumsum(0) / power.sum()).numpy(), [tail, 1 - tail])
    low, high = np.clip(bins, 1, length // 2) * data.domain.sfreq / length
    return Band(math.floor(10 * low) / 10, math.ceil(10 * high) / 10, data.domain.sfreq)


def describe(constraint: Constraint) -> str:
    """Put a constraint's limits beyond the norm into words. The text is empty if it has none."""
    parts = [str(subspace) for subspace in constraint.subspaces]
    if constraint.jitter and constraint.domain.sfreq:
        parts.append(f"±{1000 * constraint.jitter / constraint.domain.sfreq:.0f} ms jitter")
    return ", ".join(parts)


def _subspaces(options: AttackOptions, data: Samples) -> list[Subspace]:
    subspaces: list[Subspace] = []
    if options.band and options.level:
        raise InputError("Give --band or --level, not both: each fixes the frequencies.")
    if options.band:
        band = Band(*options.band, _rate("--band", data))
        if not band.mask(data.shape[-1]).any():
            raise InputError(
                f"--band {band} holds none of the data's frequencies, which run to "
                f"{band.sfreq / 2:g} Hz in steps of {band.sfreq / data.shape[-1]:.3g} Hz."
            )
        subspaces.append(band)
    if options.level:
        wavelets.check_level(
            options.level, min(data.shapes, key=lambda s: min(s[1:]))[1:], options.wavelet
        )
        subspaces.append(Level(options.level, options.wavelet))
    if options.channels:
        subspaces.append(_channels(options.channels, data))
    return subspaces


def _rate(option: str, data: Samples) -> float:
    if data.domain.is_image:
        raise InputError(f"{option} is for signals, and {data.name} holds images.")
    if data.domain.sfreq is None:
        raise InputError(f"{option} needs the sampling rate, and {data.name} has no sfreq.")
    return data.domain.sfreq


def _samples_in(milliseconds: float, data: Samples) -> int:
    rate = _rate("--jitter", data)
    if not 1 <= (samples := round(milliseconds * rate / 1000)) <= data.shape[-1]:
        raise InputError(
            f"--jitter {milliseconds:g} is in milliseconds, and must lie between one sample "
            f"({1000 / rate:.3g}) and one epoch ({1000 * data.shape[-1] / rate:.0f})."
        )
    return samples


def _channels(wanted: tuple[str, ...], data: Samples) -> Channels:
    names = data.domain.ch_names or tuple(str(number) for number in range(data.domain.channels))
    numbers = sorted(channel_numbers("channels", wanted, names, data.name))
    return Channels(tuple(numbers), tuple(names[number] for number in numbers))
