"""Declare an option once, and get a Python keyword, a command-line flag and its help from that."""

import difflib
import inspect
import textwrap
from collections.abc import Callable, Iterable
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
        def of(bases: Iterable[type]) -> list[Option[Any, Any]]:
            return [one for base in bases for one in vars(base).values() if isinstance(one, Option)]

        found = [one for one in of(reversed(cls.__mro__)) if not one.kw_only]
        found += [one for one in of(cls.__mro__) if one.kw_only]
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


def _parameter(option: Option[Any, Any]) -> inspect.Parameter:
    kind = (
        inspect.Parameter.KEYWORD_ONLY
        if option.kw_only
        else inspect.Parameter.POSITIONAL_OR_KEYWORD
    )
    return inspect.Parameter(
        option.name, kind, default=option.default, annotation=option.given_type
    )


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


def document(function: Any, options: Any, positional: tuple[str, ...] = ()) -> None:
    """Give ``function`` the signature of a class of options, and list them in its docstring.

    With ``positional``, the function keeps those parameters and gains only the keywords.
    """
    own = inspect.signature(function).parameters
    declared = [one for one in options.declared.values() if one.kw_only or not positional]
    parameters = [*(own[name] for name in positional), *map(_parameter, declared)]
    returned = function.__annotations__["return"]
    function.__signature__ = inspect.Signature(parameters, return_annotation=returned)
    function.__annotations__ = {one.name: one.annotation for one in parameters}
    function.__annotations__["return"] = returned
    indents = {"initial_indent": " " * 4, "subsequent_indent": " " * 8}
    lines = [textwrap.fill(f"{one.name}: {one.help}", 96, **indents) for one in declared]  # type: ignore[arg-type]
    function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Args:", *lines])


def check_settings(instance: object, **parsers: Callable[[str, Any], Any]) -> None:
    """Check and convert the named settings of an attack or a defence, unless they are None."""
    for name, parse in parsers.items():
        try:
            if (value := getattr(instance, name)) is not None:
                setattr(instance, name, parse(name, value))
        except InputError as error:
            raise InputError(f"{type(instance).__name__}: {str(error).lstrip('-')}") from None
