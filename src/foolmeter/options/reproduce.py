"""The options of ``reproduce``."""

from pathlib import Path
from typing import Any

from foolmeter.options import parsers
from foolmeter.options.base import Option
from foolmeter.options.data import Preparation
from foolmeter.options.shared import RunOptions, WorkerOptions


def _data_sets(flag: str, value: Any) -> tuple[Any, ...]:
    """Parse ``--data``. A list or a tuple of paths is several sets, and ``(X, y)`` is one."""
    paths = isinstance(value, tuple) and all(isinstance(one, str | Path) for one in value)
    return tuple(value) if paths or isinstance(value, list) else (value,)


class ReproduceOptions(Preparation, WorkerOptions, RunOptions):
    """Which paper's experiments are run, at what size, and on which data and models."""

    paper: Option[str, str] = Option(
        "eeg for query synthesis, or wgap for wavelet perturbations. On photographs and without "
        "--model, wgap downloads timm's inception_v3.tv_in1k, resnet50.tv_in1k, vgg16.tv_in1k and "
        "the surrogate.",
        "eeg|wgap",
        parsers.one_of("eeg", "wgap"),
        kw_only=False,
    )
    out: Option[str | Path | None, Path | None] = Option(
        "The folder to write to. The same command resumes there.", "DIR", parsers.path, default=None
    )
    size: Option[str | None, str | None] = Option(
        "smoke takes a minute, small takes up to three hours of one core, and full is the paper's "
        "own size. By default it is small, or smoke if no data is given.",
        "smoke|small|full",
        parsers.one_of("smoke", "small", "full"),
        default=None,
    )
    data: Option[Any, tuple[Any, ...]] = Option(
        "For eeg: a folder with the paper's files, any labelled EEG (p300=, ern= or mi= before it "
        "gives its paradigm, and @1,2 after it names the targets' subjects), or simulated:ern. For "
        "wgap: a folder with train/ and eval/.",
        "PATH",
        _data_sets,
        default=(),
        repeatable=True,
    )
    standardise: Option[str | None, str | None] = Option(
        "A z-score for each subject, which is the default, or each original set's own scaling.",
        "subject|published",
        parsers.one_of("subject", "published"),
        default=None,
    )
    split: Option[str | None, str | None] = Option(
        "Test on a random fifth, which is the default, or on each subject's last epochs.",
        "random|time",
        parsers.one_of("random", "time"),
        default=None,
    )
    repeats: Option[int | None, int | None] = Option(
        "For eeg: the repeats, each with new targets. By default there are the paper's 5. The "
        "small size adds more, up to 8, until the main claim is known to within 1.5 points.",
        "N",
        parsers.count,
        default=None,
    )
    model: Option[Any, tuple[Any, ...]] = Option(
        "For wgap: a model to attack in place of the paper's three. The first must be a torch "
        "model, because the generators train on it. It is also the one behind each defence.",
        "MODEL",
        parsers.several,
        default=(),
        repeatable=True,
    )
    surrogate: Option[Any, Any] = Option(
        "For wgap: the surrogate of P-RGF, which --model needs too. With the paper's models it is "
        "timm:resnet18.a1_in1k by default.",
        "MODEL",
        default=None,
    )
