"""``foolmeter generator``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from foolmeter.cli import options as shared
from foolmeter.cli.data_options import with_data_options, with_data_read


@with_data_options
def generator(
    context: typer.Context,
    data: shared.Data,
    surrogate: Annotated[
        list[str], Option(metavar="MODEL", help="A torch model to train against. Repeatable.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The .safetensors file to write.")],
    method: Annotated[
        str, Option(metavar="wgap|gap", help="Work on wavelet details, or on the samples.")
    ] = "wgap",
    recipe: Annotated[
        str, Option(metavar="fast|paper", help="Our network and loss, or the published ones.")
    ] = "fast",
    minutes: Annotated[
        float | None,
        Option(
            metavar="N", help="Training time in all.  [default: 10 for images, 0.5 for signals]"
        ),
    ] = None,
    steps: shared.Steps = None,
    eps: Annotated[str | None, Option(metavar="E", help=shared.EPS_HELP)] = None,
    norm: shared.Norm = "linf",
    level: shared.Level = None,
    wavelet: shared.Wavelet = "db2",
    target: shared.Target = None,
    mode: Annotated[
        str | None,
        Option(
            metavar="universal|dependent", help="The published GAP's mode.  [default: dependent]"
        ),
    ] = None,
    paper_budget: Annotated[
        float | None,
        Option(
            metavar="E", help="The paper's soft RMS budget.  [default: 0.05 for wgap, none for gap]"
        ),
    ] = None,
    allow_pickle: shared.AllowPickle = False,
    seed: shared.Seed = 0,
    device: shared.Device = None,
    quiet: shared.Quiet = False,
    **options: Any,
) -> None:
    """Train a generator that perturbs an input in one forward pass."""
    from foolmeter.report.wording import percent
    from foolmeter.training.generator import train_generator

    training = train_generator(**with_data_read(context.params)).training
    found = training["measured"]
    sizes = f"relative L2 {percent(found.get('relative_l2'))}, L∞ {found['linf']:.3g}"
    if "psnr" in found:
        sizes += f", SSIM {found['ssim']:.3f}, PSNR {found['psnr']:.1f} dB"
    typer.echo(
        f"Trained for {training['steps']:,} steps in {training['seconds'] / 60:.1f} minutes."
    )
    typer.echo(
        f"On {found['inputs']} training inputs, before an audit's projection: {sizes}. "
        f"It fools {training['surrogates'][0]} on {percent(found['fooled'])} of them."
    )
    typer.echo(f"Generator: {out}")
