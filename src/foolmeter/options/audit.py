"""The options of an attack that runs alone, of ``check`` and of ``audit``, each a superset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foolmeter.options import parsers
from foolmeter.options.base import Option
from foolmeter.options.data import Names, Preparation, Span
from foolmeter.options.shared import EPS_HELP, AimOptions, ModelOptions, RunOptions, WorkerOptions

ATTACK_NAMES = (
    "guided, substitute, universal, jacobian, synthesis, fgsm, transfer, gap, wgap, rays, "
    "hopskipjump, square, gfcs, rgf, rgf-d, prgf, prgf-full, prgf-average, noise, white-box"
)


class AttackOptions(AimOptions, ModelOptions, Preparation, RunOptions):
    """What one attack is given."""

    eps: Option[str | float | Sequence[str | float] | None, tuple[str, ...]] = Option(
        EPS_HELP, "E", parsers.eps_texts, default=(), repeatable=True
    )
    band: Option[Span, tuple[float, float] | None] = Option(
        "Keep the perturbation in this band, in Hz.", "LO-HI", parsers.band, default=None
    )
    channels: Option[Names, tuple[str, ...]] = Option(
        "Perturb only these channels.", "A,B,...", parsers.names_or_range, default=()
    )
    jitter: Option[float | None, float | None] = Option(
        "The perturbation lands up to this many milliseconds early or late.",
        "MS",
        parsers.number(lambda value: 0 <= value <= 1e6, "a number of milliseconds"),
        default=None,
    )
    access: Option[str | None, str | None] = Option(
        "What the attacker sees of each answer. By default that is the label, unless an attack "
        "that is given as an object needs the scores.",
        "labels|scores",
        parsers.one_of("labels", "scores"),
        default=None,
    )
    pool: Option[Any, Any] = Option(
        "The attacker's own unlabelled inputs. By default, an audit splits them off the data.",
        "DATA",
        default=None,
    )
    surrogate: Option[Any, tuple[Any, ...]] = Option(
        "A model that the attacker owns: a torch module, a fitted pipeline or an ONNX file.",
        "MODEL",
        parsers.several,
        default=(),
        repeatable=True,
    )
    generator: Option[Any, Any] = Option(
        "A generator that the attacker owns, from 'foolmeter generator'.", "FILE", default=None
    )
    batch_size: Option[int, int] = Option(
        "The most inputs in one call to the model.", "N", parsers.count, default=64
    )
    rate_limit: Option[float, float] = Option(
        "The most requests a second to a server.", "N", parsers.positive, default=10.0
    )
    timeout: Option[float, float] = Option(
        "The seconds to wait for a server's answer.", "S", parsers.positive, default=60.0
    )


class CheckOptions(AttackOptions, WorkerOptions):
    """Which attacks and defences an audit has, and what it must show."""

    attack: Option[Any, tuple[Any, ...]] = Option(
        f"One of {ATTACK_NAMES}; or your own, as file.py:object. Python also takes objects from "
        "foolmeter.attacks. By default, the strongest that the budgets allow, and noise.",
        "NAME",
        parsers.several,
        default=(),
        repeatable=True,
    )
    queries: Option[int, int] = Option(
        "The cap on each attack's one-off queries.",
        "N",
        parsers.query_budget,
        default=1000,
    )
    queries_per_input: Option[int, int] = Option(
        "The cap on each attack's queries about one input.",
        "M",
        parsers.query_budget,
        default=100,
    )
    minimise: Option[bool, bool] = Option(
        "Spend each input's whole budget on shrinking its perturbation. With white-box, find "
        "each input's distance to a flip.",
        default=False,
    )
    substitute: Option[str | None, str | None] = Option(
        "The network that jacobian and synthesis train: eegnet, deep, shallow or cnn.",
        "ARCH",
        parsers.architecture,
        default=None,
    )
    synthesis_noise: Option[str, str] = Option(
        "The noise that spreads the queries of synthesis.",
        "white|band|literal",
        parsers.synthesis_noise,
        default="white",
    )
    defence: Option[Any, tuple[Any, ...]] = Option(
        "Also audit behind jpeg:Q, randomization, bandpass:LO-HI, shift:MS, a file from 'foolmeter "
        "harden', your own as file.py:object, or another model. Python also takes objects from "
        "foolmeter.defences.",
        "NAME",
        parsers.several,
        default=(),
        repeatable=True,
    )
    limit: Option[int | None, int | None] = Option(
        "Audit at most this many inputs.", "N", parsers.count, default=None
    )
    fail_under: Option[float | None, float | None] = Option(
        "Pass only if robust balanced accuracy is shown to be at least this, from 0 to 1.",
        "X",
        parsers.number(lambda value: 0 <= value <= 1, "an accuracy from 0 to 1, such as 0.6"),
        default=None,
    )


class AuditOptions(CheckOptions):
    """Where an audit is kept."""

    out: Option[str | Path | None, Path | None] = Option(
        "The folder to write to. The same audit resumes there.", "DIR", parsers.path, default=None
    )
