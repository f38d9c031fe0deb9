"""``foolmeter reproduce``."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from foolmeter.cli import options as shared
from foolmeter.cli.data_options import with_data_options
from foolmeter.core.errors import ModelError

PAPER_HELP = (
    "eeg for query synthesis. wgap for wavelet perturbations, which but for smoke downloads timm's "
    "inception_v3.tv_in1k, resnet50.tv_in1k, vgg16.tv_in1k and the --surrogate."
)
DATA_HELP = (
    "For eeg, repeatable: a folder with the paper's files, any labelled EEG (p300=, ern= or mi= "
    "before it gives its paradigm), or simulated:ern. For wgap: a folder with train/ and eval/."
)


@with_data_options
def reproduce(
    context: typer.Context,
    paper: Annotated[str, Argument(metavar="eeg|wgap", help=PAPER_HELP)],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write. The same command resumes.")],
    size: Annotated[
        str | None,
        Option(
            metavar="smoke|small|full",
            help=(
                "A minute, up to an hour of two cores, or the paper's.  [default: small, or smoke "
                "without --data]"
            ),
        ),
    ] = None,
    data: Annotated[list[str] | None, Option(metavar="PATH", help=DATA_HELP)] = None,
    standardise: Annotated[
        str | None,
        Option(
            metavar="subject|published",
            help=(
                "A z-score for each subject, or each original set's own scaling.  "
                "[default: subject]"
            ),
        ),
    ] = None,
    split: Annotated[
        str | None,
        Option(
            metavar="random|time",
            help="Test on a random fifth, or on each subject's last epochs.  [default: random]",
        ),
    ] = None,
    surrogate: Annotated[
        str | None,
        Option(metavar="MODEL", help="P-RGF's surrogate.  [default: timm:resnet18.a1_in1k]"),
    ] = None,
    workers: Annotated[
        int | None,
        Option(metavar="N", help="Local processes.  [default: one for each GPU or core]"),
    ] = None,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    seed: shared.Seed = 0,
    device: shared.Device = None,
    quiet: shared.Quiet = False,
    **options: Any,
) -> None:
    """Run one of the two papers' experiments, and judge its claims."""
    from foolmeter import api
    from foolmeter.report import terminal
    from foolmeter.report.saved import PAGE

    done = api.reproduce(**context.params)
    terminal.print_verdicts(done.results)
    typer.echo(f"\nReport: {(done.folder / PAGE).resolve()}")
    if all(one["failed"] for one in done.results["measurements"]):
        raise ModelError("Every cell failed.")
