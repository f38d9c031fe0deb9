"""Turn MNE's ``Epochs`` into the fields of foolmeter's ``.npz``."""

from typing import Any

import numpy as np

from foolmeter.core import progress
from foolmeter.core.errors import InputError, listed


def is_in_volts(info: Any, picks: list[int]) -> bool:
    """Whether MNE holds each of these channels in volts."""
    from mne.io.constants import FIFF

    return all(info["chs"][number]["unit"] == FIFF.FIFF_UNIT_V for number in picks)


def epochs_fields(name: str, epochs: Any) -> dict[str, Any]:
    """Return what ``epochs.get_data()`` does, less the triggers, labelled by the event codes."""
    picks = [n for n, kind in enumerate(epochs.get_channel_types()) if kind != "stim"]
    # This comes before the events are read, because it drops rejected epochs.
    x = epochs.get_data(picks, verbose="error")
    if not len(x):
        raise InputError(f"MNE has dropped every epoch of {name}. Its drop_log gives the reasons.")
    if bads := epochs.info["bads"]:
        progress.say(
            f"The channels marked as bad in {name} stay in, as they do in MNE's get_data(): "
            f"{listed(bads)}. Choose channels with --pick."
        )
    codes = epochs.events[:, 2]
    names = {code: event for event, code in epochs.event_id.items()}
    columns = {str(c).casefold(): c for c in getattr(epochs.metadata, "columns", ())}
    return {
        "X": x,
        "y": codes,
        "class_names": [names[code] for code in np.unique(codes)],
        "subject": epochs.metadata[columns["subject"]] if "subject" in columns else None,
        "sfreq": epochs.info["sfreq"],
        "unit": "V" if is_in_volts(epochs.info, picks) else None,
        "ch_names": [epochs.ch_names[number] for number in picks],
    }
