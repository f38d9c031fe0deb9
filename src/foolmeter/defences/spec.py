"""Describe a built-in defence in a form that can be stored, and build its network from that."""

from dataclasses import dataclass

from torch import nn

from foolmeter.core import spatial
from foolmeter.core.errors import InputError
from foolmeter.core.records import Shape
from foolmeter.core.samples import Samples
from foolmeter.defences.alignment import Alignment
from foolmeter.defences.comdefend import ComDefendNetwork
from foolmeter.defences.dunet import DUNET
from foolmeter.defences.layers import BandPassLayer, JPEGLayer, RandomizationLayer, RandomShiftLayer

INPUTS = {
    "jpeg": ("images",),
    "randomization": ("images",),
    "comdefend": ("images",),
    "bandpass": ("epochs",),
    "shift": ("epochs",),
    "denoiser": ("images", "epochs"),
    "adversarial": ("images", "epochs"),
}
TRAINED = ("comdefend", "denoiser", "adversarial")


@dataclass(frozen=True)
class DefenceSpec:
    """A defence as it was made for some data. A file from ``harden`` holds these fields.

    Attributes:
        name: The defence's name on the command line.
        setting: What follows the colon there.
        shape: The shape of one input.
        sfreq: The data's sampling rate in Hz.
        unit: The data's unit.
        small: Whether the network is our small one, and not the published one.
        mean: The mean of each channel, by which the denoiser scales its input.
        std: The standard deviation of each channel, for the same purpose.
        subjects: The number of subjects that are aligned, or 0 for no alignment.
    """

    name: str
    setting: str
    shape: Shape
    sfreq: float | None = None
    unit: str | None = None
    small: bool = True
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    subjects: int = 0

    def __str__(self) -> str:
        return f"{self.name}:{self.setting}" if self.setting else self.name

    @property
    def is_trained(self) -> bool:
        return self.name in TRAINED

    @property
    def is_random(self) -> bool:
        return self.name in ("randomization", "shift")

    @property
    def retrains(self) -> bool:
        """Whether the model's own weights change."""
        return self.name == "adversarial"

    def build(self) -> nn.Module:
        """Build the untrained network that stands in front of the model."""
        channels, axes = self.shape[0], len(self.shape) - 1
        match self.name:
            case "jpeg":
                return JPEGLayer(int(self.setting))
            case "randomization":
                return RandomizationLayer()
            case "comdefend":
                return spatial.channels_last(ComDefendNetwork(channels, self.small))
            case "denoiser":
                network = DUNET(self.mean, self.std, axes, self.small)
                return spatial.channels_last(network) if axes == 2 else network
            case "adversarial":
                return Alignment(channels, self.subjects) if self.subjects else nn.Identity()
        return self._for_rate()

    def _for_rate(self) -> nn.Module:
        """Build the band-pass or the random shift, which both need the sampling rate."""
        if self.sfreq is None:
            raise InputError(
                f"The defence {self.name} needs the sampling rate, and the data has no sfreq."
            )
        numbers = [float(part) for part in self.setting.split("-")]
        if self.name == "shift":
            if not 1 <= (most := round(numbers[0] * self.sfreq / 1000)) <= self.shape[1]:
                raise InputError(
                    f"{self} must be between one sample and one epoch, in milliseconds."
                )
            return RandomShiftLayer(most)
        if not numbers[0] < numbers[1] < self.sfreq / 2:
            raise InputError(f"The band of {self} must rise, and end below {self.sfreq / 2:g} Hz.")
        return BandPassLayer(numbers[0], numbers[1], self.sfreq, self.shape[1])

    def check_fits(self, data: Samples) -> None:
        """Refuse other data. A defence of images takes any size, and one of epochs only its own."""
        same = data.shape[0] == self.shape[0] if len(self.shape) == 3 else data.shape == self.shape
        if None not in (rates := (self.sfreq, data.domain.sfreq)) and rates[0] != rates[1]:
            raise InputError(f"{self} was made for {rates[0]} Hz, and {data.name} has {rates[1]}.")
        if not same or len(data.shape) != len(self.shape):
            raise InputError(
                f"{self} was made for inputs of shape {self.shape}, not {data.shape}. "
                f"{fitting_defences(data)}"
            )


def fitting_defences(data: Samples) -> str:
    """Return a sentence that lists the defences for this kind of data."""
    fitting = [name for name, nouns in INPUTS.items() if data.domain.noun in nouns]
    return f"The defences for {data.domain.noun} are: {', '.join(fitting)}."
