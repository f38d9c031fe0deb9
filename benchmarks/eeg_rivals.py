"""The attacks that the substitute benchmark compares: ours, its ablations, and the rivals."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import torch
from eeg_targets import everything

from foolmeter.attacks import Jacobian, Substitute, Synthesis
from foolmeter.attacks.ascent import ONE_STEP
from foolmeter.attacks.base import Threat
from foolmeter.attacks.substitute.committee import CommitteeSubstitute
from foolmeter.attacks.substitute.jacobian import JacobianQueries
from foolmeter.attacks.substitute.loop import Extraction
from foolmeter.attacks.substitute.single import PASSES, SingleNetwork

OURS = Substitute().learner(Threat(is_image=False))


def published(name, architecture):
    return {"jacobian": Jacobian, "synthesis": Synthesis}[name](architecture=architecture)


@dataclass(kw_only=True)
class Varied(Substitute):
    """Our attack with another way of learning, or with one step in place of four."""

    extraction: Extraction = OURS
    one_step: bool = False

    def learner(self, threat):
        return self.extraction

    def _ascent(self, resources):
        return ONE_STEP if self.one_step else super()._ascent(resources)


def varied(**changes):
    return Varied(extraction=replace(OURS, **changes))


@dataclass(frozen=True)
class RealEpochs(JacobianQueries):
    """The control that the paper lacks: spend every label on the pool, and discard none."""

    def first_size(self, budget):
        return budget

    def keep(self, first):
        return first


@dataclass(frozen=True)
class EqualTrust(CommitteeSubstitute):
    def start(self, first, resources, rng):
        model, train = super().start(first, resources, rng)
        train._weigh = lambda y: None
        return model, train


@dataclass(frozen=True)
class Unwhitened(CommitteeSubstitute):
    def build(self, resources):
        model = super().build(resources)
        for member in model.network.networks:
            member.power = 0.0
        return model


@dataclass(frozen=True)
class Shallower(CommitteeSubstitute):
    def build(self, resources):
        model = super().build(resources)
        del model.network.networks[2]
        model.network.trust = model.network.trust[1:]
        return model


def with_queries(**changes):
    return varied(strategy=replace(OURS.strategy, **changes))


ABLATIONS = {
    "substitute": Substitute(),
    "one EEGNet for the committee": varied(kind=SingleNetwork("eegnet")),
    "equal trust": varied(kind=EqualTrust()),
    "no whitening": varied(kind=Unwhitened()),
    "no DeepCNN": varied(kind=Shallower()),
    "rounds of 100": with_queries(first=100, smallest_round=100),
    "not moved to the boundary": with_queries(newton_steps=0),
    "no remixing or noise": with_queries(stretch=0.0, noise=0.0),
    "one step": Varied(one_step=True),
}
REAL_EPOCHS = Varied(extraction=Extraction(SingleNetwork("eegnet"), RealEpochs()), one_step=True)


def copycat(target, queries, seed):
    """The flip rate of ART's CopycatCNN with FGSM, on braindecode's EEGNet.

    It gets standardised epochs, as many passes as our trainer, and the clean labels.
    """
    with warnings.catch_warnings(action="ignore"):
        from art.attacks.evasion import FastGradientMethod
        from art.attacks.extraction import CopycatCNN
        from art.estimators.classification import BlackBoxClassifier, PyTorchClassifier
        from braindecode.models import EEGNet

    torch.manual_seed(seed), np.random.seed(seed)
    x, pool = everything(target.audited).numpy(), everything(target.pool).numpy()
    shape, classes, std = x.shape[1:], len(target.audited.classes), float(pool.std())

    def answers(batch):
        return np.eye(classes)[target.labels(torch.from_numpy(batch))]

    network = EEGNet(shape[0], classes, shape[1], batch_norm_momentum=0.1)
    optimiser = torch.optim.Adam(network.parameters(), 5e-3)
    thief = PyTorchClassifier(
        network, torch.nn.CrossEntropyLoss(), shape, classes, optimiser, preprocessing=(0, std)
    )
    extraction = CopycatCNN(
        BlackBoxClassifier(answers, shape, classes), 64, 64, PASSES, min(queries, len(pool))
    )
    stolen = extraction.extract(pool, thieved_classifier=thief)
    clean = answers(x)
    adversarial = FastGradientMethod(stolen, eps=target.eps, batch_size=64).generate(x, clean)
    return float((answers(adversarial).argmax(1) != clean.argmax(1)).mean())
