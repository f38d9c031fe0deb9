"""``foolmeter prepare``: any data that we read, as our ``.npz``."""

from pathlib import Path
from typing import Any

from foolmeter.core import progress
from foolmeter.core.errors import InputError
from foolmeter.core.files import check_destination, write_npz
from foolmeter.core.records import Arrays
from foolmeter.data.load import load_data
from foolmeter.data.numpy_files import as_arrays
from foolmeter.data.preparation import OPTIONS, take_preparation
from foolmeter.jobs.arguments import refuse_unknown, several


def prepare(
    data: Any, out: str | Path | None = None, *, quiet: bool = False, **options: Any
) -> Arrays:
    """Return ``X``, ``y`` and the other fields, which every function here takes as data.

    The options are ``events``, ``window``, ``filter``, ``resample``, ``pick`` and ``scaling``; and
    for what a file does not state, ``sfreq``, ``unit`` and ``labels``.
    """
    refuse_unknown(options, OPTIONS)
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        check_destination(path, (".npz",))
        sources = [Path(one).expanduser() for one in several(data) if isinstance(one, str | Path)]
        if path.resolve() in [source.resolve() for source in sources]:
            raise InputError(f"--out would overwrite the data itself, {path}. Choose another name.")
    with progress.muted(quiet):
        arrays = as_arrays(load_data(data, take_preparation(options)))
    if path is not None:
        write_npz(path, arrays)
    return arrays
