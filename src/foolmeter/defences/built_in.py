"""The built-in defences with their settings, and their names on the command line."""

import re
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from foolmeter.core.errors import InputError
from foolmeter.core.samples import Samples
from foolmeter.defences.base import Defence
from foolmeter.defences.spec import INPUTS, DefenceSpec, fitting_defences
from foolmeter.models.generator import input_scaling
from foolmeter.options import parsers
from foolmeter.options.base import check_settings

_SIZE = parsers.one_of("small", "published")


@dataclass
class BuiltInDefence(Defence):
    """The base of foolmeter's own defences. ``name`` is what the command line calls each."""

    name: ClassVar[str]

    @property
    def setting(self) -> str:
        """The text that follows the colon in the defence's name, such as the 75 of ``jpeg:75``."""
        return ""

    def spec(self, data: Samples) -> DefenceSpec:
        """Describe the defence's network for some data, or refuse data of the wrong kind."""
        domain = data.domain
        if domain.noun not in INPUTS[self.name]:
            raise InputError(
                f"The defence {self.name} does not fit {domain.noun}. {fitting_defences(data)}"
            )
        design = self._design(data)
        return DefenceSpec(self.name, self.setting, data.shape, domain.sfreq, domain.unit, **design)

    def _design(self, data: Samples) -> dict[str, Any]:
        return {}


@dataclass
class JPEG(BuiltInDefence):
    """Compress each image as a JPEG file and read it back, which removes fine detail.

    Attributes:
        quality: The JPEG quality, from 1 to 100. A lower one removes more.
    """

    name: ClassVar[str] = "jpeg"
    quality: int = 75

    def __post_init__(self) -> None:
        check_settings(self, quality=parsers.whole_number(1, 100))

    @property
    def setting(self) -> str:
        return str(self.quality)


@dataclass
class Randomization(BuiltInDefence):
    """Enlarge each image a little at random, and lay it at a random place on a grey canvas.

    The method is that of Xie et al. (2018), "Mitigating adversarial effects through randomization".
    """

    name: ClassVar[str] = "randomization"


@dataclass
class BandPass(BuiltInDefence):
    """Filter each epoch with a zero-phase Butterworth band-pass. The data needs a sampling rate.

    Attributes:
        low: The lower edge in Hz, or 0 for a low-pass.
        high: The upper edge in Hz.
    """

    name: ClassVar[str] = "bandpass"
    low: float = 1
    high: float = 40

    def __post_init__(self) -> None:
        check_settings(self, low=parsers.not_negative, high=parsers.positive)

    @property
    def setting(self) -> str:
        return f"{self.low:g}-{self.high:g}"


@dataclass
class RandomShift(BuiltInDefence):
    """Roll each epoch in time by a random amount. The data needs a sampling rate.

    Attributes:
        milliseconds: The largest shift, either way.
    """

    name: ClassVar[str] = "shift"
    milliseconds: float = 50

    def __post_init__(self) -> None:
        check_settings(self, milliseconds=parsers.not_negative)

    @property
    def setting(self) -> str:
        return f"{self.milliseconds:g}"


@dataclass
class ComDefend(BuiltInDefence):
    """Compress each image to a binary code and rebuild it, with networks that `harden` trains.

    The method is that of Jia et al. (2019), "ComDefend: an efficient image compression model to
    defend adversarial examples".

    Attributes:
        size: ``"small"`` for networks that train in minutes, or ``"published"``.
    """

    name: ClassVar[str] = "comdefend"
    size: str = "small"

    def __post_init__(self) -> None:
        check_settings(self, size=_SIZE)

    def _design(self, data: Samples) -> dict[str, Any]:
        return {"small": self.size == "small"}


@dataclass
class Denoiser(BuiltInDefence):
    """Remove perturbations with a U-Net that `harden` trains on the model's own gradients.

    The method is that of Liao et al. (2018), "Defense against adversarial attacks using high-level
    representation guided denoiser".

    Attributes:
        loss: Where the cleaned input is compared with the original: at the model's ``"feature"``
            maps, at its ``"logit"`` outputs, or at each ``"pixel"``.
        size: ``"small"`` for a network that trains in minutes, or ``"published"``.
    """

    name: ClassVar[str] = "denoiser"
    loss: str = "feature"
    size: str = "small"

    def __post_init__(self) -> None:
        check_settings(self, loss=parsers.one_of("feature", "logit", "pixel"), size=_SIZE)

    @property
    def setting(self) -> str:
        return self.loss

    def _design(self, data: Samples) -> dict[str, Any]:
        mean, std = input_scaling(data)
        return {"small": self.size == "small", "mean": mean, "std": std}


@dataclass
class AdversarialTraining(BuiltInDefence):
    """Fine-tune a copy of a torch model on adversarial inputs, with `harden`.

    Attributes:
        loss: ``"trades"`` for the loss of Zhang et al. (2019), or ``"pgd"`` for the plain loss on
            adversarial inputs of Madry et al. (2018).
        align: Whether to whiten epochs first by Euclidean alignment (He and Wu 2020).
    """

    name: ClassVar[str] = "adversarial"
    loss: str = "trades"
    align: bool = False

    def __post_init__(self) -> None:
        check_settings(self, loss=parsers.one_of("pgd", "trades"))

    @property
    def setting(self) -> str:
        return self.loss

    def _design(self, data: Samples) -> dict[str, Any]:
        if self.align and data.domain.is_image:
            raise InputError("--align is for --defence adversarial on EEG.")
        return {"subjects": int(self.align)}


_NUMBER = r"(\d+(?:\.\d+)?)"
# This gives, for each defence, the pattern of what may follow the colon, and that pattern in words.
_SPELLINGS: dict[type[BuiltInDefence], tuple[str, str]] = {
    JPEG: (r"(100|[1-9]\d?)", "a quality from 1 to 100"),
    Randomization: ("", ""),
    ComDefend: ("", ""),
    BandPass: (f"{_NUMBER}-{_NUMBER}", "a band in Hz"),
    RandomShift: (_NUMBER, "milliseconds"),
    Denoiser: ("(feature|logit|pixel)", "feature, logit or pixel"),
    AdversarialTraining: ("(pgd|trades)", "pgd or trades"),
}


def defence_named(text: str, data: Samples) -> BuiltInDefence:
    """Read ``jpeg:75`` and the like. ``data`` decides which defences an error suggests."""
    name, _, setting = (part.strip() for part in text.lower().replace("–", "-").partition(":"))
    name = name.replace("-", "").replace("randomis", "randomiz")
    kind = next((kind for kind in _SPELLINGS if kind.name == name), None)
    if kind is None:
        raise InputError(f"Unknown defence {text!r}, and no such file. {fitting_defences(data)}")
    pattern, words = _SPELLINGS[kind]
    if not (setting := setting.removesuffix("hz").removesuffix("ms").strip()):
        return kind()
    if (match := re.fullmatch(pattern, setting)) is None:
        wanted = f"{words}, as in {name}:{kind().setting}" if words else "nothing"
        raise InputError(f"Cannot read the defence {text!r}. After the name it takes {wanted}.")
    types: list[Any] = [field.type for field in fields(kind)]
    return kind(*(convert(part) for convert, part in zip(types, match.groups(), strict=False)))
