"""`audit` and `reproduce`, as Python users and the command line call them."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from foolmeter.auditing.arguments import read_worker_config, refuse_unknown, whole_number
from foolmeter.auditing.audit import run_audit
from foolmeter.auditing.options import read_options
from foolmeter.auditing.setup import read_setup
from foolmeter.core import progress
from foolmeter.core.records import Record
from foolmeter.data.preparation import OPTIONS, take_preparation
from foolmeter.report.folder import Report
from foolmeter.report.reproduction import Reproduction
from foolmeter.report.saved import Saved, check_folder, superseding
from foolmeter.runtime.store import Store, opened

Kept = TypeVar("Kept", bound=Saved)


def audit(
    model: Any, data: Any, *, out: str | Path | None = None, quiet: bool = False, **options: Any
) -> Report:
    """Attack ``model`` on ``data``, and report how it fared.

    ``model`` is anything that the command takes, or a torch module, an estimator, a Hugging Face
    pipeline, or a function from a float32 NumPy batch to labels or scores. ``data`` is one path or
    several, MNE's ``Epochs`` or ``Raw``, an array, an ``(X, y)`` pair, or a dict like our ``.npz``.

    The options are those of ``foolmeter audit``, such as ``attack=["synthesis", "noise"]``,
    ``queries=800`` and ``eps="0.05sd"``. With ``out``, the audit is written to that folder and
    resumes there; without it, call ``.save(folder)`` on the report to keep it.

    Raises `InputError` for unusable input, and `ModelError` if the model cannot answer at all.
    """
    with progress.muted(quiet):
        checked = read_options(options)
        return _kept(Report, lambda store: run_audit(read_setup(model, data, checked), store), out)


def reproduce(
    paper: str,
    *,
    size: str | None = None,
    data: Any = None,
    out: str | Path | None = None,
    standardise: str | None = None,
    split: str | None = None,
    surrogate: str | None = None,
    workers: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    device: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> Reproduction:
    """Run the experiments of the ``eeg`` or the ``wgap`` paper, and judge its claims.

    ``data`` is one data set or a list. The other options are those of ``foolmeter reproduce``.
    """
    from foolmeter.papers.reproduce import Request, run_reproduction

    refuse_unknown(options, OPTIONS)
    paths = isinstance(data, tuple) and all(isinstance(one, str | Path) for one in data)
    sets = tuple(data) if paths or isinstance(data, list) else () if data is None else (data,)
    request = Request(
        paper.lower(),
        (size or ("small" if sets else "smoke")).lower(),
        sets,
        take_preparation(options),
        standardise,
        split,
        surrogate,
        whole_number("seed", seed, 0),
        device,
        read_worker_config(workers, threads, scheduler),
    )
    with progress.muted(quiet):
        return _kept(Reproduction, lambda store: run_reproduction(request, store.root), out)


def _kept(kind: type[Kept], work: Callable[[Store], Record], out: str | Path | None) -> Kept:
    """Work in ``out``, or else in a folder that lasts as long as the result."""
    scratch = TemporaryDirectory(prefix="foolmeter-") if out is None else None
    folder = Path(scratch.name if scratch else str(out)).expanduser()
    check_folder(folder)
    with opened(folder) as store, superseding(folder):
        result = kind(work(store), folder, scratch)
        if out is not None:
            result.save(folder)
    return result
