"""``foolmeter harden``: train a defence, save it with the model, and test it on held-out inputs."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from foolmeter.auditing.arguments import name_list, training_limit
from foolmeter.auditing.audit import run_audit
from foolmeter.auditing.options import read_options
from foolmeter.auditing.setup import read_setup
from foolmeter.core import progress
from foolmeter.core.eps import constraint_for, default_eps
from foolmeter.core.files import check_destination, named_files
from foolmeter.core.keys import key_of
from foolmeter.core.records import Record
from foolmeter.core.samples import Samples
from foolmeter.core.training import TrainingLength
from foolmeter.data.load import load_data
from foolmeter.defences.catalogue import defence_named
from foolmeter.defences.defended import defend
from foolmeter.defences.export import check_exportable, export_onnx
from foolmeter.defences.files import Hardened
from foolmeter.defences.loading import open_model
from foolmeter.defences.schedule import DefenceTraining
from foolmeter.evaluation.checks import check_model
from foolmeter.runtime.devices import choose_device
from foolmeter.runtime.journal import Journal
from foolmeter.runtime.store import opened
from foolmeter.targets import classes as mapping
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model
from foolmeter.training.defence import check_needs, design, train_defence, training_part

IMAGE_EFFORT = TrainingLength(steps=30_000, seconds=600)
EPOCHS_PER_STEP, FEWEST_STEPS, MOST_STEPS = 4, 400, 4000
MOST_TESTED = {"images": 50, "epochs": 1000}


@dataclass
class Hardening:
    """``model`` is the defended model: a torch module, or a function if the original was no module.

    ``before`` and ``after`` give clean and attacked figures. An audit takes this as a ``defence``.
    """

    model: Any
    hardened: Hardened
    attack: str
    before: Record
    after: Record


def harden(
    model: Any,
    data: Any,
    defence: str,
    out: str | Path | None = None,
    *,
    eps: str | float | None = None,
    norm: str = "linf",
    size: str = "small",
    align: bool = False,
    minutes: float | None = None,
    steps: int | None = None,
    classes: Any = (),
    limit: int | None = None,
    input_scale: str | float | None = None,
    output: str | None = None,
    allow_pickle: bool = False,
    seed: int = 0,
    device: str | None = None,
    quiet: bool = False,
) -> Hardening:
    """Defend ``model`` against perturbations of ``eps``. The model itself is left as it is.

    ``out`` ends in ``.safetensors`` or ``.onnx``. A checkpoint is kept beside it, so the same call
    resumes. ``limit`` is the most held-out inputs to test on.
    """
    place, samples = choose_device(device), load_data(data)
    chosen = design(defence_named(defence, samples), size, align, samples)
    eps = default_eps(samples.domain) if eps is None else str(eps)
    bound = constraint_for(eps, norm, samples)
    usual = TrainingLength(
        steps=min(max(len(samples) // EPOCHS_PER_STEP, FEWEST_STEPS), MOST_STEPS)
    )
    effort = training_limit(minutes, steps, IMAGE_EFFORT if samples.domain.is_image else usual)
    scale = None if input_scale is None else str(input_scale)
    loaded = open_model(model, Loading(place, allow_pickle, output=output, input_scale=scale))
    loaded.adapt_to(samples)
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        check_destination(path, (".safetensors", ".onnx"), [*samples.files, *named_files(model)])
        if path.suffix.lower() == ".onnx":
            check_exportable(chosen, loaded)
    check_needs(chosen, loaded, samples)
    checked = check_model(loaded, samples, name_list(classes or ()), Journal(), 64)
    aligned = mapping.align(samples, checked.reading.classes, loaded.aliases)
    used = training_part(aligned, loaded, seed)
    key = key_of(chosen, checked.key, used.key, used.y, bound, seed)[:8]
    checkpoint = None if path is None else path.with_name(f"{path.stem}.{key}.checkpoint")
    with progress.muted(quiet):
        hardened = train_defence(
            chosen, checked, DefenceTraining(used, bound, effort, place, seed, checkpoint)
        )
        defended = defend(loaded, hardened, samples.domain, place)
        if path is not None and path.suffix.lower() == ".onnx":
            export_onnx(replace(defended, parts=hardened.parts), aligned, path)
        elif path is not None:
            hardened.save(path)
        attack = "guided" if loaded.network is None else "white-box"
        options = {"attack": attack, "eps": eps, "norm": norm, "queries": 0, "seed": seed}
        options |= {"classes": classes or None, "device": device, "defence": hardened}
        options["limit"] = limit or MOST_TESTED[samples.domain.noun]
        before, after = _tested(loaded, samples, options)
    return Hardening(defended.function, hardened, attack, before, after)


def _tested(model: Model, data: Samples, options: Record) -> tuple[Record, Record]:
    """An audit, which leaves out whatever the model or the defence was trained on."""
    with TemporaryDirectory() as folder, opened(Path(folder)) as store:
        results = run_audit(read_setup(model, data, read_options(options)), store)
    before, after = (
        {"clean": entry["clean"], "attacked": (one := entry["verdicts"][0])[one["headline"]]}
        for entry in results["defences"]
    )
    return before, after
