"""Apply ``--input-scale``, the normalisation that a model expects but does not contain."""

import math
from contextlib import suppress
from dataclasses import replace

from foolmeter.core.domain import IMAGENET_MEAN, IMAGENET_STD
from foolmeter.core.errors import InputError
from foolmeter.core.keys import key_of
from foolmeter.targets.model import Model
from foolmeter.targets.preprocessing import Normalise

NAMED = {
    "imagenet": (IMAGENET_MEAN, IMAGENET_STD),
    "symmetric": ((0.5,), (0.5,)),
}


def read_scale(text: str) -> Normalise:
    """Parse the value of ``--input-scale``: a positive factor, or one of `NAMED`."""
    if text.lower() in NAMED:
        return Normalise(*NAMED[text.lower()])
    with suppress(ValueError):
        if 0 < (factor := float(text)) < math.inf:
            return Normalise((0.0,), (1 / factor,))
    raise InputError(
        f"Cannot read --input-scale {text!r}. Give a factor, such as 255 or 1e6; imagenet, for its "
        "mean and standard deviation; or symmetric, for -1 to 1."
    )


def scaled(model: Model, text: str) -> Model:
    """Return ``model`` behind the scaling that ``text`` names."""
    return replace(model.behind(read_scale(text), key_of(text)), input_scale=text, unit=None)
