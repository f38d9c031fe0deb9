"""Decide which images and models a WGAP reproduction uses, and check them before work starts."""

from dataclasses import replace
from typing import Any

from foolmeter.core import progress
from foolmeter.core.errors import InputError, listed
from foolmeter.options.reproduce import ReproduceOptions
from foolmeter.papers.study import Study
from foolmeter.papers.wgap.protocol import DEFAULT_SURROGATE, PAPER_MODELS, SURROGATE
from foolmeter.papers.wgap.sources import Images
from foolmeter.papers.wgap.study import ImageStudy


def image_study(base: Study, images: Images, options: ReproduceOptions) -> ImageStudy:
    """Return the study of ``images``, with the user's models, the paper's, or small CNNs."""
    models, surrogate, titles = choose_models(images, options)
    roles = [f"model{number}" for number in range(1, len(models) + 1)]
    training, tested = (
        replace(part, y=None, classes=None) for part in (images.training, images.tested)
    )
    trains_cnns = base.size != "smoke" and models[0] is None
    study = ImageStudy(
        base.root,
        base.size,
        base.seed,
        base.device_name,
        images.size,
        training,
        tested,
        specs=dict(zip([*roles, SURROGATE], [*models, surrogate], strict=True)),
        labelled=images.training if trains_cnns else None,
        titles=dict(zip(roles, titles, strict=False)) | {SURROGATE: "a small CNN"},
        keys={"training": images.training.key, "tested": images.tested.key},
    )
    # Each model is opened here first, so that workers need no network to fetch it.
    for role, spec in study.specs.items():
        if spec is not None:
            study.keys[role], name = study.checked(role).key, study.model(role).name
            if role == SURROGATE or role not in study.titles:
                twin = role != SURROGATE and name in study.titles.values()
                study.titles[role] = f"{name} #{roles.index(role) + 1}" if twin else name
    return study


def choose_models(images: Images, options: ReproduceOptions) -> tuple[list[Any], Any, list[str]]:
    """Return the models to attack, P-RGF's surrogate, and the models' titles if they have any."""
    surrogate = options.surrogate
    if options.model:
        if surrogate is None:
            raise InputError(
                "--model was given without --surrogate. P-RGF needs the gradients of one more "
                "torch model with the same classes, so name one with --surrogate."
            )
        return list(options.model), surrogate, []
    if not images.for_paper_models:
        progress.say("No --model was given, so small CNNs will be trained and attacked.")
        return [None] * 3, surrogate, ["CNN 1", "CNN 2", "CNN 3"]
    # NAME@SIZE gives a model the whole image unresized. A resize would filter out level 1.
    models = [f"{name}@{images.size.side}" for name in PAPER_MODELS.values()]
    progress.say(f"Loading the paper's models: {listed(models)}.")
    return list(models), DEFAULT_SURROGATE if surrogate is None else surrogate, list(PAPER_MODELS)
