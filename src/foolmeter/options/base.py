"""Declare an option once, and get a Python keyword, a command-line flag and its help from that."""

import difflib
import inspect
import textwrap
from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import (
    Any,
    ClassVar,
    Generic,
    ParamSpec,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
)

from foolmeter.core.errors import InputError, listed

Given = TypeVar("Given")
Parsed = TypeVar("Parsed")
Declared = TypeVar("Declared", bound="Options")
Returned = TypeVar("Returned")
Keywords = ParamSpec("Keywords")
REQUIRED: Any = inspect.Parameter.empty


class Option(Generic[Given, Parsed]):
    """One option, which takes a value of the first type and holds it as the second.

    Args:
        help: What it does, in full sentences.
        metavar: What stands for its value in ``--help``.
        parse: Checks and converts a value. It is given the flag's name first, for its errors.
        default: The value that is used if the option is left out or is None.
        kw_only: Whether Python takes it only as a keyword.
        repeatable: Whether the command line takes it several times, and Python takes a list.
    """

    name: str
    given_type: Any

    def __init__(
        self,
        help: str,
        metavar: str = "",
        parse: Callable[[str, Any], Any] = lambda flag, value: value,
        *,
        default: Any = REQUIRED,
        kw_only: bool = True,
        repeatable: bool = False,
    ) -> None:
        self.help, self.metavar, self.parse, self.default = help, metavar, parse, default
        self.kw_only, self.repeatable = kw_only, repeatable

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.given_type = name, get_args(owner.__annotations__[name])[0]

    def __get__(self, instance: object, owner: type) -> Parsed:
        return self if instance is None else vars(instance).get(self.name, self.default)  # type: ignore[return-value]

    def __set__(self, instance: object, value: Given) -> None:
        if value is not None or self.default is REQUIRED:
            vars(instance)[self.name] = self.parse(self.name.replace("_", "-"), value)


@dataclass_transform(kw_only_default=True, field_specifiers=(Option,))
class Options:
    """A set of options. A subclass declares each as an `Option`, and inherits those of its bases.

    Attributes:
        declared: The options by name. Positional ones come first, and then a class's own.
    """

    declared: ClassVar[dict[str, Option[Any, Any]]] = {}
    __signature__: ClassVar[inspect.Signature]

    def __init_subclass__(cls) -> None:
        names = [name for base in cls.__mro__ for name in vars(base)]
        found = [one for name in dict.fromkeys(names) if isinstance(one := _static(cls, name), Option)]
        found.sort(key=lambda one: (one.kw_only, not one.kw_only and one.default is not REQUIRED))
        cls.declared = {one.name: one for one in found}
        cls.__signature__ = inspect.Signature([_parameter(one) for one in found])

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        for name in keywords.keys() - self.declared.keys():
            near = difflib.get_close_matches(name, self.declared, 1) or self.declared
            raise InputError(f"Unknown option {name!r}. You may mean: {listed(near, most=60)}.")
        for name, value in self.__signature__.bind(*arguments, **keywords).arguments.items():
            setattr(self, name, value)

    @classmethod
    def of(cls, other: "Options") -> Self:
        """Return these options, with the values of those that ``other`` has too."""
        options = object.__new__(cls)
        vars(options).update({k: v for k, v in vars(other).items() if k in cls.declared})
        return options

    def replace(self, **parsed: Any) -> Self:
        """Return a copy with other values, which must be in their parsed form."""
        options = copy(self)
        vars(options).update(parsed)
        return options


def _static(cls: type, name: str) -> object:
    return next(vars(base)[name] for base in cls.__mro__ if name in vars(base))


def _parameter(option: Option[Any, Any]) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY if option.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Parameter(option.name, kind, default=option.default, annotation=option.given_type)


def keywords_of(
    options: Callable[Keywords, Declared],
) -> Callable[[Callable[[Declared], Returned]], Callable[Keywords, Returned]]:
    """Turn a function of an `Options` object into one that takes each option as an argument."""

    def decorate(function: Callable[[Declared], Returned]) -> Callable[Keywords, Returned]:
        @wraps(function)
        def call(*arguments: Keywords.args, **keywords: Keywords.kwargs) -> Returned:
            return function(options(*arguments, **keywords))

        document(call, options)
        return call

    return decorate


def document(function: Any, options: Any, *first: inspect.Parameter) -> None:
    """Give ``function`` the signature of a class of options, and list them in its docstring."""
    parameters = [*first, *options.__signature__.parameters.values()]
    returned = function.__annotations__["return"]
    function.__signature__ = inspect.Signature(parameters, return_annotation=returned)
    function.__annotations__ = {one.name: one.annotation for one in parameters} | {"return": returned}
    lines = [
        textwrap.fill(f"{name}: {one.help}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for name, one in options.declared.items()
    ]
    function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Args:", *lines])
