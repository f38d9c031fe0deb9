"""Load and check everything that an audit needs, refusing bad input before queries are spent."""

import os
from dataclasses import dataclass, replace
from typing import Any

import torch

from foolmeter import __version__
from foolmeter.attacks.base import Kit
from foolmeter.core.devices import choose_device
from foolmeter.core.errors import InputError
from foolmeter.core.journal import Journal
from foolmeter.core.keys import key_of
from foolmeter.core.samples import Samples
from foolmeter.core.streams import seeded, stream
from foolmeter.data.load import load_data
from foolmeter.evaluation.checks import Examined, examine, require_gradients
from foolmeter.jobs.division import Division, divide
from foolmeter.jobs.identity import identify
from foolmeter.jobs.models import open_model
from foolmeter.jobs.options import Options
from foolmeter.jobs.plan import Run, plan
from foolmeter.jobs.shields import Shield, read_shields
from foolmeter.jobs.store import Store
from foolmeter.jobs.surrogates import as_surrogate, read_surrogate
from foolmeter.models.generator import Generator, load_generator
from foolmeter.targets.classes import align, class_named
from foolmeter.targets.model import Model


@dataclass(frozen=True)
class Brief:
    """All that is settled without asking the model. ``given`` is MODEL and DATA as they came."""

    given: tuple[Any, Any]
    options: Options
    device: torch.device
    model: Model
    data: Samples
    division: Division
    surrogates: list[Examined]
    generator: Generator | None
    shields: list[Shield]
    runs: list[Run]


@dataclass(frozen=True)
class Case:
    """An audit that is ready to run. The labels of ``audited`` are the model's class numbers."""

    brief: Brief
    examined: Examined
    audited: Samples
    kit: Kit
    runs: list[Run]
    store: Store


@dataclass(frozen=True)
class Findings:
    """What the checks found, so that a worker can open the same case without a query."""

    content: str
    layout: str
    examined: Examined
    runs: list[Run]

    @classmethod
    def of(cls, case: Case) -> "Findings":
        brief, examined = case.brief, case.examined.of(Model("", len))
        layout = brief.model.layout(brief.data.read([0]))
        return cls(_content(brief), layout, examined, case.runs)

    def applied_to(self, brief: Brief) -> Examined:
        if _content(brief) != self.content:
            raise InputError(
                f"It loads another {brief.model.name} or {brief.data.name} than this process "
                "does. A Python file must build the same model every time: load saved weights."
            )
        next(one for one in brief.model.layouts(brief.data.read([0])) if one == self.layout)
        return self.examined.of(brief.model)


def _content(brief: Brief) -> str:
    """A live object is sent to a worker as it is. Whatever is named is loaded there afresh."""
    named = isinstance(brief.given[0], str | os.PathLike)
    return key_of(brief.model.key, named and brief.model.source_key, brief.data.key)


def read_brief(model: Any, data: Any, options: Options) -> Brief:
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
    return Brief(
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


def open_case(brief: Brief, store: Store, known: Findings | None = None, role: str = "") -> Case:
    """Ask the model a few inputs if need be, and match its classes with the data's.

    ``role`` keeps a defence's stored work apart from that of any model that answers alike.
    """
    options, model, division = brief.options, brief.model, brief.division
    if known:
        examined, runs = known.applied_to(brief), known.runs
        store = store.for_model(examined.key, Journal())
    else:
        source = key_of(__version__, role, store.account, model.source_key, brief.data.key)
        journal = store.journal(f"checks-{source}")
        with seeded(stream(options.seed, "checks")):
            examined = examine(model, brief.data, options.classes, journal, options.batch_size)
            examined = identify(
                examined, source, store, examined.meter(journal, options.batch_size)
            )
        runs = _possible_runs(brief, examined, journal)
        store = store.for_model(examined.key, journal)
    if options.access == "scores" and examined.reading.form == "labels":
        raise InputError(
            f"{model.name} returns labels only, so there are no scores for --access scores. "
            "Leave that option out, or return probabilities or logits."
        )
    audited = align(division.audited, examined.reading.classes, model.aliases)
    assert audited.classes is not None
    target = None
    if options.target is not None:
        target = class_named(options.target, audited.classes, model.aliases)
    kit = Kit(
        audited=replace(audited, y=None),
        device=brief.device,
        pool=None if division.pool is None else replace(division.pool, y=None),
        surrogates=tuple(as_surrogate(one, audited.classes) for one in brief.surrogates),
        generator=brief.generator,
        target=target,
        answers_at_random=examined.random,
    )
    for attack in {run.attack for run in runs}:
        attack.check(kit)
    return Case(brief, examined, audited, kit, runs, store)


def _possible_runs(brief: Brief, examined: Examined, journal: Journal) -> list[Run]:
    """Without gradients, a white-box comparison is dropped. One that was asked for is refused."""
    if brief.model.key is None and (ceilings := [r for r in brief.runs if not r.black_box]):
        journal.enter(phase="checks", rows=int(examined.reading.form != "labels"))
        try:
            require_gradients(examined.reading, brief.data.read([0]), "For white-box, the model")
        except InputError:
            if not ceilings[0].comparison:
                raise
            return [run for run in brief.runs if run.black_box]
    return brief.runs
