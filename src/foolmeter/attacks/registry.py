"""Every attack, by name. To add one, write its class and give it a row here."""

from collections.abc import Callable
from dataclasses import dataclass

from foolmeter.attacks.ascent import Ascent
from foolmeter.attacks.base import Attack
from foolmeter.attacks.generative.attack import Generative
from foolmeter.attacks.references import Noise, WhiteBox
from foolmeter.attacks.substitute.adapted import AdaptedSurrogates
from foolmeter.attacks.substitute.attack import ViaSubstitute
from foolmeter.attacks.substitute.boundary import NearBoundary
from foolmeter.attacks.substitute.committee import CommitteeStudent
from foolmeter.attacks.substitute.jacobian import Jacobian
from foolmeter.attacks.substitute.loop import Extraction, QueryStrategy
from foolmeter.attacks.substitute.single import SingleNetwork
from foolmeter.attacks.substitute.synthesis import Synthesis
from foolmeter.attacks.substitute.universal import Universal
from foolmeter.attacks.transfer import IMAGE_TRANSFER, Transfer

FEW_STEPS = Ascent(steps=4, anneal=True, momentum=1.0)


@dataclass(frozen=True)
class Choices:
    """What decides an attack's settings."""

    is_image: bool
    has_surrogates: bool = False
    substitute: str | None = None
    synthesis_noise: str = "white"


def _published(choices: Choices, strategy: QueryStrategy) -> Attack:
    architecture = choices.substitute or ("cnn" if choices.is_image else "eegnet")
    return ViaSubstitute(Extraction(SingleNetwork(architecture.lower()), strategy))


def _ours(choices: Choices) -> ViaSubstitute:
    if not choices.is_image:
        return ViaSubstitute(Extraction(CommitteeStudent(), NearBoundary()), FEW_STEPS)
    strategy = NearBoundary(first=None, largest_round=128)
    if choices.has_surrogates:
        return ViaSubstitute(Extraction(AdaptedSurrogates(), strategy, sparse=True), IMAGE_TRANSFER)
    return ViaSubstitute(Extraction(SingleNetwork("cnn"), strategy), FEW_STEPS)


ATTACKS: dict[str, Callable[[Choices], Attack]] = {
    "noise": lambda choices: Noise(),
    "jacobian": lambda choices: _published(choices, Jacobian()),
    "synthesis": lambda choices: _published(choices, Synthesis(noise=choices.synthesis_noise)),
    "substitute": _ours,
    "universal": lambda choices: Universal(_ours(choices).extraction),
    "fgsm": lambda choices: Transfer(one_step=True),
    "transfer": lambda choices: Transfer(),
    "gap": lambda choices: Generative("gap"),
    "wgap": lambda choices: Generative("wgap"),
    "white-box": lambda choices: WhiteBox(),
}
