"""Open the file formats that MNE reads, as a recording or as the fields of epochs."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core import progress
from foolmeter.core.domain import VOLTS_PER_UNIT, standard_unit
from foolmeter.core.errors import listed
from foolmeter.data import matlab
from foolmeter.data.bids import is_bids_recording, read_bids
from foolmeter.data.epochs import epochs_fields, is_in_volts
from foolmeter.data.events import NO_EVENT
from foolmeter.data.markers import marker_events
from foolmeter.data.recordings import Recording
from foolmeter.data.shaping import channel_numbers
from foolmeter.data.sizes import check_size
from foolmeter.data.subjects import subject_of
from foolmeter.options.data import Preparation

# These formats give a channel no type, apart from what its name says.
UNTYPED = (".edf", ".bdf", ".gdf")
_OTHER_ORGAN = re.compile(r"[hvlr]?[-_ ]?(eog|ecg|ekg|emg)", re.IGNORECASE)


def read_with_mne(
    path: Path, ending: str, how: Preparation
) -> Recording | tuple[dict[str, Any], float]:
    """Return a recording, or the fields of epochs and the time in seconds of their first sample."""
    import mne

    if ending == ".set":
        variables = matlab.read_variables(path)
        if (eeg := variables.get("EEG", variables))["trials"] > 1:
            check_size(f"{path.name} declares", 8.0 * eeg["trials"] * eeg["nbchan"] * eeg["pnts"])
            epochs = mne.read_epochs_eeglab(path, verbose="error")
            labels = {"y": matlab.locking_events(path, eeg), "class_names": None}
            return epochs_fields(path.name, epochs) | labels, epochs.tmin
    elif ending.startswith(".fif") and mne.what(path) != "raw":
        epochs = mne.read_epochs(path, preload=False, verbose="error")
        size = 8 * len(epochs.events) * len(epochs.ch_names) * len(epochs.times)
        check_size(f"{path.name} declares", size)
        # Reading the file again, whole, is far faster than reading one epoch at a time.
        epochs = mne.read_epochs(path, verbose="error")
        return epochs_fields(path.name, epochs), epochs.tmin
    sidecars: tuple[Path, ...] = ()
    if is_bids_recording(path):
        raw, sidecars = read_bids(path)
    else:
        raw = mne.io.read_raw(path, verbose="error")
        if ending in UNTYPED:
            _set_types(path, ending, raw)
    # EEGLAB's numbers are microvolts by convention.
    stored = "uV" if ending == ".set" else _stored_unit(raw)
    recording = as_recording(path.name, raw, how)
    return replace(recording, subject=subject_of(path), stored_unit=stored, files=(path, *sidecars))


def as_recording(name: str, raw: Any, how: Preparation) -> Recording:
    """Wrap a ``Raw``, which may be changed. With ``--markers``, that channel gives the events."""
    if how.markers is not None:
        (number,) = channel_numbers("markers", [how.markers], raw.ch_names, name)
        channel, kinds = raw.ch_names[number], raw.get_channel_types()
        # MNE has converted the codes to volts if the file gives the channel a unit.
        scale = VOLTS_PER_UNIT.get(_stored_units(raw).get(channel, ""), 1)
        samples, names = marker_events(np.rint(raw.get_data([number])[0] / scale))
        notes = raw.annotations
        notes.delete([n for n, one in enumerate(notes.description) if not NO_EVENT.match(one)])
        notes.append((samples + raw.first_samp) / raw.info["sfreq"], 0.0, names)
        triggers = [one for one, kind in zip(raw.ch_names, kinds, strict=True) if kind == "stim"]
        raw.set_channel_types(dict.fromkeys([channel, *triggers], "misc"), on_unit_change="ignore")
    return Recording(name, raw, unit=_unit_of(raw))


def _unit_of(raw: Any) -> str | None:
    """Return "V" for a ``Raw`` that has EEG or only other voltages, and None for MEG or fNIRS."""
    picks = [n for n, kind in enumerate(raw.get_channel_types()) if kind != "stim"]
    return "V" if "eeg" in raw or is_in_volts(raw.info, picks) else None


def _stored_units(raw: Any) -> dict[str, str]:
    """Map each EEG channel to the unit that the file gives it. MNE has no public way to ask."""
    stated = getattr(raw, "_orig_units", None) or {}
    kinds = zip(raw.ch_names, raw.get_channel_types(), strict=True)
    return {name: standard_unit(stated.get(name, "")) for name, kind in kinds if kind == "eeg"}


def _stored_unit(raw: Any) -> str | None:
    units = set(_stored_units(raw).values())
    return units.pop() if len(units) == 1 and units <= VOLTS_PER_UNIT.keys() else None


def _set_types(path: Path, ending: str, raw: Any) -> None:
    """Take the channels that are not EEG out of that type, and keep their names as they are.

    MNE reads the type in an EDF+ label such as ``EOG left``. A label such as ``EOG-left`` or
    ``ECG`` counts too, and so does a unit that is no voltage where other channels have one.
    """
    import mne

    units = _stored_units(raw)
    others = {name for name in units if _OTHER_ORGAN.match(name)}
    if ending != ".gdf" and any(" " in name for name in units):
        kinds = mne.io.read_raw(path, infer_types=True, verbose="error").get_channel_types()
        others |= {name for name, kind in zip(raw.ch_names, kinds, strict=True) if kind != "eeg"}
    if any(unit in VOLTS_PER_UNIT for name, unit in units.items() if name not in others):
        others |= {name for name, unit in units.items() if unit not in VOLTS_PER_UNIT}
    if 0 < len(names := [name for name in units if name in others]) < len(units):
        raw.set_channel_types(dict.fromkeys(names, "bio"), on_unit_change="ignore")
        progress.say(f"These channels of {path.name} are not EEG: {listed(names)}. See --pick.")
