"""Read whatever the user gave as DATA into `Samples`."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core.domain import Domain, unit_factor
from foolmeter.core.errors import InputError
from foolmeter.core.samples import ArraySource, Samples
from foolmeter.data.arrays import from_arrays, known_fields
from foolmeter.data.eeg_files import from_fields, open_file
from foolmeter.data.epochs import epochs_fields
from foolmeter.data.folders import LABEL_TABLE, read_folder
from foolmeter.data.labels import typed_labels
from foolmeter.data.listing import data_files
from foolmeter.data.mne_files import as_recording
from foolmeter.data.numpy_files import as_arrays
from foolmeter.data.public_sets import read_moabb
from foolmeter.data.recordings import from_recordings
from foolmeter.data.shaping import reshape_epochs
from foolmeter.data.sizes import check_size
from foolmeter.data.subjects import subject_of
from foolmeter.options.data import Preparation

AS_IT_IS = Preparation()


def load_data(data: Any, how: Preparation = AS_IT_IS) -> Samples:
    """Read data and apply the options in ``how``. The caller's objects are left unchanged.

    ``data`` is one or more paths, patterns or MNE ``Raw`` objects, MNE ``Epochs``, an array, an
    ``(X, y)`` pair, or a dict with the fields of foolmeter's ``.npz``. The result's ``files`` are
    the absolute paths of the files that it was read from.
    """
    try:
        return data if isinstance(data, Samples) else _load(data, how)
    except MemoryError as error:
        # Sizes are checked beforehand, but a process may be allowed less than the machine has.
        raise InputError(
            f"There is not enough memory to read the data. {error} Use a smaller part of it."
        ) from error


def in_units_of(data: Samples, domain: Domain) -> Samples:
    """Convert signals to the voltage unit of another domain, if both state one."""
    if (factor := unit_factor(data.domain.unit, domain.unit)) == 1:
        return data
    source = ArraySource((data.read(np.arange(len(data))) * factor).numpy())
    own = replace(data.domain, unit=domain.unit)
    return replace(data, domain=own, source=source, rows=np.arange(len(data)))


def _load(data: Any, how: Preparation) -> Samples:
    several = list(data) if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(one, str | os.PathLike) for one in several):
        return _read([os.fspath(one) for one in several], how)
    if all(hasattr(one, "first_samp") for one in several):
        recordings = (
            as_recording(f"recording {number}", raw.copy(), how)
            for number, raw in enumerate(several, start=1)
        )
        return from_recordings("the recordings", recordings, how)
    if hasattr(data, "event_id"):
        files = (Path(data.filename),) if getattr(data, "filename", None) else ()
        return from_fields("the epochs", epochs_fields("the epochs", data), how, data.tmin, files)
    if isinstance(data, Mapping):
        keys = known_fields("the data", data)
        return from_fields("the data", {field: data[key] for field, key in keys.items()}, how)
    pair = isinstance(data, tuple) and len(data) == 2
    return from_fields("the data", {"X": data[0], "y": data[1]} if pair else {"X": data}, how)


def _read(specs: list[str], how: Preparation) -> Samples:
    """Read paths and patterns, which stand for one folder of images, recordings, or epochs."""
    first = Path(specs[0]).expanduser()
    if len(specs) == 1 and specs[0].startswith("moabb:"):
        return read_moabb(specs[0], how)
    if len(specs) == 1 and first.name.casefold() == LABEL_TABLE and first.is_file():
        return reshape_epochs(read_folder(first.parent, how.bits), how)
    found = [data_files(spec, how) for spec in specs]
    if found == [[]] and first.is_dir():
        return reshape_epochs(read_folder(first, how.bits), how)
    if [] in found:
        raise InputError(f"{specs[found.index([])]} holds no EEG files. Images go in one folder.")
    paths = list(dict.fromkeys(chain.from_iterable(found)))
    name = first.resolve().name if len(specs) == 1 else f"{first.name} and {len(paths) - 1} more"
    head = open_file(paths[0], how)
    opened: Iterator[Any] = chain([head], _more_of(type(head), paths, how))
    if isinstance(head, Samples):
        return head if len(paths) == 1 else _joined(name, list(opened), paths)
    if how.labels is not None:
        raise InputError(f"--labels is for epochs, and {paths[0]} is a recording. Use --events.")
    del head  # The first recording is then freed once it has been cut.
    return from_recordings(name, chain.from_iterable(opened), how)


def _more_of(kind: type, paths: list[Path], how: Preparation) -> Iterator[Any]:
    """Open the files after the first, which must be of the same kind."""
    for path in paths[1:]:
        if not isinstance(opened := open_file(path, how), kind):
            raise InputError(
                f"Of {paths[0].name} and {path.name}, one is a recording and one holds epochs. "
                "Give one kind."
            )
        yield opened


def _joined(name: str, parts: list[Any], paths: list[Path]) -> Samples:
    """Join files of epochs in order. If their classes differ, those are matched by name."""
    first, labels = parts[0], []
    subjects: list[str | None] = []
    for part, path in zip(parts, paths, strict=True):
        same_form = (part.domain, part.shape) == (first.domain, first.shape)
        if not same_form or (part.y is None) != (first.y is None):
            raise InputError(
                f"{part.name} and {first.name} differ in their channels, length, rate, unit or "
                "labelling. Make them alike with --pick, --window, --resample or --scaling."
            )
        subjects += (
            [subject_of(path)] * len(part) if part.subjects is None else part.subjects.tolist()
        )
        if part.y is not None:
            labels += [part.classes.names[number] for number in part.y]
    arrays = [as_arrays(part) for part in parts]
    check_size(f"Joining {name} needs", sum(one["X"].nbytes for one in arrays))
    fields: dict[str, Any] = arrays[0] | {"X": np.concatenate([one["X"] for one in arrays])}
    if all(part.classes == first.classes for part in parts) and labels:
        fields["y"] = np.concatenate([one["y"] for one in arrays])
    elif labels:
        fields |= {"y": typed_labels(labels), "class_names": None}
    fields["subject"] = None if None in subjects else subjects
    files = tuple(dict.fromkeys(file for part in parts for file in part.files))
    return replace(from_arrays(name, fields, is_eeg=True), files=files)
