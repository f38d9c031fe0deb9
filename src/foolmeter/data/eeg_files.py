"""Open one EEG file of any format, as a recording or as epochs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from foolmeter.core.errors import InputError
from foolmeter.core.samples import Samples
from foolmeter.data import matlab
from foolmeter.data.arrays import check_size, from_arrays
from foolmeter.data.epochs import epochs_fields
from foolmeter.data.headset import read_headset
from foolmeter.data.numpy_files import read_npy, read_npz
from foolmeter.data.preparation import Preparation
from foolmeter.data.recordings import Recording, subject_of
from foolmeter.data.shaping import reshape_epochs

RECORDINGS = (".edf", ".bdf", ".gdf", ".vhdr", ".set", ".fif", ".fif.gz")
TABLES = (".csv", ".tsv", ".txt")
ARRAYS = (".npz", ".npy", ".mat")


def ending_of(path: Path) -> str:
    return ".fif.gz" if path.name.lower().endswith(".fif.gz") else path.suffix.lower()


@contextmanager
def through_mne(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # MNE raises many kinds for a file that is not what it expects
        raise InputError(f"{path} cannot be read: {error or type(error).__name__}") from error


def open_file(path: Path, how: Preparation) -> Recording | Samples:
    """A recording is left as it is. Epochs come with the options applied."""
    ending, start = ending_of(path), 0.0
    if ending in TABLES:
        return read_headset(path, how)
    if ending == ".npz":
        fields = read_npz(path)
    elif ending == ".npy":
        fields = {"X": read_npy(path)}
    elif ending == ".mat":
        fields, start = matlab.read_mat(path)
    elif ending in RECORDINGS:
        with through_mne(path):
            opened = _with_mne(path, ending)
        if isinstance(opened, Recording):
            return opened
        fields, start = opened
    else:
        raise InputError(
            f"Cannot read {path} as data. Give a folder of images, or a file that ends in "
            f"{', '.join(ARRAYS + RECORDINGS + TABLES[:1])}."
        )
    return from_fields(path.name, fields, how, start)


def from_fields(name: str, fields: dict[str, Any], how: Preparation, start: float = 0.0) -> Samples:
    if (labels := how.labels) is not None:
        y = read_npy(Path(labels).expanduser()) if isinstance(labels, str | Path) else labels
        fields = fields | {"y": y, "class_names": None}
    return reshape_epochs(from_arrays(name, fields), how, start)


def _with_mne(path: Path, ending: str) -> Recording | tuple[dict[str, Any], float]:
    import mne

    if ending == ".set":
        variables = matlab.read_variables(path)
        if (eeg := variables.get("EEG", variables))["trials"] > 1:
            epochs = mne.read_epochs_eeglab(path, verbose="error")
            labels = {"y": matlab.locking_events(path, eeg), "class_names": None}
            return epochs_fields(epochs) | labels, epochs.tmin
    elif ending.startswith(".fif") and mne.what(path) != "raw":
        epochs = mne.read_epochs(path, preload=False, verbose="error")
        check_size(path.name, 4 * len(epochs.events) * len(epochs.ch_names) * len(epochs.times))
        epochs = mne.read_epochs(path, verbose="error")  # far faster than one epoch at a time
        return epochs_fields(epochs), epochs.tmin
    return Recording(path.name, mne.io.read_raw(path, verbose="error"), subject_of(path))
