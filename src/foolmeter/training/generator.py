"""``foolmeter generator``: train a perturbation generator against the attacker's own models."""

import math
from dataclasses import replace
from pathlib import Path

import torch

from foolmeter.attacks.generative.training import GeneratorTraining, fit_generator
from foolmeter.core import distortion, progress
from foolmeter.core.eps import constraint_for, default_eps
from foolmeter.core.errors import InputError
from foolmeter.core.files import check_destination, named_files
from foolmeter.core.keys import key_of
from foolmeter.core.records import Shape
from foolmeter.core.samples import Samples
from foolmeter.core.streams import stream
from foolmeter.core.training import TrainingLength
from foolmeter.data.load import load_data
from foolmeter.data.splits import shuffled
from foolmeter.defences.loading import open_model
from foolmeter.evaluation.checks import CheckedModel
from foolmeter.evaluation.surrogates import as_surrogate, check_surrogate
from foolmeter.models.generator import Generator
from foolmeter.options.base import keywords_of
from foolmeter.options.training import GeneratorOptions
from foolmeter.runtime.devices import choose_device
from foolmeter.targets.classes import class_named, for_columns
from foolmeter.targets.loading import Loading
from foolmeter.training.generator_design import Design
from foolmeter.training.length import training_limit

DEFAULT_MINUTES = {"images": 10.0, "epochs": 0.5}
LARGEST_SIDE = 448
INPUTS_MEASURED = 16


@keywords_of(GeneratorOptions)
def train_generator(options: GeneratorOptions) -> Generator:
    """Train a generator on unlabelled data, against one surrogate or a list of them.

    The fast recipe holds some inputs out, and keeps the state that fools the surrogates best on
    them. Unless ``minutes`` or ``steps`` is given, it stops when that no longer improves.

    With ``out``, a checkpoint is kept beside it. The same call then resumes, and one with more
    ``minutes`` or ``steps`` trains on.
    """
    design = Design(
        options.method,
        options.recipe,
        options.level,
        options.wavelet,
        options.mode,
        options.paper_budget,
    )
    place, out, seed = choose_device(options.device), options.out, options.seed
    with progress.muted(options.quiet):
        samples = load_data(options.data, options)
    if out is not None:
        check_destination(out, inputs=[*samples.files, *named_files(*options.surrogate)])
    limit = training_limit(
        options, TrainingLength(seconds=60 * DEFAULT_MINUTES[samples.domain.noun])
    )
    bound = constraint_for(options.eps or default_eps(samples.domain), options.norm, samples)
    loading = Loading(place, options.allow_pickle)
    models = [check_surrogate(open_model(one, loading), samples) for one in options.surrogate]
    if not models:
        raise InputError("A generator needs at least one --surrogate to train against.")
    blueprint = design.blueprint(samples, _working_shape(samples, models[0]), bound)
    if bound.norm == "l2" and not bound.relative:
        blueprint = replace(blueprint, quoted_for=math.prod(samples.shape))
    training = GeneratorTraining(
        samples,
        [as_surrogate(m, None) for m in models],
        place,
        seed,
        None,
        design.budget,
        stops_early=options.steps is None and options.minutes is None,
    )
    if options.target is not None:
        training, name = _aimed(training, models, options.target)
        blueprint = replace(blueprint, target=name)
    key = key_of(blueprint, samples.key, [m.key for m in models], seed, design.budget)
    checkpoint = None if out is None else Path(f"{out}.{key[:8]}.checkpoint")
    with progress.muted(options.quiet):
        generator = fit_generator(blueprint, training, limit, checkpoint)
    generator.training |= {
        "data": samples.name,
        "surrogates": [one.name for one in training.surrogates],
        "paper_budget": design.budget,
        "seed": seed,
        "measured": _measure(generator, training),
    }
    if out is not None:
        generator.save(out)
    return generator


def _working_shape(data: Samples, first: CheckedModel) -> Shape:
    """Return the data's own shape, or the surrogate's for large or mixed photographs."""
    shape = data.shape
    if not data.domain.is_image or (len(set(data.shapes)) == 1 and max(shape[1:]) <= LARGEST_SIDE):
        return shape
    side = min(
        round(math.sqrt(math.prod(shape[1:]))), *(first.reading.model.resizes_to or [LARGEST_SIDE])
    )
    return shape[0], side, side


def _aimed(
    training: GeneratorTraining, models: list[CheckedModel], target: str
) -> tuple[GeneratorTraining, str]:
    first = models[0].reading
    classes = first.model.classes or for_columns(len(first.classes), training.data)
    column = class_named(target, classes, first.model.aliases)
    surrogates = [as_surrogate(model, classes) for model in models]
    if not all(one.same_classes for one in surrogates):
        raise InputError("With --target, all surrogates must have the same classes.")
    return replace(training, surrogates=surrogates, target=column), classes.names[column]


@torch.no_grad()
def _measure(generator: Generator, training: GeneratorTraining) -> dict[str, float]:
    """Measure a few training inputs before projection, since the paper's penalty is no bound."""
    data, blueprint = training.data, generator.blueprint
    rows = shuffled(len(data), stream(training.seed, "measured"))[:INPUTS_MEASURED]
    scores, sizes = training.surrogates[0].scores, []
    for x in data.read(rows, blueprint.shape[1:]).to(training.device).split(4):
        adversarial = data.domain.clip(x + generator.perturbation(x, blueprint.constraint()))
        fooled = scores(adversarial).argmax(1) != scores(x).argmax(1)
        sizes.append(distortion.measure(x, adversarial) | {"fooled": fooled.float()})
    columns = {name: torch.cat([part[name] for part in sizes]) for name in sizes[0]}
    return {
        "inputs": len(rows),
        **distortion.summarise({k: v.cpu().numpy() for k, v in columns.items()}),
    }
