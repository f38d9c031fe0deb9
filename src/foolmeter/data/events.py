"""Find the events of a recording, and choose and label those that ``--events`` asks for."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from foolmeter.core import progress
from foolmeter.core.errors import InputError, listed
from foolmeter.core.labels import plain_name
from foolmeter.options.data import Preparation

NO_EVENT = re.compile(r"bad|edge|boundary|new segment", re.IGNORECASE)
_BRAINVISION_REMARKS = ("Comment/", "SyncStatus/")
# BioSemi keeps the amplifier's status in the bits above the sixteenth.
TRIGGER_BITS = 2**16 - 1


def event_labels(names: Iterable[str], how: Preparation) -> dict[str, str]:
    """Map each event name that ``--events`` keeps to its label. Without the option, all are kept.

    As in MNE, a part between slashes selects an event: ``S1`` matches ``Stimulus/S  1``, and
    ``left`` matches ``left/hit``. A whole name comes first, and then the later parts.
    """
    wanted = {plain_name(event): label for event, label in how.events}
    if not wanted:
        return {name: " ".join(name.split()) for name in names if name.strip()}
    labels = {}
    for name in names:
        spellings = [plain_name(name), *reversed(plain_name(name).split("/"))]
        if matches := [wanted[one] for one in spellings if one in wanted]:
            labels[name] = matches[0]
    return labels


def counted(found: Mapping[str, int], most: int = 12) -> str:
    """Write event names with their counts, such as ``left (20), right (21)``."""
    return listed((f"{name} ({count:,})" for name, count in sorted(found.items())), most)


def _unmatched(names: Iterable[str], how: Preparation) -> tuple[tuple[str, str], ...]:
    return tuple(one for one in how.events if not event_labels(names, how.replace(events=(one,))))


def check_events(found: Counter[str], how: Preparation, source: str) -> None:
    """Raise `InputError` if ``--events`` names an event that is not among those found."""
    if missing := _unmatched(found, how):
        raise InputError(
            f"--events names {missing[0][0]}, which {source} lacks. It has: {counted(found, 30)}."
        )


def choose_events(raw: Any, how: Preparation, source: str) -> tuple[dict[str, str], Counter[str]]:
    """Return the label of each annotation that is to be cut, and a count of every event found.

    Chosen pulses of the trigger channel are added to the annotations of ``raw``, named by their
    codes. An event that ``--events`` names is sought among the annotations first.
    """
    import mne

    names = raw.annotations.description.tolist()
    notes = Counter({name: n for name, n in Counter(names).items() if not NO_EVENT.match(name)})
    pulses = np.empty((0, 3), int)
    if "stim" in raw and (not how.events or _unmatched(notes, how)):
        pulses = mne.find_events(raw, shortest_event=1, mask=TRIGGER_BITS, verbose="error")
    onsets, codes = pulses[:, 0] / raw.info["sfreq"], pulses[:, 2].astype(str)
    triggers = Counter(codes.tolist())
    if how.events:
        missing = _unmatched(notes, how)
        from_notes = event_labels(notes, how)
        from_pulses = event_labels(triggers, how.replace(events=missing)) if missing else {}
    else:
        use_pulses = bool(triggers) and _are_comments(raw, notes, onsets, triggers)
        used = triggers if use_pulses else _without_remarks(notes)
        from_notes = {} if use_pulses else event_labels(used, how)
        from_pulses = event_labels(used, how) if use_pulses else {}
        if others := notes + triggers - used:
            progress.say(
                f"Taking the events of {source} from its "
                f"{'trigger channel' if use_pulses else 'annotations'}, and leaving out "
                f"{counted(others, 6)}. Choose with --events."
            )
    if (chosen := np.isin(codes, list(from_pulses))).any():
        raw.annotations.append(onsets[chosen], 0.0, codes[chosen])
    return from_notes | from_pulses, notes + triggers


def _without_remarks(notes: Counter[str]) -> Counter[str]:
    """Leave out BrainVision's comments where it has stimulus markers as well."""
    if not any(name.startswith("Stimulus/") for name in notes):
        return notes
    return Counter({k: n for k, n in notes.items() if not k.startswith(_BRAINVISION_REMARKS)})


def _are_comments(raw: Any, notes: Counter[str], pulses: np.ndarray, codes: Counter[str]) -> bool:
    """Whether the annotations only comment on a recording whose trials are the trigger pulses.

    Annotations that lie on pulses give those their names. Otherwise, trials are what repeats, so
    the kind of event with more repetitions is taken. ``pulses`` are sorted times in seconds.
    """
    if not notes:
        return True
    onsets = raw.annotations.onset[np.isin(raw.annotations.description.tolist(), list(notes))]
    slack = 1.5 / raw.info["sfreq"]
    on_a_pulse = np.searchsorted(pulses, onsets - slack) < np.searchsorted(pulses, onsets + slack)
    if len(onsets) > 1 and on_a_pulse.mean() > 0.5:
        return False
    return (codes.total() - len(codes), codes.total()) > (notes.total() - len(notes), notes.total())
