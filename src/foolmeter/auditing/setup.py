"""Load everything that an audit needs, and refuse bad input before any query is spent."""

from dataclasses import dataclass

import torch

from foolmeter.attacks import Noise
from foolmeter.auditing.attacks import choose_attacks
from foolmeter.auditing.defences import ChosenDefence, choose_defences
from foolmeter.auditing.plan import Run, comparisons, default_attacks, plan
from foolmeter.auditing.split import DataSplit, all_of, divide
from foolmeter.core.errors import InputError
from foolmeter.core.samples import Samples
from foolmeter.data.load import load_data
from foolmeter.defences.loading import open_model
from foolmeter.evaluation.checks import CheckedModel
from foolmeter.evaluation.surrogates import check_surrogate
from foolmeter.models.generator import Generator, load_generator
from foolmeter.options.audit import CheckOptions
from foolmeter.runtime.devices import choose_device
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model


@dataclass(frozen=True)
class AuditSetup:
    """All that can be settled without asking the model. ``data`` is the whole of DATA."""

    options: CheckOptions
    device: torch.device
    model: Model
    data: Samples
    split: DataSplit
    surrogates: list[CheckedModel]
    generator: Generator | None
    defences: list[ChosenDefence]
    runs: list[Run]


def read_setup(options: CheckOptions, alone: bool = False) -> AuditSetup:
    """Open the model, the data and the attacker's means, and plan the runs.

    An attack that runs ``alone`` gets every input, and no runs are added to compare it with.
    """
    chosen = choose_attacks(options.attack, options)
    if options.access is None:
        needs_scores = any("scores" in one.attack.needs and not one.by_name for one in chosen)
        options = options.replace(access="scores" if needs_scores else "labels")
    device = choose_device(options.device)
    loading = Loading(
        device,
        options.allow_pickle,
        options.access == "scores",
        options.output,
        options.input_scale,
        options.rate_limit,
        options.timeout,
    )
    data, model = load_data(options.data, options), open_model(options.model, loading)
    model.adapt_to(data)
    defences = choose_defences(options.defence, data, loading.for_another())
    generator = options.generator
    if generator is not None and not isinstance(generator, Generator):
        generator = load_generator(generator)
        generator.network.to(device)
    chosen = chosen or choose_attacks(default_attacks(options, generator, data), options)
    runs = plan(chosen, options, model, data, generator)
    if options.fail_under is not None:
        _check_gate(data, runs)
    if alone:
        split = all_of(data, options)
    else:
        runs += comparisons(runs, options, model, data)
        needs_pool = any(run.learner is not None for run in runs)
        split = divide(data, model, options, needs_pool, [one.trained_on for one in defences])
    surrogates = [
        check_surrogate(open_model(spec, loading.for_another()), data) for spec in options.surrogate
    ]
    return AuditSetup(options, device, model, data, split, surrogates, generator, defences, runs)


def _check_gate(data: Samples, runs: list[Run]) -> None:
    if data.y is None:
        raise InputError(f"--fail-under needs true labels, and {data.name} has none.")
    if all(type(run.attack) is Noise or run.comparison for run in runs):
        raise InputError("--fail-under needs an attack, and noise is only the control.")
