"""Open one EEG file of any format, as recordings or as epochs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from foolmeter.core.errors import InputError
from foolmeter.core.samples import Samples
from foolmeter.data import matlab
from foolmeter.data.arrays import from_arrays
from foolmeter.data.headset import read_headset
from foolmeter.data.matlab_recordings import read_continuous
from foolmeter.data.mne_files import read_with_mne
from foolmeter.data.numpy_files import read_npy, read_npz
from foolmeter.data.recordings import Recording
from foolmeter.data.shaping import reshape_epochs
from foolmeter.data.xdf import read_xdf
from foolmeter.options.data import Preparation

RECORDINGS = (".edf", ".bdf", ".gdf", ".vhdr", ".set", ".fif", ".fif.gz", ".xdf", ".xdfz")
TABLES = (".csv", ".tsv", ".txt")
ARRAYS = (".npz", ".npy", ".mat")


def ending_of(path: Path) -> str:
    """Return the file's ending in lower case. ``.fif.gz`` counts as one ending."""
    return ".fif.gz" if path.name.lower().endswith(".fif.gz") else path.suffix.lower()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a library raises about this file into an `InputError` that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # MNE and pyxdf raise many kinds for a file that is damaged.
        raise InputError(f"{path} cannot be read: {str(error) or type(error).__name__}") from error


def open_file(path: Path, how: Preparation) -> list[Recording] | Samples:
    """Return the file's recordings unchanged, or its epochs or images with the options applied."""
    ending, start = ending_of(path), 0.0
    if ending in TABLES:
        return [read_headset(path, how)]
    if ending == ".npz":
        fields = read_npz(path)
    elif ending == ".npy":
        fields = {"X": read_npy(path)}
    elif ending == ".mat":
        with reading(path):
            variables = matlab.read_variables(path)
            if (epochs := matlab.epochs_in(path, variables)) is None:
                return read_continuous(path, variables, how)
        fields, start = epochs
    elif ending in RECORDINGS:
        with reading(path):
            opened = read_xdf(path, how) if "xdf" in ending else read_with_mne(path, ending, how)
        if isinstance(opened, Recording):
            return [opened]
        fields, start = opened
    else:
        raise InputError(
            f"Cannot read {path} as data. Give a folder of images, or a file that ends in "
            f"{', '.join(ARRAYS + RECORDINGS + TABLES)}."
        )
    return from_fields(path.name, fields, how, start, (path,))


def from_fields(
    name: str,
    fields: dict[str, Any],
    how: Preparation,
    start: float = 0.0,
    files: tuple[Path, ...] = (),
) -> Samples:
    """Make `Samples` of the fields of an ``.npz``, with ``--labels`` and the other options applied.

    ``start`` is the time in seconds of an epoch's first sample, and ``files`` hold the fields.
    """
    if (y := how.labels) is not None:
        if isinstance(y, str | Path):
            files += (Path(y).expanduser(),)
            y = read_npy(files[-1])
        fields = fields | {"y": y, "class_names": None}
    data = from_arrays(name, fields, how.is_for_eeg, how.bits)
    return reshape_epochs(replace(data, files=tuple(one.absolute() for one in files)), how, start)
