"""The names of foolmeter's attacks, and the name under which any attack is reported."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from foolmeter.attacks.base import Attack
from foolmeter.attacks.generative.attack import GAP, WGAP
from foolmeter.attacks.guided.attack import Guided
from foolmeter.attacks.noise import Noise
from foolmeter.attacks.search.gfcs import GFCS
from foolmeter.attacks.search.hopskipjump import HopSkipJump
from foolmeter.attacks.search.rays import RayS
from foolmeter.attacks.search.rgf import RGF, PriorRGF
from foolmeter.attacks.search.square import Square
from foolmeter.attacks.substitute.attack import Jacobian, Substitute, Synthesis
from foolmeter.attacks.substitute.universal import Universal
from foolmeter.attacks.transfer import FGSM, Transfer
from foolmeter.attacks.white_box.attack import WhiteBox

ATTACKS: dict[str, Attack] = {
    "guided": Guided(),
    "substitute": Substitute(),
    "universal": Universal(),
    "jacobian": Jacobian(),
    "synthesis": Synthesis(),
    "fgsm": FGSM(),
    "transfer": Transfer(),
    "gap": GAP(),
    "wgap": WGAP(),
    "rays": RayS(),
    "hopskipjump": HopSkipJump(),
    "square": Square(),
    "gfcs": GFCS(),
    "rgf": RGF(),
    "rgf-d": RGF(coarse=True),
    "prgf": PriorRGF(),
    "prgf-full": PriorRGF(coarse=False),
    "prgf-average": PriorRGF(average=True),
    "noise": Noise(),
    "white-box": WhiteBox(),
}


def is_built_in(attack: Attack) -> bool:
    """Return whether an attack's class is one of foolmeter's, and not the user's."""
    return any(type(one) is type(attack) for one in ATTACKS.values())


def name_of(attack: Attack) -> str:
    """Return the name of the nearest built-in attack of the same class, or else the class's."""
    kin = [name for name, one in ATTACKS.items() if type(one) is type(attack)]
    changed = {name: len(_differing([settings(ATTACKS[name]), settings(attack)])) for name in kin}
    return min(kin, key=changed.__getitem__, default=type(attack).__name__)


def settings(instance: object) -> dict[str, Any]:
    """Return the public attributes of an attack or a defence that are numbers, texts or None."""
    return {
        name: value if isinstance(value, int | str | None) else float(value)
        for name, value in vars(instance).items()
        if name[0] != "_"
        and (isinstance(value, str | None) or (isinstance(value, Real) and math.isfinite(value)))
    }


def distinct_names(names: Sequence[str], instances: Sequence[object]) -> list[str]:
    """Tell objects of one name apart by the settings in which they differ, or else by a number."""
    found = []
    for number, name in enumerate(names):
        namesakes = [settings(instances[n]) for n, other in enumerate(names) if other == name]
        own = settings(instances[number])
        shown = [f"{key}={own[key]}" for key in _differing(namesakes) if own.get(key) is not None]
        found.append(f"{name}({', '.join(shown)})" if shown else name)
    counts = [found[: number + 1].count(name) for number, name in enumerate(found)]
    return [name if n == 1 else f"{name} #{n}" for name, n in zip(found, counts, strict=True)]


def _differing(all_settings: Sequence[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for one in all_settings for key in one)
    return [key for key in keys if len({one.get(key) for one in all_settings}) > 1]
