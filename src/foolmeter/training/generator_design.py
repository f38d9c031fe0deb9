"""Work out the settings of a generator's network from its options and its data."""

from dataclasses import dataclass

from foolmeter.core import wavelets
from foolmeter.core.constraints import Constraint
from foolmeter.core.domain import GREY_LEVELS, IMAGENET_STD
from foolmeter.core.errors import InputError, shape_text
from foolmeter.core.records import Shape
from foolmeter.core.samples import Samples
from foolmeter.models.generator import GeneratorSpec, input_scaling

PAPER_BUDGET = 0.05
GAP_MAGNITUDE = 10 / GREY_LEVELS
# The fewest samples a side that the paper's network is given, after any wavelet transform.
PAPER_SMALLEST_SIDE = 3


@dataclass(frozen=True)
class Design:
    """The options that decide which network is trained, and on what loss."""

    method: str
    recipe: str
    level: int | None
    wavelet: str
    mode: str | None
    paper_budget: float | None

    def __post_init__(self) -> None:
        if self.paper_budget is not None and not (self.recipe == "paper" and self.paper_budget > 0):
            raise InputError("--paper-budget takes a positive number, and needs --recipe paper.")
        if self.mode is not None and (self.method, self.recipe) != ("gap", "paper"):
            raise InputError("--mode is only for --method gap with --recipe paper.")
        if self.level is not None and self.method == "gap":
            raise InputError("--level is for --method wgap. GAP works on the samples themselves.")

    @property
    def budget(self) -> float | None:
        """The paper's ε. Plain GAP has none: given one, it becomes GAP(ε)."""
        if self.paper_budget is None and (self.method, self.recipe) == ("wgap", "paper"):
            return PAPER_BUDGET
        return self.paper_budget

    def blueprint(self, data: Samples, shape: Shape, bound: Constraint) -> GeneratorSpec:
        level, published = self.level, self.recipe == "paper"
        if self.method == "wgap":
            wavelets.check_level(1 if level is None else level, shape[1:], self.wavelet)
            level = level or (1 if published else None)
        if published and min(shape[1:]) < (least := PAPER_SMALLEST_SIDE << (level or 0)):
            raise InputError(
                f"Inputs of shape {shape_text(shape)} are too small for the paper's network, "
                f"which needs {least} samples a side here."
            )
        mean, std = input_scaling(data)
        magnitude = None
        if published and self.budget is None:
            # A signal gets the same multiple of its standard deviation as an image does.
            magnitude = GAP_MAGNITUDE * (1 if data.domain.is_image else std[0] / IMAGENET_STD[0])
        return GeneratorSpec(
            method=self.method,
            recipe=self.recipe,
            shape=shape,
            mean=mean,
            std=std,
            unit=data.domain.unit,
            norm=bound.norm,
            eps=bound.eps,
            relative=bound.relative,
            wavelet=self.wavelet,
            level=level,
            magnitude=magnitude,
            universal=self.mode == "universal",
        )
