"""Every attack, by name. To add one, write its class and give it a row here."""

from collections.abc import Callable
from dataclasses import dataclass

from foolmeter.attacks.ascent import Ascent
from foolmeter.attacks.base import Attack
from foolmeter.attacks.generative.attack import Generative
from foolmeter.attacks.guided.attack import Guided
from foolmeter.attacks.references import Noise, WhiteBox
from foolmeter.attacks.search.gfcs import GFCS
from foolmeter.attacks.search.hopskipjump import HopSkipJump
from foolmeter.attacks.search.rays import RayS
from foolmeter.attacks.search.rgf import RGF, PriorRGF
from foolmeter.attacks.search.square import Square
from foolmeter.attacks.substitute.adapted import AdaptedSurrogates
from foolmeter.attacks.substitute.attack import ViaSubstitute
from foolmeter.attacks.substitute.boundary import NearBoundary
from foolmeter.attacks.substitute.committee import CommitteeSubstitute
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
    scores: bool = False
    learns: bool = True
    minimise: bool = False


def _published(choices: Choices, strategy: QueryStrategy) -> Attack:
    architecture = choices.substitute or ("cnn" if choices.is_image else "eegnet")
    return ViaSubstitute(Extraction(SingleNetwork(architecture.lower()), strategy))


def _ours(choices: Choices) -> ViaSubstitute:
    if not choices.is_image:
        kind, scores = CommitteeSubstitute(), choices.scores
        extraction = Extraction(kind, NearBoundary(), reads_scores=scores, keeps_examples=True)
        return ViaSubstitute(extraction, FEW_STEPS)
    strategy = NearBoundary(first=None, smallest_round=128, largest_round=128, noise=0.5)
    if choices.has_surrogates:
        return ViaSubstitute(Extraction(AdaptedSurrogates(), strategy, sparse=True), IMAGE_TRANSFER)
    return ViaSubstitute(Extraction(SingleNetwork("cnn"), strategy), FEW_STEPS)


def _guided(choices: Choices) -> Attack:
    """On images, one-off labels teach too little to be worth their cost."""
    learns = choices.learns and not choices.is_image
    return Guided(choices.minimise, choices.scores, _ours(choices).extraction if learns else None)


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
    "rgf": lambda choices: RGF(choices.minimise),
    "rgf-d": lambda choices: RGF(choices.minimise, coarse=True),
    "prgf": lambda choices: PriorRGF(choices.minimise, coarse=True),
    "prgf-full": lambda choices: PriorRGF(choices.minimise),
    "prgf-average": lambda choices: PriorRGF(choices.minimise, coarse=True, average=True),
    "square": lambda choices: Square(choices.minimise),
    "gfcs": lambda choices: GFCS(choices.minimise),
    "rays": lambda choices: RayS(choices.minimise),
    "hopskipjump": lambda choices: HopSkipJump(choices.minimise),
    "guided": _guided,
    "white-box": lambda choices: WhiteBox(),
}
