"""From whatever the user gave as DATA to `Samples`."""

import glob
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core import progress
from foolmeter.core.domain import Domain, unit_factor
from foolmeter.core.errors import InputError, listed
from foolmeter.core.samples import ArraySource, Samples
from foolmeter.data.arrays import from_arrays, known_fields, typed_labels
from foolmeter.data.eeg_files import ARRAYS, RECORDINGS, ending_of, from_fields, open_file
from foolmeter.data.epochs import epochs_fields
from foolmeter.data.folders import PICTURES, files_under, read_folder
from foolmeter.data.numpy_files import as_arrays
from foolmeter.data.preparation import Preparation
from foolmeter.data.public_sets import read_moabb
from foolmeter.data.recordings import Recording, from_recordings, subject_of
from foolmeter.data.shaping import reshape_epochs

AS_IT_IS = Preparation()


def load_data(data: Any, how: Preparation = AS_IT_IS) -> Samples:
    """Take paths, MNE's objects, an array, an ``(X, y)`` pair, or a dict like the ``.npz``."""
    if isinstance(data, Samples):
        return data
    several = list(data) if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(one, str | os.PathLike) for one in several):
        return _read([os.fspath(one) for one in several], how)
    if all(hasattr(one, "first_samp") for one in several):
        recordings = (Recording(f"recording {n}", raw) for n, raw in enumerate(several, start=1))
        return from_recordings("the recordings", recordings, how)
    if hasattr(data, "event_id"):
        return from_fields("the epochs", epochs_fields(data), how, data.tmin)
    if isinstance(data, Mapping):
        return from_fields(
            "the data", {f: data[k] for f, k in known_fields("the data", data).items()}, how
        )
    pair = isinstance(data, tuple) and len(data) == 2
    return from_fields("the data", {"X": data[0], "y": data[1]} if pair else {"X": data}, how)


def in_units_of(data: Samples, domain: Domain) -> Samples:
    """Convert signals to another domain's voltage unit, where both state one."""
    if (factor := unit_factor(data.domain.unit, domain.unit)) == 1:
        return data
    source = ArraySource((data.read(np.arange(len(data))) * factor).numpy())
    own = replace(data.domain, unit=domain.unit)
    return replace(data, domain=own, source=source, rows=np.arange(len(data)))


def _read(specs: list[str], how: Preparation) -> Samples:
    first = Path(specs[0]).expanduser()
    if len(specs) == 1 and specs[0].startswith("moabb:"):
        return read_moabb(specs[0], how)
    found = [_paths(spec) for spec in specs]
    if found == [[]]:
        return reshape_epochs(read_folder(first), how)
    if [] in found:
        raise InputError(f"{specs[found.index([])]} holds no EEG files. Images go in one folder.")
    paths = list(dict.fromkeys(chain.from_iterable(found)))
    name = first.resolve().name if len(specs) == 1 else f"{first.name} and {len(paths) - 1} more"
    opened = (open_file(path, how) for path in paths)
    if isinstance(head := next(opened), Recording):
        if how.labels is not None:
            raise InputError(
                f"--labels is for epochs, and {head.name} is a recording. Use --events."
            )
        return from_recordings(name, _only(Recording, head, opened), how)
    return head if len(paths) == 1 else _joined(name, list(_only(Samples, head, opened)), paths)


def _recordings_under(folder: Path) -> list[Path]:
    """Recordings come before pictures, and pictures before tables and arrays."""
    files = files_under(folder)
    if found := [path for path in files if ending_of(path) in RECORDINGS]:
        if tables := [path.name for path in files if ending_of(path) == ".csv"]:
            progress.say(f"Reading the recordings in {folder}, and not {listed(tables, 3)}.")
        return found
    if any(ending_of(path) in PICTURES for path in files):
        return []
    return [
        path
        for path in files
        if ending_of(path) in (".csv", *ARRAYS) and path.name.lower() != "labels.csv"
    ]


def _paths(spec: str) -> list[Path]:
    path = Path(spec).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        return _recordings_under(path)
    if not (found := sorted(glob.glob(str(path)))):  # noqa: PTH207
        raise InputError(f"The data {path} does not exist.")
    return [Path(one) for one in found]


def _only(kind: type, head: Any, rest: Iterator[Any]) -> Iterator[Any]:
    for one in chain([head], rest):
        if not isinstance(one, kind):
            raise InputError(
                f"Of {head.name} and {one.name}, one is a recording and one holds epochs. "
                "Give one kind."
            )
        yield one


def _joined(name: str, parts: list[Samples], paths: list[Path]) -> Samples:
    """Files of epochs, one after another. Classes that have names are matched by them."""
    first, labels = parts[0], []
    subjects: list[str | None] = []
    for part, path in zip(parts, paths, strict=True):
        if (part.domain, part.shape, part.y is None) != (
            first.domain,
            first.shape,
            first.y is None,
        ):
            raise InputError(
                f"{part.name} and {first.name} differ in their channels, length, rate, unit "
                "or labelling."
            )
        subjects += (
            [subject_of(path)] * len(part) if part.subjects is None else part.subjects.tolist()
        )
        if part.classes is not None and part.y is not None:
            labels += [part.classes.names[number] for number in part.y]
    arrays = [as_arrays(part) for part in parts]
    fields: dict[str, Any] = arrays[0] | {"X": np.concatenate([one["X"] for one in arrays])}
    if all(part.classes == first.classes for part in parts) and labels:
        fields["y"] = np.concatenate([one["y"] for one in arrays])
    elif labels:
        fields |= {"y": typed_labels(labels), "class_names": None}
    return from_arrays(name, fields | {"subject": None if None in subjects else subjects})
