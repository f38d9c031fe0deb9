"""Read ``.npz`` and ``.npy`` files. Each header is checked first, and nothing is unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from foolmeter.core.errors import InputError
from foolmeter.core.records import Arrays
from foolmeter.core.samples import ArraySource, Samples
from foolmeter.data.arrays import known_fields
from foolmeter.data.labels import label_fields, typed_labels
from foolmeter.data.sizes import check_size


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield file
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a readable {path.suffix} file: {error}") from error


def read_npz(path: Path) -> Arrays:
    """Return the arrays that foolmeter knows, under their standard names."""
    with _opened(path) as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        keys = known_fields(path.name, arrays)
        assert arrays.zip is not None
        for key in keys.values():
            with arrays.zip.open(f"{key}.npy") as member:
                _check_header(path, member, key, arrays.zip.getinfo(f"{key}.npy").file_size)
        return {field: arrays[key] for field, key in keys.items()}


def read_npy(path: Path) -> np.ndarray:
    """Return the one array of an ``.npy`` file."""
    with _opened(path) as file:
        _check_header(path, file, "The array", path.stat().st_size)
        return np.load(path, allow_pickle=False)


def _check_header(path: Path, file: IO[bytes], key: str, length: int) -> None:
    """Refuse an array of objects, or one larger than memory or the ``length`` bytes it lies in."""
    first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    if dtype.hasobject:
        raise InputError(
            f"{key} in {path} holds Python objects, which only unpickling could read. Save it as "
            "a plain array, such as np.array(values, dtype=str)."
        )
    check_size(f"{key} in {path} declares", math.prod(max(1, n) for n in (*shape, dtype.itemsize)))
    if (size := math.prod(shape) * dtype.itemsize) > (held := length - file.tell()):
        raise InputError(
            f"{key} in {path} declares {size:,} bytes, but the file holds only {held:,}. "
            "It was cut short or damaged, so copy or save it again."
        )


def as_arrays(data: Samples) -> Arrays:
    """Return the data as the arrays of foolmeter's ``.npz``."""
    if len(sizes := set(data.shapes)) > 1:
        raise InputError(
            f"The images in {data.name} have {len(sizes)} sizes, and one array holds one. "
            "Resize them, or use the folder as it is."
        )
    domain = data.domain
    about: dict[str, object] = {
        "subject": _as_typed(data.subjects),
        "sfreq": domain.sfreq,
        "unit": domain.unit,
    }
    about |= {"ch_names": domain.ch_names or None, "simulated": data.simulated or None}
    source = data.source
    if isinstance(source, ArraySource) and np.array_equal(data.rows, np.arange(len(source.array))):
        x = source.array
    else:
        x = data.stored(np.arange(len(data)))
    return (
        {"X": x}
        | label_fields(data)
        | {k: np.asarray(v) for k, v in about.items() if v is not None}
    )


def _as_typed(subjects: np.ndarray | None) -> np.ndarray | None:
    """Return subjects as integers if all are, unless that would respell one such as 07."""
    typed = None if subjects is None else typed_labels(subjects.tolist())
    return typed if typed is not None and (typed.astype(str) == subjects).all() else subjects
