"""Decide which attacks run under which constraints, and refuse what cannot run before any query."""

import re
from dataclasses import dataclass, replace

from foolmeter.attacks import Attack, Noise, Search, WhiteBox
from foolmeter.attacks.base import Threat
from foolmeter.attacks.generative.attack import Generative
from foolmeter.attacks.registry import name_of
from foolmeter.attacks.resources import Learner
from foolmeter.attacks.search.attack import FEWEST_PER_INPUT
from foolmeter.attacks.substitute.loop import FEWEST_QUERIES
from foolmeter.auditing.attacks import ChosenAttack, choose_attacks
from foolmeter.auditing.gradients import OPAQUE, may_have_gradients
from foolmeter.auditing.limits import constraints_for, realistic_variants
from foolmeter.core.constraints import Constraint
from foolmeter.core.errors import InputError
from foolmeter.core.samples import Samples
from foolmeter.models.generator import Generator
from foolmeter.models.small_cnn import LARGEST_SIDE
from foolmeter.options.audit import CheckOptions
from foolmeter.targets.model import Model


@dataclass(frozen=True, eq=False)
class Run:
    """One attack under one constraint.

    Attributes:
        name: The attack's name in the report.
        attack: The attack with its settings.
        attack_key: A key of its code and settings.
        learner: What trains its substitute, if it has one.
        queries: The cap on its one-off queries.
        per_input: The cap on its queries about each input.
        eps_text: The eps as the user wrote it.
        constraint: The perturbations that it may make.
        comparison: Whether it was added for context, and so stands outside the verdict.
        sweeps_eps: Whether it is also judged at a few multiples of eps, for a curve.
        defence: The name of the defence that it faces.
        replays: The number of a run on the undefended model. This run then only judges that
            one's adversarial inputs again, behind the defence.
    """

    name: str
    attack: Attack
    attack_key: str
    learner: Learner | None
    queries: int
    per_input: int
    eps_text: str
    constraint: Constraint
    comparison: bool = False
    sweeps_eps: bool = False
    defence: str | None = None
    replays: int | None = None

    @property
    def title(self) -> str:
        behind = f", behind {self.defence}" if self.defence else ""
        return f"{self.name} at {self.eps_text}{behind}"

    @property
    def file_name(self) -> str:
        """The attack's name without its settings, in letters that any file system takes."""
        return re.sub(r"[^\w-]", "_", name_of(self.attack), flags=re.ASCII)

    @property
    def replayed(self) -> bool:
        return self.replays is not None

    @property
    def black_box(self) -> bool:
        return "gradients" not in self.attack.needs

    @property
    def searches(self) -> bool:
        return isinstance(self.attack, Search) and not self.replayed

    @property
    def minimises(self) -> bool:
        """Whether it looks for each input's smallest perturbation."""
        return (
            isinstance(self.attack, Search | WhiteBox)
            and self.attack.minimise
            and not self.replayed
        )

    def without_minimising(self) -> "Run":
        assert isinstance(self.attack, WhiteBox)
        return replace(self, attack=replace(self.attack, minimise=False))

    @property
    def asks_label(self) -> bool:
        return self.attack.asks_label and self.per_input > 0

    @property
    def illustrated(self) -> bool:
        """Whether the report has its figures, and its curve at smaller one-off budgets."""
        return not (self.comparison or self.defence)


def plan(
    chosen: list[ChosenAttack],
    options: CheckOptions,
    model: Model,
    data: Samples,
    generator: Generator | None,
) -> list[Run]:
    """Return a run for each chosen attack at each eps."""
    constraints = constraints_for(options, data)
    # One eps gives no curve, so for signals, where it is cheap, a few multiples are judged too.
    sweeps = len(constraints) == 1 and not data.domain.is_image
    runs = [
        _run(one, options, text, constraint, sweeps)
        for text, constraint in constraints.items()
        for one in chosen
    ]
    for run in runs[: len(chosen)]:
        _check_needs(run, options, model, generator)
    if options.minimise and not any(run.minimises for run in runs):
        raise InputError(
            "--minimise is for per-input attacks, such as guided or white-box, and none would run."
        )
    if generator is not None:
        for shape in set(data.shapes):
            generator.check_fits(shape)
    return runs


def comparisons(runs: list[Run], options: CheckOptions, model: Model, data: Samples) -> list[Run]:
    """Return the runs that are added for context: under realistic limits, and the ceiling."""
    added = []
    if not options.attack:
        run = next(one for one in runs if one.eps_text == runs[-1].eps_text and not one.searches)
        variants = [] if isinstance(run.attack, Noise) else realistic_variants(run.constraint, data)
        added += [replace(run, constraint=variant, sweeps_eps=False) for variant in variants]
    if not why_no_ceiling(options, model, data) and not any(
        isinstance(r.attack, WhiteBox) for r in runs
    ):
        sizes = {run.eps_text: run.constraint for run in runs}
        for text, constraint in sizes.items():
            # The distances hold for every eps, so they are found once.
            attack = WhiteBox(minimise=text == runs[-1].eps_text and not options.jitter)
            (ceiling,) = choose_attacks([attack], options.replace(minimise=False))
            added.append(_run(ceiling, options, text, constraint, runs[0].sweeps_eps))
    return [replace(run, comparison=True) for run in added]


def why_no_ceiling(options: CheckOptions, model: Model, data: Samples) -> str | None:
    """Say why white box is not added by default, in a sentence that follows "because"."""
    if not may_have_gradients(model):
        return OPAQUE.format(name=model.name)
    # Once the user has listed the attacks, white box is added only where it takes seconds and does
    # not differentiate their own module, or where a defence's verdict needs it.
    is_light = not data.domain.is_image and (model.key is not None or model.network is None)
    if options.attack and not (options.defence or is_light):
        return "the attacks were listed without it. Add --attack white-box to get one."
    return None


def default_attacks(options: CheckOptions, generator: Generator | None, data: Samples) -> list[str]:
    """Name the strongest attacks that the budgets and the attacker's means allow, and noise."""
    names, is_image = [generator.blueprint.method] if generator else [], data.domain.is_image
    searches = options.queries_per_input >= FEWEST_PER_INPUT and not options.jitter
    learns = options.queries >= FEWEST_QUERIES or not (names or options.surrogate or searches)
    # A small CNN that is learnt from nothing takes minutes, and on photographs does as noise does.
    if searches and is_image and not options.surrogate and max(data.shape[1:]) > LARGEST_SIDE:
        learns = False
    if options.surrogate:
        names.insert(0, "transfer")
    if learns:
        names = ["substitute", *([] if is_image else ["universal"]), *names]
    return [*(["guided"] if searches else []), *names, "noise"]


def _run(
    chosen: ChosenAttack, options: CheckOptions, eps_text: str, constraint: Constraint, sweeps: bool
) -> Run:
    attack, is_image = chosen.attack, constraint.domain.is_image
    one_off, per_input = attack.budgets(options.queries, options.queries_per_input)
    threat = Threat(is_image, bool(options.surrogate), options.access == "scores", one_off)
    means = attack.learner(threat), one_off, per_input
    return Run(chosen.name, attack, chosen.key, *means, eps_text, constraint, sweeps_eps=sweeps)


def _check_needs(
    run: Run, options: CheckOptions, model: Model, generator: Generator | None
) -> None:
    name, attack = run.name, run.attack
    if "labels" in attack.needs and run.queries < FEWEST_QUERIES:
        raise InputError(
            f"A budget of --queries {run.queries} is too small for {name} to start. It needs "
            f"at least {FEWEST_QUERIES}, and some hundreds to be strong."
        )
    if "scores" in attack.needs and options.access != "scores":
        raise InputError(
            f"{name} needs the model's scores. If the attacker sees them, give --access scores. "
            "With labels only, use guided, hopskipjump or rays."
        )
    if run.searches and run.per_input < FEWEST_PER_INPUT:
        raise InputError(
            f"{name} needs --queries-per-input of at least {FEWEST_PER_INPUT}, not "
            f"{run.per_input}: one for the clean label, and the rest to search with."
        )
    if (run.searches or run.minimises) and options.jitter:
        raise InputError(
            f"{name} fits a perturbation to one exact epoch, which --jitter rules out. "
            "Use substitute or universal."
        )
    if "surrogate" in attack.needs and not options.surrogate:
        raise InputError(f"{name} needs a model that the attacker owns. Name it with --surrogate.")
    if "gradients" in attack.needs and not may_have_gradients(model):
        raise InputError(
            f"{name} needs gradients, and {model.name} has none. Give a torch module, a fitted "
            "pipeline or an ONNX file."
        )
    if "generator" in attack.needs and generator is None:
        raise InputError(f"{name} needs --generator. Train one with 'foolmeter generator'.")
    method = None if generator is None else generator.blueprint.method
    if isinstance(attack, Generative) and method != attack.method:
        raise InputError(f"That is a {method} generator. Use --attack {method}, not {name}.")
