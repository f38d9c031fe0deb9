"""Groups of options that several commands have."""

from typing import Any

from foolmeter.options import parsers
from foolmeter.options.base import Option, Options
from foolmeter.options.data import DATA_HELP, Names

MOST_WORKERS = 1024
EPS_HELP = (
    "The size of the perturbation: a number or fraction in the data's units, 0.1sd, 1uV, or 5% of "
    "each input's norm. By default it is 0.1sd for signals and 8/255 for images."
)


class QuietOption(Options):
    quiet: Option[bool, bool] = Option("Show no progress.", default=False)


class RunOptions(QuietOption):
    """How and where a command runs."""

    seed: Option[int, int] = Option(
        "The same seed gives the same result.", "S", parsers.whole_number(0), default=0
    )
    device: Option[Any, str | None] = Option(
        "cpu, cuda, cuda:N or mps. By default, a CUDA GPU if there is one.",
        "D",
        parsers.text,
        default=None,
    )


class WorkerOptions(Options):
    """Which workers share the tasks."""

    workers: Option[int | None, int | None] = Option(
        "Share the tasks among this many local processes. By default an audit stays in this "
        "process, and a reproduction has one for each GPU or core.",
        "N",
        parsers.whole_number(1, MOST_WORKERS),
        default=None,
    )
    threads: Option[int | None, int | None] = Option(
        "The threads for each worker. By default it has one.",
        "N",
        parsers.whole_number(1, MOST_WORKERS),
        default=None,
    )
    scheduler: Option[str | None, str | None] = Option(
        "Run the tasks on this Dask scheduler's workers.", "ADDRESS", parsers.text, default=None
    )

    @property
    def wants_workers(self) -> bool:
        return bool(self.workers or self.threads or self.scheduler)


class PickleOption(Options):
    allow_pickle: Option[bool, bool] = Option(
        "Load .pt2, joblib and pickle files, which can run any code.", default=False
    )


class ModelOption(Options):
    model: Option[Any, Any] = Option(
        "FILE.onnx, FILE.safetensors, FILE.skops, timm:NAME, hf:NAME, file.py:object, or the URL "
        "of a model on your server. Python also takes a torch module, an estimator, a Hugging Face "
        "pipeline, or a function from a float32 NumPy batch to labels or scores.",
        "MODEL",
        kw_only=False,
    )


class DataOption(Options):
    data: Option[Any, Any] = Option(DATA_HELP, "DATA...", kw_only=False, repeatable=True)


class ModelOptions(DataOption, ModelOption, PickleOption):
    """A model and data, and how the model is called."""

    classes: Option[Names, tuple[str, ...]] = Option(
        "The label that each of the model's scores stands for, or a range such as 0..999.",
        "A,B,...",
        parsers.names_or_range,
        default=(),
    )
    input_scale: Option[str | float | None, str | None] = Option(
        "The scaling that the model expects and does not do itself.",
        "X|imagenet|symmetric",
        parsers.text,
        default=None,
    )
    output: Option[str | int | None, str | None] = Option(
        "Which of the model's outputs holds its scores, by name or position.",
        "NAME",
        parsers.text,
        default=None,
    )


class NormOption(Options):
    norm: Option[str, str] = Option(
        "The norm that eps bounds.", "linf|l2", parsers.one_of("linf", "l2"), default="linf"
    )


class AimOptions(NormOption):
    """What a perturbation aims at, and which wavelet details it may change."""

    target: Option[str | int | None, str | None] = Option(
        "Aim at this class, and not just at any other answer.", "CLASS", parsers.label, default=None
    )
    level: Option[int | None, int | None] = Option(
        "Keep the perturbation in this level of wavelet details. The finest is 1.",
        "J",
        parsers.count,
        default=None,
    )
    wavelet: Option[str, str] = Option(
        "Any orthogonal wavelet of PyWavelets.", "NAME", parsers.text, default="db2"
    )
