"""Turn the values of ``--attack`` into attack objects, each with a name and a key."""

import copy
import inspect
import os
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from foolmeter.attacks import Attack, Jacobian, Search, Synthesis, WhiteBox
from foolmeter.attacks.registry import ATTACKS, distinct_names, is_built_in, name_of
from foolmeter.core.errors import FoolmeterError, InputError, look_up
from foolmeter.core.keys import key_of
from foolmeter.options.audit import CheckOptions
from foolmeter.targets.fingerprint import code_key, is_installed
from foolmeter.targets.python_file import named_object

HOOKS = ("perturb", "prepare", "search")


@dataclass(frozen=True, eq=False)
class ChosenAttack:
    """An attack of an audit.

    Attributes:
        name: Its name in the report.
        attack: The attack with its settings.
        key: A key of its code and settings.
        by_name: Whether it was given as one of foolmeter's names, and not as an object.
    """

    name: str
    attack: Attack
    key: str
    by_name: bool


def choose_attacks(specs: Sequence[Any], options: CheckOptions) -> list[ChosenAttack]:
    """Resolve names, ``file.py:object`` and objects. An attack that is given twice runs once."""
    chosen = list({one.key: one for one in (_resolve(spec, options) for spec in specs)}.values())
    names = distinct_names([one.name for one in chosen], [one.attack for one in chosen])
    return [replace(one, name=name) for one, name in zip(chosen, names, strict=True)]


def _resolve(spec: Any, options: CheckOptions) -> ChosenAttack:
    origin, by_name = "", False
    if isinstance(spec, str | os.PathLike):
        if (named := named_object(os.fspath(spec), "attack")) is None:
            spec, by_name = _built_in(os.fspath(spec), options), True
        else:
            spec, origin = named.value, named.key
    if inspect.isclass(spec) and issubclass(spec, Attack):
        with blaming(spec.__name__):
            spec = spec()
    if not isinstance(spec, Attack):
        raise InputError(
            f"The attack {getattr(spec, '__name__', spec)} is of type {type(spec).__name__}. "
            "Expected a name, or an object whose class derives from foolmeter.attacks.Attack."
        )
    attack = copy.copy(spec)
    if isinstance(attack, Search | WhiteBox) and options.minimise:
        attack.minimise = True
    key = key_of(attack if is_built_in(attack) else [code_key(attack, HOOKS), origin])
    return ChosenAttack(name_of(attack), attack, key, by_name)


def _built_in(name: str, options: CheckOptions) -> Attack:
    attack = copy.copy(look_up(ATTACKS, name.strip(), "attack"))
    if isinstance(attack, Jacobian | Synthesis):
        attack.architecture = options.substitute
    if isinstance(attack, Synthesis):
        attack.noise = options.synthesis_noise
    return attack


@contextmanager
def blaming(name: str, is_users: bool = True) -> Iterator[None]:
    """Report whatever goes wrong in the user's own attack as bad input, with its name and line."""
    try:
        yield
    except Exception as error:
        if not is_users or isinstance(error, FoolmeterError):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not is_installed(frame.filename)]
        where = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
        raise InputError(
            f"The attack {name} failed{where}, with {type(error).__name__}: {error}"
        ) from error
