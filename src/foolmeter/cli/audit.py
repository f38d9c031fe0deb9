"""``foolmeter audit``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from foolmeter.cli import options as shared
from foolmeter.cli.data_options import with_data_options
from foolmeter.core.errors import ModelError

if TYPE_CHECKING:
    from foolmeter.report.folder import Report

ATTACK_HELP = (
    "guided, substitute, universal, jacobian, synthesis, fgsm, transfer, gap, wgap, rays, "
    "hopskipjump, square, gfcs, rgf, rgf-d, prgf, prgf-full, prgf-average, noise or white-box. "
    "Repeatable.  [default: the strongest that the budgets allow, and noise]"
)
DEFENCE_HELP = (
    "Also audit behind jpeg:Q, randomization, bandpass:LO-HI, shift:MS, or a file from "
    "'foolmeter harden'. Repeatable."
)


@with_data_options
def audit(
    context: typer.Context,
    model: shared.Model,
    data: shared.Data,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write. The same command resumes.")],
    attack: Annotated[list[str] | None, Option(metavar="NAME", help=ATTACK_HELP)] = None,
    access: Annotated[
        str, Option(metavar="labels|scores", help="What the attacker sees.")
    ] = "labels",
    queries: Annotated[
        int, Option(metavar="N", help="Cap on each attack's one-off queries.")
    ] = 1000,
    queries_per_input: Annotated[
        int, Option(metavar="M", help="Cap on each attack's queries about one input.")
    ] = 100,
    eps: Annotated[
        list[str] | None, Option(metavar="E", help=f"Repeatable. {shared.EPS_HELP}")
    ] = None,
    norm: shared.Norm = "linf",
    band: Annotated[
        str | None, Option(metavar="LO-HI", help="Keep the perturbation in this band, in Hz.")
    ] = None,
    level: shared.Level = None,
    wavelet: shared.Wavelet = "db2",
    channels: Annotated[
        str | None, Option(metavar="A,B,...", help="Perturb only these channels.")
    ] = None,
    jitter: Annotated[
        float | None, Option(metavar="MS", help="The perturbation lands up to this early or late.")
    ] = None,
    target: shared.Target = None,
    pool: Annotated[
        str | None,
        Option(metavar="DATA", help="The attacker's unlabelled inputs.  [default: split off DATA]"),
    ] = None,
    substitute: Annotated[
        str | None,
        Option(
            metavar="ARCH", help="What jacobian and synthesis train: eegnet, deep, shallow or cnn."
        ),
    ] = None,
    synthesis_noise: Annotated[
        str,
        Option(metavar="white|band|literal", help="The noise that spreads synthesis's queries."),
    ] = "white",
    surrogate: Annotated[
        list[str] | None,
        Option(metavar="MODEL", help="A model that the attacker owns. Repeatable."),
    ] = None,
    generator: Annotated[
        str | None, Option(metavar="FILE", help="A file from 'foolmeter generator'.")
    ] = None,
    defence: Annotated[list[str] | None, Option(metavar="NAME", help=DEFENCE_HELP)] = None,
    minimise: Annotated[
        bool,
        Option("--minimise", help="Spend each input's whole budget on shrinking its perturbation."),
    ] = False,
    classes: shared.Classes = None,
    limit: Annotated[
        int | None, Option(metavar="N", help="Audit at most this many inputs.")
    ] = None,
    seed: shared.Seed = 0,
    device: shared.Device = None,
    batch_size: Annotated[int, Option(metavar="N", help="The most rows in one query call.")] = 64,
    fail_under: Annotated[
        float | None,
        Option(metavar="X", help="Exit with 1 if robust balanced accuracy is below X (0 to 1)."),
    ] = None,
    input_scale: shared.InputScale = None,
    output: shared.Output = None,
    rate_limit: Annotated[
        float, Option(metavar="N", help="The most requests a second to a server.")
    ] = 10,
    timeout: Annotated[float, Option(metavar="S", help="Seconds to wait for a server.")] = 60,
    workers: Annotated[
        int | None,
        Option(metavar="N", help="Share the tasks among N processes.  [default: this one alone]"),
    ] = None,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    allow_pickle: shared.AllowPickle = False,
    quiet: shared.Quiet = False,
    **options: Any,
) -> None:
    """Attack a model, and write a report."""
    from foolmeter import api

    finish(api.audit(**context.params))


def finish(report: "Report") -> None:
    """Print the summary, and exit as ``--fail-under`` demands."""
    from foolmeter.evaluation.gate import model_errors
    from foolmeter.report import terminal, verdict
    from foolmeter.report.saved import PAGE

    terminal.print_summary(report.results)
    typer.echo(f"\nReport: {(report.folder / PAGE).resolve()}")
    if report.passed is None:
        return
    if model_errors(report.results):
        raise ModelError(verdict.gate_message(report.results))
    typer.echo(verdict.gate_message(report.results), err=True)
    if not report.passed:
        raise typer.Exit(1)
