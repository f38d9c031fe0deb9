"""Turn the text of ``--eps`` into a constraint on the given data."""

import math

from foolmeter.core.constraints import NORMS, Constraint
from foolmeter.core.domain import GREY_LEVELS, VOLTS_PER_UNIT, Domain, unit_factor
from foolmeter.core.eps_spelling import parse_eps
from foolmeter.core.errors import InputError, look_up
from foolmeter.core.samples import Samples

# Outside these multiples of the standard deviation, eps was surely written in other units.
SMALLEST_SD, LARGEST_SD = 1e-5, 10


def default_eps(domain: Domain) -> str:
    """Return the eps that is used if none is given, as the user would write it."""
    return "8/255" if domain.is_image else "0.1sd"


def constraint_for(text: str, norm: str, data: Samples) -> Constraint:
    """Resolve one eps against all of ``data``, and refuse one that cannot be what was meant."""
    look_up(NORMS, norm, "norm")
    norm, domain = norm.lower(), data.domain
    amount, unit = parse_eps(text)
    if unit == "%":
        if domain.is_image and norm == "linf":
            _check_image(text, amount / 100, amount / 100)
        return Constraint(domain, norm, amount / 100, relative=True)
    if unit == "sd":
        amount *= data.std
    elif unit and domain.unit not in VOLTS_PER_UNIT:
        raise InputError(
            f"--eps {text} is a voltage, but {data.name} states no voltage unit. Give the data a "
            "unit (such as 'uV'), or write eps as a bare number or as 0.1sd."
        )
    elif unit:
        amount *= unit_factor(unit, domain.unit)
    values = math.prod(data.shape)
    spread = math.sqrt(values) if norm == "l2" else 1.0
    eps = amount * spread if unit else amount
    if domain.is_image:
        _check_image(text, eps, eps / spread)
    else:
        _check_signal(text, eps / spread, data)
    return Constraint(domain, norm, eps, quoted_for=values if unit and norm == "l2" else None)


def _check_image(text: str, eps: float, per_pixel: float) -> None:
    if eps * GREY_LEVELS < 1 - 1e-6:
        raise InputError(f"--eps {text} is under 1/255, so no 8-bit image could change.")
    if per_pixel > 1:
        raise InputError(
            f"--eps {text} exceeds the whole range of an image, which is 0 to 1. "
            f"For grey levels, write {text}/255."
        )


def _check_signal(text: str, per_sample: float, data: Samples) -> None:
    if data.std == 0:
        raise InputError(f"Every value in {data.name} is the same, so there is nothing to audit.")
    if not SMALLEST_SD <= (ratio := per_sample / data.std) <= LARGEST_SD:
        raise InputError(
            f"--eps {text} is {ratio:.3g} times the data's standard deviation of {data.std:.3g} "
            f"{data.domain.unit or 'units'}. A bare number is in the data's own units: you may "
            "mean 0.1sd or 1uV."
        )
