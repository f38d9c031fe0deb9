"""Choose a defence's design and its training inputs, and run the training that it needs."""

import copy
from dataclasses import asdict, replace

import numpy as np

from foolmeter.core.errors import InputError
from foolmeter.core.samples import Samples
from foolmeter.core.streams import seeded, stream
from foolmeter.data.splits import TEST_SHARE, split_share
from foolmeter.defences.adversarial import train_adversarially
from foolmeter.defences.alignment import Alignment
from foolmeter.defences.built_in import (
    AdversarialTraining,
    BuiltInDefence,
    ComDefend,
    Denoiser,
    defence_named,
)
from foolmeter.defences.comdefend import ComDefendNetwork
from foolmeter.defences.files import Hardened
from foolmeter.defences.purifiers import train_comdefend, train_denoiser
from foolmeter.defences.schedule import DefenceTraining
from foolmeter.defences.spec import DefenceSpec
from foolmeter.evaluation.checks import CheckedModel, require_gradients
from foolmeter.evaluation.surrogates import as_surrogate
from foolmeter.options.training import HardenOptions
from foolmeter.targets.model import Model

FEWEST_INPUTS = 4


def design(options: HardenOptions, data: Samples) -> DefenceSpec:
    """Describe the defence that the options ask for, as it is to be built for ``data``."""
    given = options.defence
    defence = defence_named(given, data) if isinstance(given, str) else given
    if not isinstance(defence, BuiltInDefence):
        raise InputError(
            f"harden trains and saves foolmeter's own defences, and {type(given).__name__} is not "
            "one. To test a defence of your own, give it to audit."
        )
    if options.size != "small":
        if not isinstance(defence, Denoiser | ComDefend):
            raise InputError(f"--size is for denoiser and comdefend, not {defence.name}.")
        defence = replace(defence, size=options.size)
    if options.align:
        if not isinstance(defence, AdversarialTraining):
            raise InputError("--align is for --defence adversarial on EEG.")
        defence = replace(defence, align=True)
    return defence.spec(data)


def check_needs(defence: DefenceSpec, model: Model, data: Samples) -> None:
    """Raise `InputError` if the defence needs gradients or labels that are not there."""
    if defence.name in ("denoiser", "adversarial") and model.network is None:
        other = "comdefend or jpeg" if data.domain.is_image else "bandpass or shift"
        raise InputError(
            f"The defence {defence.name} trains on the model's gradients, and {model.name} is not "
            f"a torch module. Use {other}."
        )
    if defence.retrains and data.y is None:
        raise InputError(f"Adversarial training needs labels, and {data.name} has none.")


def training_part(data: Samples, model: Model, seed: int) -> Samples:
    """Return the inputs to train the defence on.

    Those are the model's own training inputs if its file records them, and otherwise all but a test
    share.
    """
    own, pooled = (data.among(model.parts.get(part, [])) for part in ("train", "pool"))
    if own.any() and not (own | pooled).all():
        return data.take(np.flatnonzero(own))
    if own.any():
        raise InputError(
            f"{model.name} was trained on all of {data.name}, so nothing is left to test on."
        )
    return split_share(data, TEST_SHARE, stream(seed, "harden"))[0]


def train_defence(
    defence: DefenceSpec, checked: CheckedModel, training: DefenceTraining
) -> Hardened:
    """Build the defence, train it if it has weights, and return it with the model's details."""
    model, data, reading = checked.reading.model, training.data, checked.reading
    network, parts, history = model.network, dict(model.parts), {}
    if defence.subjects and data.subjects is not None:
        defence = replace(defence, subjects=len(np.unique(data.subjects)))
    with seeded(stream(training.seed, "defence")):
        front = defence.build().to(training.device)
    if defence.is_trained:
        if len(data) < FEWEST_INPUTS:
            raise InputError(f"Only {len(data)} inputs are left to train on. Give more.")
        if isinstance(front, ComDefendNetwork):
            done = train_comdefend(front, training)
        else:
            require_gradients(reading, data.read([0]), f"For {defence.name}, the model")
            if isinstance(front, Alignment):
                front.calibrate(data)
            if defence.retrains and network is not None:
                network = copy.deepcopy(network).requires_grad_()
                done = train_adversarially(
                    front, network, reading.log_probabilities, defence.setting, training
                )
            else:
                done = train_denoiser(
                    front, as_surrogate(checked, None), defence.setting, defence.small, training
                )
        parts["train"] = np.union1d(data.marks, parts.get("train", data.marks))
        bound = {"norm": training.constraint.norm, "eps": training.constraint.eps}
        history = {**asdict(done), "seed": training.seed, **bound}
    base = {"name": model.name, "planar": network is not None and network.planar, **model.recipe}
    needed = network is not None and (defence.retrains or model.recipe)
    weights = network.module.state_dict() if needed and network is not None else {}
    return Hardened(defence, front.eval().requires_grad_(False), base, weights, parts, history)
