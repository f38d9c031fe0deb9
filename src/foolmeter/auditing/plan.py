"""Which attacks run under which constraints. What cannot run is refused here, before any query."""

from dataclasses import dataclass

from foolmeter.attacks.base import Attack
from foolmeter.attacks.generative.attack import Generative
from foolmeter.attacks.registry import ATTACKS, Choices
from foolmeter.attacks.search.attack import FEWEST_PER_INPUT, Search
from foolmeter.attacks.substitute.loop import FEWEST_QUERIES
from foolmeter.auditing.limits import constraints_for, realistic_variants
from foolmeter.auditing.options import Options
from foolmeter.core.constraints import Constraint
from foolmeter.core.errors import InputError
from foolmeter.core.samples import Samples
from foolmeter.models.generator import Generator
from foolmeter.models.small_cnn import LARGEST_SIDE
from foolmeter.targets.model import Model


@dataclass(frozen=True)
class Run:
    """One attack under one constraint. A comparison is added for context, outside the verdict.

    Behind a ``defence``, a ``replayed`` run only judges what it made against the bare model.
    """

    name: str
    attack: Attack
    eps_text: str
    constraint: Constraint
    comparison: bool = False
    sweeps_eps: bool = False
    defence: str | None = None
    replayed: bool = False

    @property
    def title(self) -> str:
        return f"{self.name} at {self.eps_text}" + (
            f", behind {self.defence}" if self.defence else ""
        )

    @property
    def black_box(self) -> bool:
        return "gradients" not in self.attack.needs

    @property
    def searches(self) -> bool:
        return isinstance(self.attack, Search) and not self.replayed

    @property
    def illustrated(self) -> bool:
        """Whether the report has its figures, and its curve at smaller one-off budgets."""
        return not (self.comparison or self.defence)


def plan(options: Options, model: Model, data: Samples, generator: Generator | None) -> list[Run]:
    choices = Choices(
        data.domain.is_image,
        bool(options.surrogate),
        options.substitute,
        options.synthesis_noise,
        scores=options.access == "scores",
        learns=options.queries >= FEWEST_QUERIES,
        minimise=options.minimise,
    )
    attacks = {
        name: ATTACKS[name](choices)
        for name in options.attack or _default(options, generator, data)
    }
    for name, attack in attacks.items():
        _check_needs(name, attack, options, model, generator)
    if options.minimise and not any(isinstance(attack, Search) for attack in attacks.values()):
        raise InputError("--minimise is for per-input attacks, such as guided, and none would run.")
    if generator is not None:
        for shape in set(data.shapes):
            generator.check_fits(shape)
    constraints = constraints_for(options, data)
    # One eps gives no curve, so for signals, where it is cheap, a few multiples are judged too.
    sweeps = len(constraints) == 1 and not data.domain.is_image
    runs = [
        Run(name, attack, text, constraint, sweeps_eps=sweeps)
        for text, constraint in constraints.items()
        for name, attack in attacks.items()
    ]
    text, largest = list(constraints.items())[-1]
    if not options.attack:
        name, attack = next(pair for pair in attacks.items() if not isinstance(pair[1], Search))
        variants = realistic_variants(largest, data) if attack.needs else []
        runs += [Run(name, attack, text, variant, True) for variant in variants]
    # On signals the ceiling takes seconds, and a defence's verdict needs it. A user's own module is
    # otherwise not differentiated once they have listed the attacks that it is to undergo.
    welcome = model.key is not None or not options.attack or options.defence
    wanted = options.defence or not data.domain.is_image
    if welcome and wanted and model.network and "white-box" not in attacks:
        ceiling = ATTACKS["white-box"](choices)
        runs += [
            Run("white-box", ceiling, text, c, True, sweeps) for text, c in constraints.items()
        ]
    return runs


def _default(options: Options, generator: Generator | None, data: Samples) -> list[str]:
    """The strongest set that the budgets and the attacker's means allow, and the control."""
    names, is_image = [generator.blueprint.method] if generator else [], data.domain.is_image
    searches = options.queries_per_input >= FEWEST_PER_INPUT and not options.jitter
    learns = options.queries >= FEWEST_QUERIES or not (names or options.surrogate or searches)
    # A small CNN that is learnt from nothing takes minutes, and on photographs does as noise does.
    if searches and is_image and not options.surrogate and max(data.shape[1:]) > LARGEST_SIDE:
        learns = False
    # On images, substitute is transfer from the same surrogates, once it has adapted them.
    if options.surrogate and not (learns and is_image):
        names.insert(0, "transfer")
    if learns:
        names = ["substitute", *([] if is_image else ["universal"]), *names]
    return [*(["guided"] if searches else []), *names, "noise"]


def _check_needs(
    name: str, attack: Attack, options: Options, model: Model, generator: Generator | None
) -> None:
    if "labels" in attack.needs and options.queries < FEWEST_QUERIES:
        raise InputError(
            f"A budget of --queries {options.queries} is too small for {name} to start. It needs "
            f"at least {FEWEST_QUERIES}, and some hundreds to be strong."
        )
    if "scores" in attack.needs and options.access != "scores":
        raise InputError(
            f"{name} needs the model's scores. If the attacker sees them, give --access scores. "
            "With labels only, use guided, hopskipjump or rays."
        )
    if isinstance(attack, Search) and options.queries_per_input < FEWEST_PER_INPUT:
        raise InputError(
            f"{name} needs --queries-per-input of at least {FEWEST_PER_INPUT}, not "
            f"{options.queries_per_input}: one for the clean label, and the rest to search with."
        )
    if isinstance(attack, Search) and options.jitter:
        raise InputError(
            f"{name} fits a perturbation to one exact epoch, which --jitter rules out. "
            "Use substitute or universal."
        )
    if "surrogate" in attack.needs and not options.surrogate:
        raise InputError(f"{name} needs a model that the attacker owns. Name it with --surrogate.")
    if "gradients" in attack.needs and model.network is None:
        raise InputError(
            f"{name} needs a differentiable torch module, and {model.name} is not one."
        )
    if isinstance(attack, Generative):
        if generator is None:
            raise InputError(f"{name} needs --generator. Train one with 'foolmeter generator'.")
        if (method := generator.blueprint.method) != attack.method:
            raise InputError(f"That is a {method} generator. Use --attack {method}, not {name}.")
