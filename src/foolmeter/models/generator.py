"""Apply, save and load a trained perturbation generator."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from foolmeter.core import spatial, wavelets
from foolmeter.core.constraints import Constraint
from foolmeter.core.domain import GREY_LEVELS, IMAGENET_MEAN, IMAGENET_STD, Domain, unit_factor
from foolmeter.core.errors import InputError, shape_text
from foolmeter.core.keys import key_of, module_key
from foolmeter.core.records import Shape
from foolmeter.core.samples import VALUES_PER_BATCH, Samples
from foolmeter.core.streams import seeded, stream
from foolmeter.core.subspaces import Level
from foolmeter.core.tensor_files import load_tensors, save_tensors, tupled
from foolmeter.models.fast_generator import FastGenerator, is_large_image
from foolmeter.models.focused_generator import FocusedGenerator
from foolmeter.models.paper_generators import PaperGAP, PaperWGAP, Standardised
from foolmeter.runtime.devices import full_precision

Batch = TypeVar("Batch", np.ndarray, Tensor)


@dataclass(frozen=True)
class GeneratorSpec:
    """The settings from which a generator's network and its bound can be rebuilt.

    ``method`` is ``gap`` or ``wgap``, and ``recipe`` is ``fast`` or ``paper``. ``shape`` is that of
    one training input, and ``mean`` and ``std`` have a value for each channel, in the data's units.
    """

    method: str
    recipe: str
    shape: Shape
    mean: tuple[float, ...]
    std: tuple[float, ...]
    unit: str | None
    norm: str
    eps: float
    relative: bool
    wavelet: str
    level: int | None = None
    magnitude: float | None = None
    universal: bool = False
    target: str | None = None
    quoted_for: int | None = None

    def build(self, weights: Collection[str] | None = None) -> Standardised:
        """Build the network, freshly initialised, or to take stored ``weights`` of those names."""
        sides, axes = self.shape[1:], len(self.shape) - 1
        network: Standardised
        if self.recipe == "fast":
            wavelet = self.wavelet if self.method == "wgap" else None
            layout = self.mean, self.std, sides, wavelet, self.level
            focused = is_large_image(self.shape) and self.target is None
            if focused and (weights is None or "erase.weight" in weights):
                network = FocusedGenerator(*layout, focused=self.norm == "l2")
            else:
                network = FastGenerator(*layout)
        elif self.method == "wgap":
            network = PaperWGAP(self.mean, self.std, axes, self.level or 1, self.wavelet)
        else:
            noise_sides = sides if self.universal else None
            network = PaperGAP(self.mean, self.std, axes, self.magnitude, noise_sides)
        return spatial.channels_last(network) if axes == 2 else network

    def constraint(self) -> Constraint:
        """Return the bound that the generator was trained for."""
        domain = Domain(self.shape[0], len(self.shape) - 1, unit=self.unit)
        subspaces = (Level(self.level, self.wavelet),) if self.level else ()
        return Constraint(domain, self.norm, self.eps, self.relative, self.quoted_for, subspaces)


@dataclass
class Generator:
    """A trained generator. Calling it on inputs returns adversarial inputs within its bound.

    It always runs in float32, whatever precision it was trained in.
    """

    blueprint: GeneratorSpec
    network: nn.Module
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """A hash of the settings and the weights."""
        return key_of(self.blueprint, module_key(self.network))

    @full_precision()
    def __call__(self, x: Batch) -> Batch:
        """Perturb one input or a batch, channels first, given as floats or as uint8 images."""
        given = x.detach() if isinstance(x, Tensor) else torch.from_numpy(np.array(x))
        single, whole = given.ndim == len(self.blueprint.shape), given.dtype == torch.uint8
        batch, constraint = given[None] if single else given, self.blueprint.constraint()
        self.check_fits(tuple(batch.shape[1:]))
        inputs = batch.float() / GREY_LEVELS if whole else batch.float()
        if constraint.domain.is_image and not -1e-4 <= inputs.min() <= inputs.max() <= 1 + 1e-4:
            raise InputError(
                f"Images must be uint8, or floats from 0 to 1, not {batch.min():g} to "
                f"{batch.max():g}."
            )
        parts = inputs.split(max(1, VALUES_PER_BATCH // inputs[0].numel()))
        result = torch.cat([constraint.settle(p, self.perturbation(p, constraint)) for p in parts])
        result = ((result * GREY_LEVELS).round().byte() if whole else result).reshape(given.shape)
        return result if isinstance(x, Tensor) else result.numpy()

    @torch.no_grad()
    @full_precision()
    def perturbation(self, x: Tensor, constraint: Constraint) -> Tensor:
        """Return the perturbation for the batch ``x``, from one forward pass.

        The fast recipe's output is scaled to fill ``constraint``. The published recipe's is
        returned as it is, and the caller must project it.
        """
        plan = self.blueprint
        scale = unit_factor(constraint.domain.unit, plan.unit)
        seen = (x * scale).to(next(self.network.parameters()).device)
        # A level is defined on the input as it is held. Otherwise work at the trained size, or
        # the model's own resizing would wipe a fine pattern off a large photograph.
        if plan.level is None:
            seen = spatial.resize(seen, plan.shape[1:])
        change = spatial.resize(self.network(seen), x.shape[2:]).to(x.device) / scale
        return stretch(x, change, constraint) if plan.recipe == "fast" else change

    def check_fits(self, shape: Shape) -> None:
        """Refuse inputs of another ``shape``. Images may have any size that the level allows."""
        own = self.blueprint.shape
        if tuple(shape) != own and not (len(shape) == len(own) == 3 and shape[0] == own[0]):
            raise InputError(
                f"The generator was trained on {_describe(own)}, but the data holds "
                f"{_describe(shape)}. Train one on this kind of data."
            )
        if self.blueprint.level:
            wavelets.check_level(self.blueprint.level, shape[1:], self.blueprint.wavelet)

    def save(self, path: str | Path) -> None:
        """Write a safetensors file that `load_generator` can open."""
        details = {"blueprint": asdict(self.blueprint), "training": self.training}
        save_tensors(Path(path), "generator", self.network.state_dict(), details)


def stretch(x: Tensor, output: Tensor, constraint: Constraint) -> Tensor:
    """Scale the fast network's ``output`` to a perturbation of ``x`` that fills ``constraint``."""
    if constraint.norm == "l2":
        return constraint.fill(x, output)
    rms = spatial.per_input(output.flatten(1).square().mean(1).add(1e-30).sqrt(), output)
    return constraint.project(x, torch.tanh(4 * output / rms) * constraint.radius(x))


def _describe(shape: Shape) -> str:
    kind = {2: "epochs", 3: "images"}.get(len(shape), "inputs")
    return f"{kind} of shape {shape_text(shape)}"


def load_generator(path: str | Path) -> Generator:
    """Open a file written by ``foolmeter generator``."""
    tensors, details = load_tensors(Path(path), "generator")
    blueprint = GeneratorSpec(**tupled(details["blueprint"]))
    with seeded(stream()):
        network = blueprint.build(tensors)
    network.load_state_dict(tensors)
    return Generator(blueprint, network.eval(), details["training"])


def input_scaling(data: Samples) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the mean and standard deviation of each channel, to scale a network's input by."""
    channels = data.domain.channels
    if data.domain.is_image:
        return IMAGENET_MEAN[:channels], IMAGENET_STD[:channels]
    return (0.0,) * channels, (data.std,) * channels
