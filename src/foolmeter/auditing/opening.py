"""Check the model and each of its defences with a few queries, and settle the runs on each."""

import os
from dataclasses import dataclass, replace

from foolmeter import __version__
from foolmeter.attacks import WhiteBox
from foolmeter.auditing.audited_model import AuditedModel
from foolmeter.auditing.identity import identify
from foolmeter.auditing.plan import Run
from foolmeter.auditing.setup import AuditSetup
from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of
from foolmeter.core.streams import seeded, stream
from foolmeter.evaluation.checks import CheckedModel, check_model, require_gradients
from foolmeter.runtime.journal import Journal
from foolmeter.runtime.store import Store
from foolmeter.targets.model import Model

# Against a random defence, a success needs a wide margin to hold under draws that it has not seen.
DRAWS_IF_RANDOM, MARGIN_IF_RANDOM = 4, 3.0


@dataclass(frozen=True)
class CheckSummary:
    """What the checks found about one model, so that a worker can open it without any query."""

    content: str
    layout: str
    checked: CheckedModel
    has_gradients: bool

    @classmethod
    def of(cls, model: AuditedModel) -> "CheckSummary":
        setup = model.setup
        layout = setup.model.layout(setup.data.read([0]))
        has_gradients = any(not (run.black_box or run.replayed) for run in setup.runs)
        return cls(_content(setup), layout, model.checked.of(Model("", len)), has_gradients)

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
    checked, store, runs = _check(setup, store, "", next(summaries, None))
    models = [plain := AuditedModel(replace(setup, runs=runs), checked, store)]
    plain.check_attacks()
    for defence in setup.defences:
        defended, front = defence.apply(setup.model, setup.data, setup.device)
        behind = replace(plain.setup, model=defended)
        if defended.network is None:
            behind = replace(behind, runs=[run for run in plain.setup.runs if run.black_box])
        checked, _, runs = _check(behind, store, defence.name, next(summaries, None))
        runs = _runs_behind(defence.name, plain.setup.runs, runs, checked.random)
        models.append(AuditedModel(replace(behind, runs=runs), checked, store, defence.name, front))
        if models[-1].classes != plain.classes:
            raise InputError(
                f"The defence {defence.name} has other classes than {setup.model.name}."
            )
    return models


def _check(
    setup: AuditSetup, store: Store, role: str, known: CheckSummary | None
) -> tuple[CheckedModel, Store, list[Run]]:
    """Return the checked model, the store with its ledger, and the runs that are possible on it.

    ``role`` keeps a defence's stored work apart from that of any model that answers alike.
    """
    options, model = setup.options, setup.model
    if known:
        checked, journal, has_gradients = known.applied_to(setup), Journal(), known.has_gradients
    else:
        source = key_of(__version__, role, store.account, model.source_key, setup.data.key)
        journal = store.journal(f"checks-{source}")
        with seeded(stream(options.seed, "checks")):
            checked = check_model(model, setup.data, options.classes, journal, options.batch_size)
            checked = identify(checked, source, store, checked.meter(journal, options.batch_size))
        has_gradients = check_gradients(setup, checked, journal)
    runs = [run for run in setup.runs if run.black_box or has_gradients]
    return checked, store.for_model(checked.key, journal), runs


def check_gradients(setup: AuditSetup, checked: CheckedModel, journal: Journal) -> bool:
    """Return whether white box can run. If it cannot and was asked for, refuse the model."""
    ceilings = [run for run in setup.runs if not run.black_box]
    if setup.model.key is None and ceilings:
        journal.enter(phase="checks", rows=int(checked.reading.form != "labels"))
        try:
            require_gradients(checked.reading, setup.data.read([0]), "For white-box, the model")
        except InputError:
            if not ceilings[0].comparison:
                raise
            return False
    return True


def _runs_behind(defence: str, plain: list[Run], possible: list[Run], random: bool) -> list[Run]:
    """Replay each run that was asked for, and run afresh each that can adapt to the defence."""
    runs = [replace(run, replays=n) for n, run in enumerate(plain) if not run.comparison]
    for run in possible:
        if isinstance(run.attack, WhiteBox) and random:
            attack = replace(run.attack, draws=DRAWS_IF_RANDOM, margin=MARGIN_IF_RANDOM)
            runs.append(replace(run, attack=attack))
        elif not run.black_box or (not run.comparison and (run.attack.asks_label or run.learner)):
            runs.append(run)
    return [replace(run, defence=defence, sweeps_eps=False) for run in runs]


def _content(setup: AuditSetup) -> str:
    """A live object is sent to a worker as it is. Whatever is named is loaded there afresh."""
    named = isinstance(setup.options.model, str | os.PathLike)
    return key_of(setup.model.key, named and setup.model.source_key, setup.data.key)
