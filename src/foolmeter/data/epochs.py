"""MNE epochs, as the fields of our ``.npz``."""

from typing import Any

import numpy as np


def epochs_fields(epochs: Any) -> dict[str, Any]:
    """Every channel but the triggers, in MNE's own units. Event codes are the labels."""
    from mne.io.constants import FIFF

    picks = [i for i, kind in enumerate(epochs.get_channel_types()) if kind != "stim"]
    x = epochs.get_data(picks, verbose="error")  # first, as it drops rejected epochs
    codes = epochs.events[:, 2]
    names = {code: event for event, code in epochs.event_id.items()}
    in_volts = all(epochs.info["chs"][i]["unit"] == FIFF.FIFF_UNIT_V for i in picks)
    columns = {str(c).casefold(): c for c in getattr(epochs.metadata, "columns", ())}
    return {
        "X": x,
        "y": codes,
        "class_names": [names[code] for code in np.unique(codes)],
        "subject": epochs.metadata[columns["subject"]] if "subject" in columns else None,
        "sfreq": epochs.info["sfreq"],
        "unit": "V" if in_volts else None,
        "ch_names": [epochs.ch_names[i] for i in picks],
    }
