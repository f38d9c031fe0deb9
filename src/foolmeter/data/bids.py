"""Recognise the files of a BIDS data set, and read its recordings with mne-bids."""

import re
from pathlib import Path
from typing import Any

from foolmeter.core.errors import import_extra

_RECORDING = re.compile(r"(sub-[^_]+)_(?:.+_)?(i?eeg|meg)\.\w+")
_LATER_PART = re.compile(r"_split-0*([2-9]|[1-9]\d+)_")
SIDE_FOLDERS = ("derivatives", "sourcedata", "code", "stimuli")


def is_bids_recording(path: Path) -> bool:
    """Whether the file is named and placed like ``sub-01/[ses-1/]eeg/sub-01_task-x_eeg.edf``."""
    found, folders = _RECORDING.fullmatch(path.name), path.absolute().parts[-4:-1]
    return found is not None and folders[-1:] == (found[2],) and found[1] in folders


def is_beside_bids_data(path: Path) -> bool:
    """Whether this is a folder of a BIDS data set that holds copies or other material.

    The later parts of a split FIF file count too, since MNE reads them with the first.
    """
    if path.name in SIDE_FOLDERS:
        signs = ("dataset_description.json", "sub-*/*eeg", "sub-*/ses-*/*eeg")
        return any(any(path.parent.glob(sign)) for sign in signs)
    return bool(_LATER_PART.search(path.name)) and is_bids_recording(path)


def read_bids(path: Path) -> tuple[Any, tuple[Path, ...]]:
    """Return an MNE ``Raw`` with the events and channel types of its sidecars, and those files."""
    mne_bids = import_extra("mne_bids", "bids")
    place = mne_bids.get_bids_path_from_fname(path.absolute(), check=False, verbose="error")
    raw = mne_bids.read_raw_bids(place, verbose="error")
    events, channels = (
        place.find_matching_sidecar(suffix, ".tsv", on_error="ignore")
        for suffix in ("events", "channels")
    )
    if events is not None and len(raw.annotations):
        # events.tsv is the record of what happened, so a trigger channel must not replace it.
        kinds = zip(raw.ch_names, raw.get_channel_types(), strict=True)
        triggers = {name: "misc" for name, kind in kinds if kind == "stim"}
        raw.set_channel_types(triggers, on_unit_change="ignore")
    return raw, tuple(Path(sidecar) for sidecar in (events, channels) if sidecar)
