"""Turn declared options into a command's arguments and flags."""

import inspect
from collections.abc import Callable
from types import NoneType
from typing import Annotated, Any, get_args

import typer

from foolmeter.options.base import REQUIRED, Option, Options

Command = Callable[..., None]
LISTED_FIRST = ("out", "attack", "eps", "norm", "access")


def flags_of(options: type[Options], *arguments: str) -> Callable[[Command], Command]:
    """Give a command that takes ``**options`` a flag for each, or an argument if it is named here.

    Python can keep a result in memory and a command cannot, so ``--out`` is always required.
    """

    def decorate(command: Command) -> Command:
        ordered = sorted(options.declared.values(), key=lambda one: one.name not in LISTED_FIRST)
        parameters = [_parameter(one, one.name in arguments) for one in ordered]
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {one.name: one.annotation for one in parameters}
        return command

    return decorate


def _parameter(option: Option[Any, Any], is_argument: bool) -> inspect.Parameter:
    types = set(get_args(option.given_type) or [option.given_type]) - {NoneType}
    kind: Any = types.pop() if types in ({bool}, {int}, {float}) else str
    help = option.help + " Repeatable." * (option.repeatable and not is_argument)
    if is_argument:
        flag = typer.Argument(metavar=option.metavar, help=help)
    else:
        flag = typer.Option(f"--{option.name.replace('_', '-')}", metavar=option.metavar, help=help)
    default = REQUIRED if option.name == "out" else None if option.default == () else option.default
    annotation = Annotated[list[kind] if option.repeatable else kind, flag]  # type: ignore[valid-type]
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(option.name, keyword, default=default, annotation=annotation)
