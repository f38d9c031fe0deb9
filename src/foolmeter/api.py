"""`audit`, as Python users and the command line call it."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from foolmeter.core import progress
from foolmeter.jobs.audit import run_audit
from foolmeter.jobs.case import read_brief
from foolmeter.jobs.options import read_options
from foolmeter.jobs.store import opened
from foolmeter.report.folder import Report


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
        brief = read_brief(model, data, read_options(options))
        scratch = TemporaryDirectory(prefix="foolmeter-") if out is None else None
        folder = Path(scratch.name if scratch else str(out)).expanduser()
        with opened(folder) as store:
            report = Report(run_audit(brief, store), folder, scratch)
            if out is not None:
                report.save(folder)
    return report
