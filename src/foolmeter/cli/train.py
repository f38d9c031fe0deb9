"""``foolmeter train``."""

from typing import Any

import typer

import foolmeter
from foolmeter.cli.flags import flags_of
from foolmeter.options.training import TrainOptions


@flags_of(TrainOptions, "architecture", "data")
def train(**options: Any) -> None:
    """Train a classifier to audit."""
    from foolmeter.report.wording import percent

    model = foolmeter.train(**options)
    sizes = {name: len(digests) for name, digests in model.parts.items()}
    typer.echo(
        f"Trained on {sizes['train']:,} inputs. Set aside {sizes['pool']:,} for the attacker and "
        f"{sizes['test']:,} for auditing."
    )
    if test := model.history["test"]:
        typer.echo(f"Balanced accuracy on those for auditing: {percent(test['balanced_accuracy'])}")
    typer.echo(f"Model: {options['out']}")
