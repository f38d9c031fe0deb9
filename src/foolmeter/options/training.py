"""The options of ``prepare``, ``train``, ``generator`` and ``harden``."""

from pathlib import Path
from typing import Any

from foolmeter.options import parsers
from foolmeter.options.base import Option, Options
from foolmeter.options.data import Preparation
from foolmeter.options.shared import (
    EPS_HELP,
    AimOptions,
    DataOption,
    ModelOptions,
    NormOption,
    PickleOption,
    QuietOption,
    RunOptions,
)


# Positional options come in the reverse order of the classes that declare them, as in a dataclass.
class OutOption(Options):
    out: Option[str | Path | None, Path | None] = Option(
        "The file to write: .npz for prepare, and otherwise .safetensors, or .onnx for harden.",
        "FILE",
        parsers.path,
        default=None,
        kw_only=False,
    )


class ArchitectureOption(Options):
    architecture: Option[str, str] = Option(
        "eegnet, deep or shallow for EEG, and cnn for images.", "ARCH", parsers.lower, kw_only=False
    )


class SurrogateOption(Options):
    surrogate: Option[Any, tuple[Any, ...]] = Option(
        "A torch model to train against.", "MODEL", parsers.several, kw_only=False, repeatable=True
    )


class PrepareOptions(OutOption, DataOption, Preparation, QuietOption):
    """What to convert, and how."""


class TrainOptions(OutOption, DataOption, ArchitectureOption, Preparation, RunOptions):
    """How a classifier is trained."""

    pool_share: Option[float, float] = Option(
        "The share that is set aside for the attacker, by subject where those are known.",
        "X",
        parsers.share,
        default=0.2,
    )
    test_share: Option[float, float] = Option(
        "The share of the rest that is set aside for auditing.", "X", parsers.share, default=0.2
    )
    epochs: Option[int, int] = Option(
        "The most passes over the data. Early stopping usually ends the training sooner.",
        "N",
        parsers.count,
        default=200,
    )


class BudgetOptions(Options):
    """The size of perturbation that something is trained for, and for how long."""

    eps: Option[str | float | None, str | None] = Option(EPS_HELP, "E", parsers.text, default=None)
    minutes: Option[float | None, float | None] = Option(
        "The training time in all. By default it is at most 10 minutes for images and a minute "
        "for EEG, and a fast generator stops when it no longer improves.",
        "N",
        parsers.positive,
        default=None,
    )
    steps: Option[int | None, int | None] = Option(
        "Train for this many steps, and not by the clock. That repeats exactly.",
        "N",
        parsers.count,
        default=None,
    )


class GeneratorOptions(
    OutOption,
    SurrogateOption,
    DataOption,
    BudgetOptions,
    AimOptions,
    PickleOption,
    Preparation,
    RunOptions,
):
    """How a generator is trained."""

    method: Option[str, str] = Option(
        "Work on wavelet details, or on the samples themselves.",
        "wgap|gap",
        parsers.one_of("wgap", "gap"),
        default="wgap",
    )
    recipe: Option[str, str] = Option(
        "Use our network and loss, or the published ones.",
        "fast|paper",
        parsers.one_of("fast", "paper"),
        default="fast",
    )
    mode: Option[str | None, str | None] = Option(
        "The mode of the published GAP. By default it is dependent.",
        "universal|dependent",
        parsers.one_of("universal", "dependent"),
        default=None,
    )
    paper_budget: Option[float | None, float | None] = Option(
        "The paper's soft budget on the RMS change. By default it is 0.05 for wgap, and gap has "
        "none.",
        "E",
        default=None,
    )


class DefenceOption(Options):
    defence: Option[Any, Any] = Option(
        "For EEG: adversarial[:trades|pgd], denoiser[:feature|logit|pixel], bandpass:LO-HI or "
        "shift:MS. For images: denoiser, comdefend, adversarial, jpeg:Q or randomization. Python "
        "also takes objects from foolmeter.defences.",
        "NAME",
        kw_only=False,
    )


class HardenOptions(
    OutOption, DefenceOption, ModelOptions, BudgetOptions, NormOption, Preparation, RunOptions
):
    """How a defence is trained and tested."""

    size: Option[str, str] = Option(
        "The size of the denoiser or of ComDefend.",
        "small|published",
        parsers.one_of("small", "published"),
        default="small",
    )
    align: Option[bool, bool] = Option(
        "Apply Euclidean alignment before adversarial training on EEG.", default=False
    )
    limit: Option[int | None, int | None] = Option(
        "Test on at most this many inputs. By default that is 50 images or 1,000 epochs.",
        "N",
        parsers.count,
        default=None,
    )
