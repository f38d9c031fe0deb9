"""Every defence, applied to a batch; and a step of adversarial training."""

import copy
from functools import partial

import numpy as np
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.defences.preprocessor import JpegCompression
from art.defences.trainer import AdversarialTrainerTRADESPyTorch
from art.estimators.classification import PyTorchClassifier

from foolmeter.core.constraints import Constraint
from foolmeter.core.training import TrainingLength
from foolmeter.data.load import load_data
from foolmeter.defences.adversarial import BATCH, INNER, train_adversarially
from foolmeter.defences.built_in import defence_named
from foolmeter.defences.schedule import DefenceTraining
from foolmeter.defences.spec import INPUTS
from foolmeter.targets.model import TorchModel
from timing.clocks import training_the_model
from timing.workloads import MANY, WIDE, Images, Signals

LOADS = {"epochs": (MANY, WIDE), "images": (Images(32, 2000, 0), Images(512, 16, 0))}
STEPS = 20
TRAINED = Signals(4, 128, 2, STEPS * BATCH, 0)


def _applied(name, load):
    data = load_data({"X": load.x, "sfreq": 250})
    defence, x = defence_named(name, data).spec(data), torch.from_numpy(load.x)

    @torch.no_grad()
    def ours():
        front = defence.build().eval()
        for part in x.split(max(1, min(64, 2**21 // x[0].numel()))):
            front(part)

    if name != "jpeg":
        return {"foolmeter": ours}
    return {
        "foolmeter": ours,
        "ART": partial(JpegCompression((0, 1), 75, channels_first=True), load.x),
    }


def _trades():
    """The same number of steps, of the same batch, each with the same number of attack steps."""
    load = TRAINED
    y = load.module(torch.from_numpy(load.x)).argmax(1).numpy()
    data = load_data((load.x, y))
    training = DefenceTraining(
        data, Constraint(data.domain, "linf", load.eps), TrainingLength(STEPS), torch.device("cpu")
    )

    @training_the_model()
    def ours():
        network = TorchModel(copy.deepcopy(load.module).requires_grad_())
        train_adversarially(
            torch.nn.Identity(), network, lambda s: s.log_softmax(1), "trades", training
        )

    def theirs():
        module = copy.deepcopy(load.module).requires_grad_()
        loss, optimiser = torch.nn.CrossEntropyLoss(), torch.optim.Adam(module.parameters())
        model = PyTorchClassifier(TorchModel(module), loss, load.x.shape[1:], 2, optimiser)
        attack = ProjectedGradientDescent(
            model,
            eps=load.eps,
            eps_step=0.75 * load.eps,
            max_iter=INNER.steps,
            batch_size=BATCH,
            verbose=False,
        )
        AdversarialTrainerTRADESPyTorch(model, attack, 1.0).fit(
            load.x, np.eye(2)[y], batch_size=BATCH, nb_epochs=1
        )

    return {"foolmeter": ours, "ART": theirs}


def cases():
    for name, nouns in INPUTS.items():
        for load in [load for noun in nouns for load in LOADS[noun] if name != "adversarial"]:
            yield "defence", name, load, partial(_applied, name, load)
    yield "defence", "adversarial", TRAINED, _trades
