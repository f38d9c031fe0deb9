"""``foolmeter harden``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from foolmeter.cli import options as shared
from foolmeter.cli.data_options import with_data_options, with_data_read

DEFENCE_HELP = (
    "For EEG: adversarial[:trades|pgd], denoiser[:feature|logit|pixel], bandpass:LO-HI or "
    "shift:MS. For images: denoiser, comdefend, adversarial, jpeg:Q or randomization."
)


@with_data_options
def harden(
    context: typer.Context,
    model: shared.Model,
    data: shared.Data,
    defence: Annotated[str, Option(metavar="NAME", help=DEFENCE_HELP)],
    out: Annotated[Path, Option(metavar="FILE", help="The .safetensors or .onnx file to write.")],
    eps: Annotated[str | None, Option(metavar="E", help=shared.EPS_HELP)] = None,
    norm: shared.Norm = "linf",
    size: Annotated[
        str, Option(metavar="small|published", help="The size of the denoiser or ComDefend.")
    ] = "small",
    align: Annotated[
        bool, Option("--align", help="Euclidean alignment, before adversarial training on EEG.")
    ] = False,
    minutes: Annotated[
        float | None,
        Option(
            metavar="N", help="Training time in all.  [default: 10 for images, about 1 for EEG]"
        ),
    ] = None,
    steps: shared.Steps = None,
    classes: shared.Classes = None,
    limit: Annotated[
        int | None,
        Option(metavar="N", help="Test on at most this many.  [default: 50 images, 1,000 epochs]"),
    ] = None,
    input_scale: shared.InputScale = None,
    output: shared.Output = None,
    allow_pickle: shared.AllowPickle = False,
    seed: shared.Seed = 0,
    device: shared.Device = None,
    quiet: shared.Quiet = False,
    **options: Any,
) -> None:
    """Train a defence, and write the defended model."""
    from foolmeter.auditing import harden as job
    from foolmeter.report import terminal

    done = job.harden(**with_data_read(context.params))
    terminal.print_hardening(done.before, done.after, done.attack)
    typer.echo(f"Model: {out}\nFor the full verdict, audit the original with --defence {out}")
