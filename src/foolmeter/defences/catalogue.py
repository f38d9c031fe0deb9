"""Every defence by name: which data it fits, how it is spelt, and how its network is built."""

import re
from dataclasses import dataclass

from torch import nn

from foolmeter.core import spatial
from foolmeter.core.errors import InputError, listed
from foolmeter.core.records import Shape
from foolmeter.core.samples import Samples
from foolmeter.defences.alignment import Alignment
from foolmeter.defences.comdefend import ComDefend
from foolmeter.defences.dunet import DUNET
from foolmeter.defences.fixed import JPEG, BandPass, Randomization, RandomShift


@dataclass(frozen=True)
class Kind:
    """``setting`` is the pattern of what may follow the colon, and ``default`` stands in for it."""

    data: tuple[str, ...]
    setting: str = ""
    default: str = ""
    spelling: str = ""
    trained: bool = False
    random: bool = False


_NUMBER = r"\d+(?:\.\d+)?"
KINDS = {
    "jpeg": Kind(("images",), r"100|[1-9]\d?", "75", "a quality from 1 to 100"),
    "randomization": Kind(("images",), random=True),
    "comdefend": Kind(("images",), trained=True),
    "bandpass": Kind(("epochs",), f"{_NUMBER}-{_NUMBER}", "1-40", "a band in Hz"),
    "shift": Kind(("epochs",), _NUMBER, "50", "milliseconds", random=True),
    "denoiser": Kind(
        ("images", "epochs"), "feature|logit|pixel", "feature", "feature, logit or pixel", True
    ),
    "adversarial": Kind(("images", "epochs"), "pgd|trades", "trades", "pgd or trades", True),
}


@dataclass(frozen=True)
class Defence:
    """All that is needed to build a defence's network again. ``subjects`` is for alignment."""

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
    def kind(self) -> Kind:
        return KINDS[self.name]

    @property
    def retrains(self) -> bool:
        """Whether the model's own weights change."""
        return self.name == "adversarial"

    def build(self) -> nn.Module:
        """What stands in front of the model, untrained."""
        channels, axes = self.shape[0], len(self.shape) - 1
        match self.name:
            case "jpeg":
                return JPEG(int(self.setting))
            case "randomization":
                return Randomization()
            case "comdefend":
                return spatial.channels_last(ComDefend(channels, self.small))
            case "denoiser":
                network = DUNET(self.mean, self.std, axes, self.small)
                return spatial.channels_last(network) if axes == 2 else network
            case "adversarial":
                return Alignment(channels, self.subjects) if self.subjects else nn.Identity()
        return self._for_rate()

    def _for_rate(self) -> nn.Module:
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
            return RandomShift(most)
        if not numbers[0] < numbers[1] < self.sfreq / 2:
            raise InputError(f"The band of {self} must rise, and end below {self.sfreq / 2:g} Hz.")
        return BandPass(numbers[0], numbers[1], self.sfreq, self.shape[1])

    def check_fits(self, data: Samples) -> None:
        """A defence of images takes any size. One of signals is made for one shape."""
        same = data.shape[0] == self.shape[0] if len(self.shape) == 3 else data.shape == self.shape
        if None not in (rates := (self.sfreq, data.domain.sfreq)) and rates[0] != rates[1]:
            raise InputError(f"{self} was made for {rates[0]} Hz, and {data.name} has {rates[1]}.")
        if not same or len(data.shape) != len(self.shape):
            raise InputError(
                f"{self} was made for inputs of shape {self.shape}, not {data.shape}. "
                f"{_choice(data)}"
            )


def _choice(data: Samples) -> str:
    fitting = [name for name, kind in KINDS.items() if data.domain.noun in kind.data]
    return f"The defences for {data.domain.noun} are: {listed(fitting)}."


def defence_named(text: str, data: Samples) -> Defence:
    """From ``jpeg:75`` and the like. One that does not fit the data is refused."""
    name, _, setting = (part.strip() for part in text.lower().replace("–", "-").partition(":"))
    name = name.replace("-", "").replace("randomis", "randomiz")
    if name not in KINDS:
        raise InputError(f"Unknown defence {text!r}, and no such file. {_choice(data)}")
    kind, domain = KINDS[name], data.domain
    if domain.noun not in kind.data:
        raise InputError(f"The defence {name} does not fit {domain.noun}. {_choice(data)}")
    setting = setting.removesuffix("hz").removesuffix("ms").strip() or kind.default
    if not re.fullmatch(kind.setting, setting):
        wanted = f"{kind.spelling}, as in {name}:{kind.default}" if kind.setting else "nothing"
        raise InputError(f"Cannot read the defence {text!r}. After the name it takes {wanted}.")
    return Defence(name, setting, data.shape, domain.sfreq, domain.unit)
