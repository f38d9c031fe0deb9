"""Read a public data set, ``moabb:NAME``, or some of its subjects, ``moabb:NAME@1,2``."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from foolmeter.core.errors import InputError, import_extra, listed
from foolmeter.core.samples import Samples
from foolmeter.data.recordings import Recording, from_recordings
from foolmeter.options.data import Preparation
from foolmeter.options.parsers import names


def read_moabb(spec: str, how: Preparation) -> Samples:
    """Have MOABB download the data set, and cut it, by default at its own events and window."""
    catalogue = import_extra("moabb.datasets.utils", "moabb").dataset_list
    name, _, listing = spec.removeprefix("moabb:").partition("@")
    kinds = {kind.__name__.casefold(): kind for kind in catalogue}
    if name.casefold() not in kinds:
        near = [kinds[one].__name__ for one in get_close_matches(name.casefold(), kinds, 5, 0.3)]
        raise InputError(f"MOABB has no data set {name!r}. You may mean: {listed(near) or 'none'}.")
    dataset = kinds[name.casefold()]()
    known = {str(subject): subject for subject in dataset.subject_list}
    if unknown := [subject for subject in names("subjects", listing) if subject not in known]:
        raise InputError(
            f"{name} has no subject {listed(unknown)}. It has: {listed(known, most=30)}."
        )
    events = how.events or tuple((event, event) for event in dataset.event_id)
    how = how.replace(events=events, window=how.window or tuple(dataset.interval))
    recordings = _recordings(
        dataset, [known[subject] for subject in names("subjects", listing) or known]
    )
    return replace(from_recordings(spec, recordings, how), simulated="fake" in name.casefold())


def _recordings(dataset: Any, subjects: list[Any]) -> Iterator[Recording]:
    """Yield every run of these subjects, fetching one subject at a time."""
    for subject in subjects:
        try:
            sessions = dataset.get_data([subject])[subject]
        except Exception as error:  # Each data set has its own downloader, with its own errors.
            raise InputError(
                f"MOABB could not fetch subject {subject} of {dataset.code}: {error}"
            ) from error
        for session, runs in sessions.items():
            for run, raw in runs.items():
                # MOABB moves each annotation from the cue to the start of its own window.
                raw.annotations.onset[
                    [one in dataset.event_id for one in raw.annotations.description]
                ] -= dataset.interval[0]
                yield Recording(
                    f"subject {subject}, session {session}, run {run}", raw, str(subject)
                )
