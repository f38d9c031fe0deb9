"""``foolmeter generator``."""

from typing import Any

import typer

import foolmeter
from foolmeter.cli.flags import flags_of
from foolmeter.options.training import GeneratorOptions


@flags_of(GeneratorOptions, "data")
def generator(**options: Any) -> None:
    """Train a generator that perturbs an input in one forward pass."""
    from foolmeter.report.wording import percent

    training = foolmeter.train_generator(**options).training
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
    typer.echo(f"Generator: {options['out']}")
