"""Which attacks run under which constraints. What cannot run is refused here, before any query."""

from dataclasses import dataclass

from foolmeter.attacks.base import Attack
from foolmeter.attacks.generative.attack import Generative
from foolmeter.attacks.registry import ATTACKS, Choices
from foolmeter.attacks.substitute.loop import FEWEST_QUERIES
from foolmeter.core.constraints import Constraint
from foolmeter.core.errors import InputError
from foolmeter.core.samples import Samples
from foolmeter.jobs.limits import constraints_for, realistic_variants
from foolmeter.jobs.options import Options
from foolmeter.models.generator import Generator
from foolmeter.targets.model import Model


@dataclass(frozen=True)
class Run:
    """One attack under one constraint. A comparison is added for context, outside the verdict."""

    name: str
    attack: Attack
    eps_text: str
    constraint: Constraint
    comparison: bool = False


def plan(options: Options, model: Model, data: Samples, generator: Generator | None) -> list[Run]:
    choices = Choices(
        data.domain.is_image, bool(options.surrogate), options.substitute, options.synthesis_noise
    )
    attacks = {
        name: ATTACKS[name](choices)
        for name in options.attack or _default(options, generator, choices.is_image)
    }
    for name, attack in attacks.items():
        _check_needs(name, attack, options, model, generator)
    if generator is not None:
        for shape in set(data.shapes):
            generator.check_fits(shape)
    constraints = constraints_for(options, data)
    runs = [
        Run(name, attack, text, constraint)
        for text, constraint in constraints.items()
        for name, attack in attacks.items()
    ]
    text, largest = list(constraints.items())[-1]
    if not options.attack:
        name, attack = next(iter(attacks.items()))
        runs += [Run(name, attack, text, c, True) for c in realistic_variants(largest, data)]
    # On signals the ceiling takes seconds. A user's own module is not differentiated, though,
    # once they have listed the attacks that it is to undergo.
    welcome = model.key is not None or not options.attack
    if welcome and model.network and not data.domain.is_image and "white-box" not in attacks:
        ceiling = ATTACKS["white-box"](choices)
        runs += [Run("white-box", ceiling, text, c, True) for text, c in constraints.items()]
    return runs


def _default(options: Options, generator: Generator | None, is_image: bool) -> list[str]:
    """The strongest set that the budgets and the attacker's means allow, and the control."""
    names = [generator.blueprint.method] if generator else []
    learns = options.queries >= FEWEST_QUERIES or not (names or options.surrogate)
    # On images, substitute is transfer from the same surrogates, once it has adapted them.
    if options.surrogate and not (learns and is_image):
        names.insert(0, "transfer")
    if learns:
        names = ["substitute", *([] if is_image else ["universal"]), *names]
    return [*names, "noise"]


def _check_needs(
    name: str, attack: Attack, options: Options, model: Model, generator: Generator | None
) -> None:
    if attack.needs == "labels" and options.queries < FEWEST_QUERIES:
        raise InputError(
            f"A budget of --queries {options.queries} is too small for {name} to start. It needs "
            f"at least {FEWEST_QUERIES}, and some hundreds to be strong."
        )
    if attack.needs == "surrogate" and not options.surrogate:
        raise InputError(f"{name} needs a model that the attacker owns. Name it with --surrogate.")
    if attack.needs == "gradients" and model.network is None:
        raise InputError(
            f"{name} needs a differentiable torch module, and {model.name} is not one."
        )
    if isinstance(attack, Generative):
        if generator is None:
            raise InputError(f"{name} needs --generator. Train one with 'foolmeter generator'.")
        if (method := generator.blueprint.method) != attack.method:
            raise InputError(f"That is a {method} generator. Use --attack {method}, not {name}.")
