"""``foolmeter prepare``: any data that we read, as our ``.npz``."""

from pathlib import Path
from typing import Any

from foolmeter.auditing.arguments import refuse_unknown
from foolmeter.core import progress
from foolmeter.core.files import check_destination, write_npz
from foolmeter.core.records import Arrays
from foolmeter.data.load import load_data
from foolmeter.data.numpy_files import as_arrays
from foolmeter.data.preparation import OPTIONS, take_preparation


def prepare(
    data: Any, out: str | Path | None = None, *, quiet: bool = False, **options: Any
) -> Arrays:
    """Return ``X``, ``y`` and the other fields, which every function here takes as data.

    The options are ``events``, ``window``, ``filter``, ``resample``, ``pick`` and ``scaling``; and
    for what a file does not state, ``sfreq``, ``unit`` and ``labels``.
    """
    refuse_unknown(options, OPTIONS)
    with progress.muted(quiet):
        samples = load_data(data, take_preparation(options))
    arrays = as_arrays(samples)
    if out is not None:
        check_destination(path := Path(out).expanduser(), (".npz",), samples.files)
        write_npz(path, arrays)
    return arrays
