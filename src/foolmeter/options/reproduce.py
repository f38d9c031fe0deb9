"""The options of ``reproduce``."""

from pathlib import Path
from typing import Any

from foolmeter.options import parsers
from foolmeter.options.base import Option
from foolmeter.options.data import Preparation
from foolmeter.options.shared import RunOptions, WorkerOptions


def _data_sets(flag: str, value: Any) -> tuple[Any, ...]:
    """A list or a tuple of paths is several sets, but an ``(X, y)`` pair is one."""
    paths = isinstance(value, tuple) and all(isinstance(one, str | Path) for one in value)
    return tuple(value) if paths or isinstance(value, list) else (value,)


class ReproduceOptions(Preparation, WorkerOptions, RunOptions):
    """Which paper's experiments are run, at what size and on what."""

    paper: Option[str, str] = Option(
        "eeg for query synthesis, or wgap for wavelet perturbations. On photographs, wgap "
        "downloads timm's inception_v3.tv_in1k, resnet50.tv_in1k, vgg16.tv_in1k and the surrogate.",
        "eeg|wgap",
        parsers.one_of("eeg", "wgap"),
        kw_only=False,
    )
    out: Option[str | Path | None, Path | None] = Option(
        "The folder to write to. The same command resumes there.", "DIR", parsers.path, default=None
    )
    size: Option[str | None, str | None] = Option(
        "A minute, about an hour of two cores, or the paper's own. By default it is small, or "
        "smoke if no data is given.",
        "smoke|small|full",
        parsers.one_of("smoke", "small", "full"),
        default=None,
    )
    data: Option[Any, tuple[Any, ...]] = Option(
        "For eeg: a folder with the paper's files, any labelled EEG (p300=, ern= or mi= before it "
        "gives its paradigm), or simulated:ern. For wgap: a folder with train/ and eval/.",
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
    surrogate: Option[Any, Any] = Option(
        "The surrogate of P-RGF. By default it is timm:resnet18.a1_in1k.", "MODEL", default=None
    )
