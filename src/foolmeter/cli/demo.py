"""``foolmeter demo``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import foolmeter
from foolmeter.cli.audit import finish
from foolmeter.core.errors import look_up


def demo(
    kind: Annotated[str, Argument(metavar="[eeg|images]", help="The kind of data.")] = "eeg",
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("demo"),
) -> None:
    """Simulate data, train a model and audit it, with no download."""
    run = look_up({"eeg": _eeg, "images": _images}, kind, "demo")
    finish(run(out))


def _saved(path: Path, arrays: dict[str, Any]) -> Path:
    from foolmeter.core.files import write_npz

    write_npz(path, arrays)
    return path


def _eeg(out: Path) -> "foolmeter.Report":
    typer.echo("Simulating P300 EEG from 10 subjects, and training an EEGNet on it.")
    data = _saved(out / "simulated-p300.npz", foolmeter.simulate_eeg("p300"))
    foolmeter.train("eegnet", data, model := out / "demo-eegnet.safetensors", epochs=40)
    attacks = ["substitute", "synthesis", "jacobian", "noise"]
    return foolmeter.audit(model, data, attack=attacks, queries=800, eps="0.02sd", out=out)


def _images(out: Path) -> "foolmeter.Report":
    typer.echo("Simulating pictures of shapes, and training a small CNN on them.")
    data = _saved(out / "simulated-shapes.npz", foolmeter.simulate_images())
    foolmeter.train("cnn", data, model := out / "demo-cnn.safetensors", epochs=15)
    typer.echo("Training the attacker's own CNN on other pictures, and a generator against that.")
    own, surrogate = foolmeter.simulate_images(1000, seed=1), out / "demo-surrogate.safetensors"
    foolmeter.train("cnn", own, surrogate, pool_share=0, test_share=0, epochs=15, seed=1)
    generator = foolmeter.train_generator(own, surrogate, steps=200, eps="16/255")
    generator.save(out / "demo-generator.safetensors")
    attacks = ["wgap", "transfer", "noise"]
    return foolmeter.audit(
        model, data, attack=attacks, surrogate=surrogate, generator=generator, eps="16/255", out=out
    )
