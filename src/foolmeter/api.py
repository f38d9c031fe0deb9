"""The functions that join the work to its report: `audit`, `harden` and `reproduce`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from foolmeter.auditing.audit import run_audit
from foolmeter.core import progress
from foolmeter.core.records import Record
from foolmeter.defences.files import Hardened
from foolmeter.evaluation.results import HardeningFigures
from foolmeter.options.audit import AuditOptions
from foolmeter.options.base import keywords_of
from foolmeter.options.reproduce import ReproduceOptions
from foolmeter.options.training import HardenOptions
from foolmeter.report.folder import Report
from foolmeter.report.reproduction import Reproduction
from foolmeter.report.saved import Saved, check_folder, superseding
from foolmeter.runtime.store import Store, opened

Kept = TypeVar("Kept", bound=Saved)
MOST_TESTED = {"images": 50, "epochs": 1000}


@keywords_of(AuditOptions)
def audit(options: AuditOptions) -> Report:
    """Attack a model on some data, and report how it fared.

    With ``out``, the audit is written to that folder and resumes there. Without it, call
    ``.save(folder)`` on the report to keep it. Unusable input raises `InputError`, and a model that
    cannot answer at all raises `ModelError`.

    ```python
    report = foolmeter.audit(model, (X, y), attack=["guided", "noise"], eps="0.05sd")
    ```
    """
    with progress.muted(options.quiet):
        return _kept(Report, lambda store: run_audit(options, store).to_json(), options.out)


@dataclass
class Hardening:
    """A trained defence, and how it fared on held-out inputs. An audit takes it as a ``defence``.

    Attributes:
        model: The defended model. It is a torch module, or a function if the original was none.
        hardened: The defence and its weights.
        attack: The name of the attack that it was tested with.
        before: The ``clean`` and ``attacked`` figures of the original model.
        after: The same figures of the defended one.
    """

    model: Any
    hardened: Hardened
    attack: str
    before: HardeningFigures
    after: HardeningFigures


@keywords_of(HardenOptions)
def harden(options: HardenOptions) -> Hardening:
    """Defend a model against perturbations of size ``eps``. The model itself is left as it is.

    A checkpoint is kept beside ``out``, so the same call resumes.
    """
    from foolmeter.training.harden import train_and_save

    with progress.muted(options.quiet):
        trained = train_and_save(options)
        attack = "guided" if trained.original.network is None else "white-box"
        # The audit leaves out whatever the model or the defence was trained on.
        report = audit(
            trained.original,
            trained.data,
            attack=attack,
            defence=trained.hardened,
            queries=0,
            limit=options.limit or MOST_TESTED[trained.data.domain.noun],
            **{
                name: getattr(options, name)
                for name in ("eps", "norm", "classes", "seed", "device")
            },
        )
    before, after = (
        HardeningFigures(clean=one.clean, attacked=one.verdicts[0].worst) for one in report.defences
    )
    if attack == "guided" and report.ceiling is not None:
        attack = "guided and white-box"
    return Hardening(trained.defended.function, trained.hardened, attack, before, after)


@keywords_of(ReproduceOptions)
def reproduce(options: ReproduceOptions) -> Reproduction:
    """Run the experiments of one of the two papers, and give a verdict on each of its claims."""
    from foolmeter.papers.reproduce import run_reproduction

    with progress.muted(options.quiet):
        return _kept(Reproduction, lambda store: run_reproduction(options, store.root), options.out)


def _kept(kind: type[Kept], work: Callable[[Store], Record], out: Path | None) -> Kept:
    """Work in ``out``, or else in a temporary folder that lasts as long as the result."""
    scratch = TemporaryDirectory(prefix="foolmeter-") if out is None else None
    folder = Path(scratch.name if scratch else str(out))
    check_folder(folder)
    with opened(folder) as store, superseding(folder):
        result = kind(work(store), folder, scratch)
        if out is not None:
            result.save(folder)
    return result
