"""A user's model behind one calling convention, with what is known about it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from foolmeter.core.domain import unit_factor
from foolmeter.core.errors import InputError, listed, shape_text
from foolmeter.core.keys import key_of
from foolmeter.core.samples import Classes, Samples
from foolmeter.targets.fingerprint import fingerprint
from foolmeter.targets.input_spec import InputSpec, declared_text, matches
from foolmeter.targets.network import TorchModel, TorchModelWithFront
from foolmeter.targets.outputs import OutputChoice, named_outputs, read_outputs, with_labels
from foolmeter.targets.pixels import with_channels
from foolmeter.targets.preprocessing import Preprocessed
from foolmeter.targets.twins.sources import EstimatorSource, OnnxSource

__all__ = ["Model", "TorchModel"]

IMAGE_LAYOUTS = {None: "channels first", 1: "one grey channel", 3: "three equal channels"}


@dataclass
class Model:
    """A classifier of any kind, which is called on float32 batches in the data's units.

    Attributes:
        function: Gives labels, scores, or both, in one pass.
        predict: Gives the model's own labels, where they take a call of their own and may differ
            from the class with the largest score.
        threshold: The probability of the second of two classes above which ``predict`` gives it.
        key: Identifies a model whose content alone decides its answers: our files and hub models.
        source_key: A hash of what can be seen of any other model.
        aliases: Further names for the classes, such as WordNet ids.
        shape: The shape of one input, with None for a side that may vary.
        resizes_to: The height and width in pixels that images have when they reach the network.
        crops: Whether the model's preprocessing keeps only the centre of an image.
        parts: Digests of the inputs that ``foolmeter train`` used or set aside.
        random: Whether the model is known to answer at random.
        recipe: Enough to build the model again, given its weights.
        input_spec: The input that an ONNX file or a server declares.
        choice: Picks the answer if a plain function returns several outputs.
        source: The estimator or ONNX file, from which a differentiable twin may be built.
    """

    name: str
    function: TorchModel | Callable[[np.ndarray], Any]
    predict: Callable[[np.ndarray], Any] | None = None
    threshold: float = 0.5
    key: str | None = None
    source_key: str = ""
    classes: Classes | None = None
    aliases: tuple[str, ...] = ()
    shape: tuple[int | None, ...] | None = None
    resizes_to: tuple[int, ...] | None = None
    crops: bool = False
    unit: str | None = None
    sfreq: float | None = None
    ch_names: tuple[str, ...] = ()
    parts: dict[str, np.ndarray] = field(default_factory=dict)
    random: bool = False
    recipe: dict[str, Any] = field(default_factory=dict)
    input_spec: InputSpec | None = None
    choice: OutputChoice = field(default_factory=OutputChoice)
    served: bool = False
    input_scale: str | None = None
    source: EstimatorSource | OnnxSource | None = None
    _factor: float = 1.0
    _channels: int | None = None
    _inner: "Model | None" = None
    _front: nn.Module | None = None

    @classmethod
    def of_module(
        cls, name: str, module: nn.Module, output: str | None = None, **known: Any
    ) -> "Model":
        """Wrap a torch module. ``output`` names its scores, if it returns several outputs."""
        network = TorchModel(module, OutputChoice(output))
        return cls(name, network, source_key=key_of(fingerprint(module), output), **known)

    @property
    def network(self) -> TorchModel | None:
        """The model as a torch module from a batch to scores, if it is one."""
        return self.function if isinstance(self.function, TorchModel) else None

    def __call__(self, x: Tensor) -> Any:
        """Return labels, scores, or both as `with_labels` joins them, from one pass."""
        if isinstance(self.function, TorchModel):
            scores, labels = self.function.answer(x)
            return scores if labels is None else with_labels(scores, labels)
        raw = self.function(self._as_array(x))
        if outputs := named_outputs(raw, len(x)):
            return read_outputs(outputs, self.choice)
        if self.choice.named is not None:
            return read_outputs({"0": with_labels(raw)}, self.choice)
        return raw

    def decide(self, x: Tensor) -> Any:
        """Return the labels that ``predict`` gives."""
        assert self.predict is not None
        return self.predict(self._as_array(x[:, None] if self._planar else x))

    def converted(self, x: Tensor) -> Tensor:
        """Convert a batch, differentiably, to the unit and the colours that the model takes."""
        x = with_channels(x, self._channels)
        return x if self._factor == 1 else x * self._factor

    def _as_array(self, x: Tensor) -> np.ndarray:
        # A function that works in place must not alter the inputs, so it gets a copy.
        return self.converted(x.detach()).to("cpu", copy=True).numpy()

    @property
    def _planar(self) -> bool:
        return self.network is not None and self.network.planar

    def behind(self, front: nn.Module, key: str) -> "Model":
        """Return this model with its inputs passed through ``front``, which ``key`` identifies."""

        def function(x: np.ndarray) -> Any:
            return self(front(torch.from_numpy(x)))

        def predict(x: np.ndarray) -> Any:
            return self.decide(front(torch.from_numpy(x)))

        return replace(
            self,
            function=function if self.network is None else TorchModelWithFront(front, self.network),
            predict=self.predict and predict,
            key=self.key and key_of(self.key, key),
            source_key=key_of(self.source_key, key),
            recipe={},
            choice=OutputChoice(),
            _factor=1.0,
            _channels=None,
            _inner=self,
            _front=front,
        )

    def unwrapped(self) -> tuple[list[Callable[[Tensor], Tensor]], "Model"]:
        """Undo `behind`: return what a batch passes through first, and the model it reaches."""
        if self._inner is None or self._front is None:
            return [], self
        fronts, innermost = self._inner.unwrapped()
        return [self.converted, self._front, *fronts], innermost

    def layouts(self, x: Tensor) -> Iterator[str]:
        """Switch to each way of laying out a batch in turn. The one last yielded stays in use."""
        if self.input_spec is not None:
            yield from self.input_spec.layouts()
        elif self.network is not None and x.ndim == 3:
            for self.network.planar in (False, True):
                yield self.layout(x)
        elif x.ndim == 4 and x.shape[1] in (1, 3) and self.shape is None:
            for channels in (None, 1 if x.shape[1] == 3 else 3):
                self.convert_images(channels)
                yield self.layout(x)
        else:
            yield self.layout(x)

    def layout(self, x: Tensor) -> str:
        """Describe the layout in which the model now gets a batch like ``x``."""
        if self.input_spec is not None:
            return self.input_spec.layout
        if x.ndim == 4:
            return IMAGE_LAYOUTS[self._channels]
        return "1 × " * self._planar + "channels × times"

    def convert_images(self, channels: int | None) -> None:
        """Give the model grey images (1), RGB images (3), or images as they come (None)."""
        self._channels = channels
        if self.network is not None:
            self.network.channels = channels

    def adapt_to(self, data: Samples) -> None:
        """Refuse data that the model is known not to fit, and convert its unit and colours."""
        domain = data.domain
        if self.input_spec is not None:
            self.input_spec.adapt_to(data, self.name)
            self.resizes_to = self.input_spec.sides
        if self.shape is not None:
            self._fit_shape(self.shape, data)
        if self.sfreq and domain.sfreq and abs(self.sfreq / domain.sfreq - 1) > 1e-3:
            raise InputError(
                f"{self.name} was trained at {self.sfreq:g} Hz, but {data.name} is sampled at "
                f"{domain.sfreq:g} Hz. Resample the data."
            )
        self._check_channel_names(data)
        self._factor = unit_factor(domain.unit, self.unit)
        if self.network is not None:
            self.network.scale = self._factor
        self._expect(data)

    def _expect(self, data: Samples) -> None:
        """Tell the model, and any that it stands in front of, about the classes and image size."""
        n_classes = None if data.classes is None else len(data.classes)
        self.choice = replace(self.choice, n_classes=n_classes)
        if (network := self.network) is not None:
            network.choice = replace(network.choice, n_classes=n_classes)
            if isinstance(network.module, Preprocessed):
                network.module.copy_for(data.shape[1:])  # an export to ONNX cannot measure it later
        if self._inner is not None:
            self._inner._expect(data)

    def _fit_shape(self, wanted: tuple[int | None, ...], data: Samples) -> None:
        shape = data.shape
        if data.domain.is_image and len(wanted) == 3 and {wanted[0], shape[0]} == {1, 3}:
            self.convert_images(wanted[0])
            shape = (wanted[0] or 0, *shape[1:])
        if not matches(wanted, shape):
            raise InputError(
                f"{self.name} takes inputs of shape {declared_text(wanted)}, but "
                f"{data.name} holds {shape_text(data.shape)}."
            )

    def _check_channel_names(self, data: Samples) -> None:
        own, given = (
            [_electrode(name) for name in names] for names in (self.ch_names, data.domain.ch_names)
        )
        if not own or not given or own == given:
            return
        if sorted(own) == sorted(given):
            raise InputError(
                f"{data.name} has the channels of {self.name} in another order. "
                f"Reorder them to: {', '.join(self.ch_names)}."
            )
        raise InputError(
            f"{self.name} was trained on the channels {listed(self.ch_names, 64)}, but {data.name} "
            f"has {listed(data.domain.ch_names, 64)}. Choose the model's channels with --pick, or "
            "rename them in the data if they are the same electrodes."
        )


def _electrode(name: str) -> str:
    """Reduce a channel's name to what identifies it. EDF files write C3 as ``EEG C3..``."""
    return name.casefold().strip(". ").removeprefix("eeg ").removesuffix("-ref")
