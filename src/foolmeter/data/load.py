"""From whatever the user gave as DATA to `Samples`."""

import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from foolmeter.core.domain import Domain, unit_factor
from foolmeter.core.errors import InputError, listed
from foolmeter.core.samples import ArraySource, Samples
from foolmeter.data.arrays import FIELDS, from_arrays
from foolmeter.data.epochs import from_epochs, read_epochs_file
from foolmeter.data.folders import read_folder

MAX_ARRAY_BYTES = 32 * 2**30


def load_data(data: Any) -> Samples:
    """Take a path, ``mne.Epochs``, an array, an ``(X, y)`` pair, or a dict like the ``.npz``."""
    if isinstance(data, Samples):
        return data
    if isinstance(data, str | os.PathLike):
        return _read(Path(data).expanduser())
    if hasattr(data, "event_id"):
        return from_epochs("the epochs", data)
    if isinstance(data, Mapping):
        return from_arrays("the data", {f: data[k] for f, k in _known("the data", data).items()})
    if isinstance(data, tuple) and len(data) == 2:
        return from_arrays("the data", {"X": data[0], "y": data[1]})
    return from_arrays("the data", {"X": data})


def in_units_of(data: Samples, domain: Domain) -> Samples:
    """Convert signals to another domain's voltage unit, where both state one."""
    if (factor := unit_factor(data.domain.unit, domain.unit)) == 1:
        return data
    source = ArraySource((data.read(np.arange(len(data))) * factor).numpy())
    own = replace(data.domain, unit=domain.unit)
    return replace(data, domain=own, source=source, rows=np.arange(len(data)))


def _read(path: Path) -> Samples:
    if not path.exists():
        raise InputError(f"The data {path} does not exist.")
    if path.is_dir():
        return read_folder(path)
    if path.suffix.lower() == ".npz":
        return _read_npz(path)
    if path.name.lower().endswith((".fif", ".fif.gz")):
        return read_epochs_file(path)
    raise InputError(
        f"Cannot read {path} as data. Give an .npz file, an MNE epochs file (-epo.fif), or a "
        "folder of images."
    )


def _known(name: str, arrays: Mapping[str, Any]) -> dict[str, str]:
    """For each field, the key that holds it, in any letter case and singular or plural."""
    keys = {key.casefold().removesuffix("s"): key for key in arrays}
    found = {f: keys[stem] for f in FIELDS if (stem := f.casefold().removesuffix("s")) in keys}
    if "X" not in found:
        raise InputError(f"{name} has no array named X. It holds: {listed(arrays) or 'nothing'}.")
    return found


def _read_npz(path: Path) -> Samples:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            keys = _known(path.name, arrays)
            for key in keys.values():
                _check_header(path, arrays.zip, key)
            fields = {field: arrays[key] for field, key in keys.items()}
    except InputError:
        raise
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a readable .npz file: {error}") from error
    return from_arrays(path.name, fields)


def _check_header(path: Path, archive: Any, key: str) -> None:
    with archive.open(f"{key}.npy") as member:
        first = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(member)
    if dtype.hasobject:
        raise InputError(
            f"{key} in {path} holds Python objects, which only unpickling could read. Save it as "
            f"a plain array, such as np.array({key}, dtype=str)."
        )
    if (size := math.prod(shape) * dtype.itemsize) > MAX_ARRAY_BYTES:
        raise InputError(
            f"{key} in {path} declares {size / 2**30:.0f} GiB. The limit is "
            f"{MAX_ARRAY_BYTES // 2**30} GiB."
        )
