"""Load and check everything that an audit needs, refusing bad input before queries are spent."""

import os
from dataclasses import dataclass, replace
from typing import Any

import torch

from foolmeter import __version__
from foolmeter.attacks.base import AttackerResources
from foolmeter.auditing.defences import Shield, read_shields
from foolmeter.auditing.identity import identify
from foolmeter.auditing.options import Options
from foolmeter.auditing.plan import Run, plan
from foolmeter.auditing.split import DataSplit, divide
from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of
from foolmeter.core.samples import Samples
from foolmeter.core.streams import seeded, stream
from foolmeter.data.load import load_data
from foolmeter.defences.loading import open_model
from foolmeter.evaluation.checks import CheckedModel, check_model, require_gradients
from foolmeter.evaluation.surrogates import as_surrogate, read_surrogate
from foolmeter.models.generator import Generator, load_generator
from foolmeter.runtime.devices import choose_device
from foolmeter.runtime.journal import Journal
from foolmeter.runtime.store import Store
from foolmeter.targets.classes import align, class_named
from foolmeter.targets.model import Model


@dataclass(frozen=True)
class AuditSetup:
    """All that is settled without asking the model. ``given`` is MODEL and DATA as they came."""

    given: tuple[Any, Any]
    options: Options
    device: torch.device
    model: Model
    data: Samples
    division: DataSplit
    surrogates: list[CheckedModel]
    generator: Generator | None
    shields: list[Shield]
    runs: list[Run]


@dataclass(frozen=True)
class Case:
    """An audit that is ready to run. The labels of ``audited`` are the model's class numbers."""

    setup: AuditSetup
    checked: CheckedModel
    audited: Samples
    resources: AttackerResources
    runs: list[Run]
    store: Store


@dataclass(frozen=True)
class Findings:
    """What the checks found, so that a worker can open the same case without a query."""

    content: str
    layout: str
    checked: CheckedModel
    runs: list[Run]

    @classmethod
    def of(cls, case: Case) -> "Findings":
        setup, checked = case.setup, case.checked.of(Model("", len))
        layout = setup.model.layout(setup.data.read([0]))
        return cls(_content(setup), layout, checked, case.runs)

    def applied_to(self, setup: AuditSetup) -> CheckedModel:
        if _content(setup) != self.content:
            raise InputError(
                f"It loads another {setup.model.name} or {setup.data.name} than this process "
                "does. A Python file must build the same model every time: load saved weights."
            )
        next(one for one in setup.model.layouts(setup.data.read([0])) if one == self.layout)
        return self.checked.of(setup.model)


def _content(setup: AuditSetup) -> str:
    """A live object is sent to a worker as it is. Whatever is named is loaded there afresh."""
    named = isinstance(setup.given[0], str | os.PathLike)
    return key_of(setup.model.key, named and setup.model.source_key, setup.data.key)


def read_setup(model: Any, data: Any, options: Options) -> AuditSetup:
    device = choose_device(options.device)
    loading = options.loading(device)
    samples, loaded = load_data(data, options.preparation), open_model(model, loading)
    loaded.adapt_to(samples)
    shields = read_shields(options.defence, samples, loading)
    if options.fail_under is not None and samples.y is None:
        raise InputError(f"--fail-under needs true labels, and {samples.name} has none.")
    generator = options.generator
    if generator is not None and not isinstance(generator, Generator):
        generator = load_generator(generator)
        generator.network.to(device)
    runs = plan(options, loaded, samples, generator)
    if options.fail_under is not None and {run.name for run in runs if not run.comparison} == {
        "noise"
    }:
        raise InputError("--fail-under needs an attack, and noise is only the control.")
    needs_pool = any(run.attack.learner is not None for run in runs)
    division = divide(samples, loaded, options, needs_pool, [s.trained_on for s in shields])
    surrogates = [read_surrogate(spec, samples, loading) for spec in options.surrogate]
    return AuditSetup(
        (model, data),
        options,
        device,
        loaded,
        samples,
        division,
        surrogates,
        generator,
        shields,
        runs,
    )


def open_case(
    setup: AuditSetup, store: Store, known: Findings | None = None, role: str = ""
) -> Case:
    """Ask the model a few inputs if need be, and match its classes with the data's.

    ``role`` keeps a defence's stored work apart from that of any model that answers alike.
    """
    options, model, division = setup.options, setup.model, setup.division
    if known:
        checked, runs = known.applied_to(setup), known.runs
        store = store.for_model(checked.key, Journal())
    else:
        source = key_of(__version__, role, store.account, model.source_key, setup.data.key)
        journal = store.journal(f"checks-{source}")
        with seeded(stream(options.seed, "checks")):
            checked = check_model(model, setup.data, options.classes, journal, options.batch_size)
            checked = identify(checked, source, store, checked.meter(journal, options.batch_size))
        runs = _possible_runs(setup, checked, journal)
        store = store.for_model(checked.key, journal)
    if options.access == "scores" and checked.reading.form == "labels":
        raise InputError(
            f"{model.name} returns labels only, so there are no scores for --access scores. "
            "Leave that option out, or return probabilities or logits."
        )
    audited = align(division.audited, checked.reading.classes, model.aliases)
    assert audited.classes is not None
    target = None
    if options.target is not None:
        target = class_named(options.target, audited.classes, model.aliases)
    resources = AttackerResources(
        audited=replace(audited, y=None),
        device=setup.device,
        pool=None if division.pool is None else replace(division.pool, y=None),
        surrogates=tuple(as_surrogate(one, audited.classes) for one in setup.surrogates),
        generator=setup.generator,
        target=target,
        answers_at_random=checked.random,
    )
    for attack in {run.attack for run in runs}:
        attack.check(resources)
    return Case(setup, checked, audited, resources, runs, store)


def _possible_runs(setup: AuditSetup, checked: CheckedModel, journal: Journal) -> list[Run]:
    """Without gradients, a white-box comparison is dropped. One that was asked for is refused."""
    if setup.model.key is None and (ceilings := [r for r in setup.runs if not r.black_box]):
        journal.enter(phase="checks", rows=int(checked.reading.form != "labels"))
        try:
            require_gradients(checked.reading, setup.data.read([0]), "For white-box, the model")
        except InputError:
            if not ceilings[0].comparison:
                raise
            return [run for run in setup.runs if run.black_box]
    return setup.runs
