"""Train a defence and save it with the model, for ``foolmeter harden``."""

from dataclasses import dataclass, replace

from foolmeter.core.eps import constraint_for, default_eps
from foolmeter.core.files import check_destination, named_files
from foolmeter.core.keys import key_of
from foolmeter.core.samples import Samples
from foolmeter.core.training import TrainingLength
from foolmeter.data.load import load_data
from foolmeter.defences.defended import defend
from foolmeter.defences.export import check_exportable, export_onnx
from foolmeter.defences.files import Hardened
from foolmeter.defences.loading import open_model
from foolmeter.defences.schedule import DefenceTraining
from foolmeter.evaluation.checks import check_model
from foolmeter.options.training import HardenOptions
from foolmeter.runtime.devices import choose_device
from foolmeter.runtime.journal import Journal
from foolmeter.targets import classes as mapping
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model
from foolmeter.training.defence import check_needs, design, train_defence, training_part
from foolmeter.training.length import training_limit

IMAGE_EFFORT = TrainingLength(steps=30_000, seconds=600)
EPOCHS_PER_STEP, FEWEST_STEPS, MOST_STEPS = 4, 400, 4000


@dataclass(frozen=True)
class TrainedDefence:
    """A defence after its training, with the model before and after it, and all of the data."""

    hardened: Hardened
    original: Model
    defended: Model
    data: Samples


def train_and_save(options: HardenOptions) -> TrainedDefence:
    """Train the defence that the options name, and write it to ``out`` if that is given."""
    place, samples, path = (
        choose_device(options.device),
        load_data(options.data, options),
        options.out,
    )
    chosen = design(options, samples)
    bound = constraint_for(options.eps or default_eps(samples.domain), options.norm, samples)
    usual = TrainingLength(
        steps=min(max(len(samples) // EPOCHS_PER_STEP, FEWEST_STEPS), MOST_STEPS)
    )
    limit = training_limit(options, IMAGE_EFFORT if samples.domain.is_image else usual)
    loading = Loading(place, options.allow_pickle, False, options.output, options.input_scale)
    loaded = open_model(options.model, loading)
    loaded.adapt_to(samples)
    if path is not None:
        check_destination(
            path, (".safetensors", ".onnx"), [*samples.files, *named_files(options.model)]
        )
        if path.suffix.lower() == ".onnx":
            check_exportable(chosen, loaded)
    check_needs(chosen, loaded, samples)
    checked = check_model(loaded, samples, options.classes, Journal(), 64)
    aligned = mapping.align(samples, checked.reading.classes, loaded.aliases)
    used = training_part(aligned, loaded, options.seed)
    key = key_of(chosen, checked.key, used.key, used.y, bound, options.seed)[:8]
    checkpoint = None if path is None else path.with_name(f"{path.stem}.{key}.checkpoint")
    training = DefenceTraining(used, bound, limit, place, options.seed, checkpoint)
    hardened = train_defence(chosen, checked, training)
    defended = defend(loaded, hardened, samples.domain, place)
    if path is not None and path.suffix.lower() == ".onnx":
        export_onnx(replace(defended, parts=hardened.parts), aligned, path)
    elif path is not None:
        hardened.save(path)
    return TrainedDefence(hardened, loaded, defended, samples)
