"""Arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="FILE.onnx, FILE.safetensors, FILE.skops, timm:NAME, hf:NAME, file.py:object, or the "
        "URL of a model on your server.",
    ),
]
Data = Annotated[
    list[str],
    Argument(
        metavar="DATA...",
        help=(
            "A folder of images; or EEG, as epochs or recordings, in files, a folder or moabb:NAME."
        ),
    ),
]
Norm = Annotated[str, Option(metavar="linf|l2", help="The norm that eps bounds.")]
Level = Annotated[
    int | None, Option(metavar="J", help="Keep the perturbation in one wavelet detail level.")
]
Wavelet = Annotated[str, Option(metavar="NAME", help="Any orthogonal PyWavelets filter.")]
Target = Annotated[str | None, Option(metavar="CLASS", help="Aim at this class.")]
Classes = Annotated[
    str | None, Option(metavar="A,B,...", help="The label of each score column, or 0..999.")
]
InputScale = Annotated[
    str | None,
    Option(metavar="X|imagenet|symmetric", help="The scaling that the model expects and lacks."),
]
Output = Annotated[
    str | None, Option(metavar="NAME", help="Which output of an ONNX file or a server to read.")
]
Steps = Annotated[int | None, Option(metavar="N", help="Train for steps, not minutes.")]
AllowPickle = Annotated[
    bool,
    Option("--allow-pickle", help="Load .pt2, joblib and pickle files, which can run any code."),
]
Seed = Annotated[int, Option(metavar="S", help="The same seed gives the same result.")]
Device = Annotated[
    str | None, Option(metavar="D", help="cpu, cuda or cuda:N.  [default: a GPU if there is one]")
]
Threads = Annotated[int | None, Option(metavar="N", help="Threads for each worker.  [default: 1]")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the tasks on this Dask scheduler's workers.")
]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]
EPS_HELP = (
    "The size of the perturbation: a number or fraction in the data's units, 0.1sd, 1uV, or 5% "
    "of each input's norm.  [default: 0.1sd for signals, 8/255 for images]"
)
