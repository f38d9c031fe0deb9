"""Check the model and each of its defences with a few queries, and settle the runs on each."""

import os
from dataclasses import dataclass, replace

from foolmeter import __version__
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.gradients import Gradients, may_have_gradients
from foolmeter.auditing.identity import identify
from foolmeter.auditing.plan import Run
from foolmeter.auditing.setup import AuditSetup
from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of
from foolmeter.core.streams import seeded, stream
from foolmeter.evaluation.checks import CheckedModel, check_model
from foolmeter.runtime.journal import Journal
from foolmeter.runtime.store import Store
from foolmeter.targets.model import Model


@dataclass(frozen=True)
class CheckSummary:
    """What the checks found about one model, so that a worker can open it without any query."""

    content: str
    layout: str
    checked: CheckedModel
    no_gradients: str | None

    @classmethod
    def of(cls, model: AuditedModel) -> "CheckSummary":
        setup = model.setup
        layout = setup.model.layout(setup.data.read([0]))
        return cls(
            _content(setup), layout, model.checked.of(Model("", len)), model.gradients.missing
        )

    def applied_to(self, setup: AuditSetup) -> CheckedModel:
        """Return the findings about this process's copy of the model, which must be the same."""
        if _content(setup) != self.content:
            raise InputError(
                f"It loads another {setup.model.name} or {setup.data.name} than this process "
                "does. A Python file must build the same model every time: load saved weights."
            )
        next(one for one in setup.model.layouts(setup.data.read([0])) if one == self.layout)
        return self.checked.of(setup.model)


def open_models(
    setup: AuditSetup, store: Store, known: list[CheckSummary] | None = None
) -> list[AuditedModel]:
    """Return the model as it was given, and then the model behind each defence."""
    summaries = iter(known or [])
    gradients, store, runs = _check(setup, store, "", next(summaries, None))
    models = [plain := AuditedModel(replace(setup, runs=runs), gradients, store)]
    plain.check_attacks()
    for defence in setup.defences:
        defended, front = defence.apply(setup.model, setup.data, setup.device)
        behind = replace(plain.setup, model=defended)
        if not may_have_gradients(defended):
            behind = replace(behind, runs=[run for run in plain.setup.runs if run.black_box])
        gradients, _, runs = _check(behind, store, defence.name, next(summaries, None))
        runs = _runs_behind(defence.name, plain.setup.runs, runs)
        models.append(
            AuditedModel(replace(behind, runs=runs), gradients, store, defence.name, front)
        )
        if models[-1].classes != plain.classes:
            raise InputError(
                f"The defence {defence.name} has other classes than {setup.model.name}."
            )
    return models


def _check(
    setup: AuditSetup, store: Store, role: str, known: CheckSummary | None
) -> tuple[Gradients, Store, list[Run]]:
    """Return the checked model, the store with its ledger, and the runs that are possible on it.

    ``role`` keeps a defence's stored work apart from that of any model that answers alike.
    """
    options, model = setup.options, setup.model
    if known:
        gradients, journal = (
            Gradients(known.applied_to(setup), setup.data, known.no_gradients),
            Journal(),
        )
    else:
        source = key_of(__version__, role, store.account, model.source_key, setup.data.key)
        journal = store.journal(f"checks-{source}")
        with seeded(stream(options.seed, "checks")):
            checked = check_model(model, setup.data, options.classes, journal, options.batch_size)
            checked = identify(checked, source, store, checked.meter(journal, options.batch_size))
        gradients = check_gradients(setup, checked, journal)
    runs = [run for run in setup.runs if run.black_box or not gradients.missing]
    return gradients, store.for_model(gradients.checked.key, journal), runs


def check_gradients(setup: AuditSetup, checked: CheckedModel, journal: Journal) -> Gradients:
    """Look for gradients if a run needs them, and refuse a model without if it was asked for."""
    gradients, ceilings = Gradients(checked, setup.data), [r for r in setup.runs if not r.black_box]
    if ceilings:
        gradients.check(journal)
    if gradients.missing and not ceilings[0].comparison:
        raise InputError(f"{ceilings[0].name} cannot run, because {gradients.missing}")
    return gradients


def _runs_behind(defence: str, plain: list[Run], possible: list[Run]) -> list[Run]:
    """Replay each run that was asked for, and run afresh each that can adapt to the defence."""
    runs = [replace(run, replays=n) for n, run in enumerate(plain) if not run.comparison]
    for run in possible:
        if run.minimises and run.comparison:  # the report gives no distances behind a defence
            runs.append(run.without_minimising())
        elif not run.black_box or (not run.comparison and (run.attack.asks_label or run.learner)):
            runs.append(run)
    return [replace(run, defence=defence, sweeps_eps=False) for run in runs]


def _content(setup: AuditSetup) -> str:
    """Return a key of what a worker loads by name. A live object is sent to it as it is."""
    named = isinstance(setup.options.model, str | os.PathLike)
    return key_of(setup.model.key, named and setup.model.source_key, setup.data.key)
