"""Arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    str, Argument(metavar="DATA", help="An .npz, an MNE epochs file, or a folder of images.")
]
Norm = Annotated[str, Option(metavar="linf|l2", help="The norm that eps bounds.")]
Level = Annotated[
    int | None, Option(metavar="J", help="Keep the perturbation in one wavelet detail level.")
]
Wavelet = Annotated[str, Option(metavar="NAME", help="Any orthogonal PyWavelets filter.")]
Target = Annotated[str | None, Option(metavar="CLASS", help="Aim at this class.")]
Seed = Annotated[int, Option(metavar="S", help="The same seed gives the same result.")]
Device = Annotated[
    str | None, Option(metavar="D", help="cpu, cuda or cuda:N.  [default: a GPU if there is one]")
]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]
EPS_HELP = (
    "The size of the perturbation: a number or fraction in the data's units, 0.1sd, 1uV, or 5% "
    "of each input's norm.  [default: 0.1sd for signals, 8/255 for images]"
)
