"""``foolmeter train``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from foolmeter.cli import options as shared
from foolmeter.cli.data_options import with_data_options, with_data_read


@with_data_options
def train(
    context: typer.Context,
    architecture: Annotated[
        str, Argument(metavar="ARCH", help="eegnet, deep or shallow for EEG; cnn for images.")
    ],
    data: shared.Data,
    out: Annotated[Path, Option(metavar="FILE", help="The .safetensors file to write.")],
    pool_share: Annotated[
        float,
        Option(metavar="X", help="The share set aside for the attacker, by subject if known."),
    ] = 0.2,
    test_share: Annotated[
        float, Option(metavar="X", help="The share of the rest that is set aside for auditing.")
    ] = 0.2,
    epochs: Annotated[int, Option(metavar="N", help="The most passes over the data.")] = 200,
    seed: shared.Seed = 0,
    device: shared.Device = None,
    quiet: shared.Quiet = False,
    **options: Any,
) -> None:
    """Train a classifier to audit."""
    from foolmeter.auditing import train as job
    from foolmeter.report.wording import percent

    model = job.train(**with_data_read(context.params))
    sizes = {name: len(digests) for name, digests in model.parts.items()}
    typer.echo(
        f"Trained on {sizes['train']:,} inputs. Set aside {sizes['pool']:,} for the attacker and "
        f"{sizes['test']:,} for auditing."
    )
    if test := model.history["test"]:
        typer.echo(f"Balanced accuracy on those for auditing: {percent(test['balanced_accuracy'])}")
    typer.echo(f"Model: {out}")
