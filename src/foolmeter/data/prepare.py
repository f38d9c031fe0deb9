"""Convert any data that foolmeter reads to its ``.npz``, for ``foolmeter prepare``."""

from foolmeter.core import progress
from foolmeter.core.files import check_destination, write_npz
from foolmeter.core.records import Arrays
from foolmeter.data.load import load_data
from foolmeter.data.numpy_files import as_arrays
from foolmeter.options.base import keywords_of
from foolmeter.options.training import PrepareOptions


@keywords_of(PrepareOptions)
def prepare(options: PrepareOptions) -> Arrays:
    """Cut recordings into epochs, or convert any other data.

    It returns a dict with ``X``, ``y`` and the other fields of the ``.npz`` file, which every
    function of foolmeter's takes as data.
    """
    with progress.muted(options.quiet):
        samples = load_data(options.data, options)
    arrays = as_arrays(samples)
    if options.out is not None:
        check_destination(options.out, (".npz",), samples.files)
        write_npz(options.out, arrays)
    return arrays
