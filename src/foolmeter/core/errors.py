"""The errors that end a command, each with its exit status."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")


class FoolmeterError(Exception):
    """A failure whose message is written for the user."""

    exit_status = 2


class InputError(FoolmeterError, ValueError):
    """A file, an array or an option cannot be used as given."""


class ModelError(FoolmeterError):
    """The audited model raised, or gave nothing that reads as an answer."""

    exit_status = 3


class UnreachableError(ModelError):
    """The model's server is down or refuses access. This ends an audit, which can be resumed."""


class AttackError(FoolmeterError):
    """An attack could not be mounted. That is no evidence of robustness."""


def listed(names: Iterable[object], most: int = 12) -> str:
    """Join names for a message, cutting a long list short."""
    shown = [str(name) for name in names]
    tail = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + tail


def shape_text(shape: Iterable[int]) -> str:
    """Write a shape as ``22×256``."""
    return "×".join(str(side) for side in shape)


def look_up(table: Mapping[str, T], name: str, kind: str) -> T:
    """Return ``table[name]`` in any letter case, or fail with the valid names."""
    if name.lower() not in table:
        raise InputError(f"Unknown {kind} {name!r}. Choose from: {listed(table, most=40)}.")
    return table[name.lower()]


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or fail with the command that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {module}, which is not installed. "
            f'In your clone of foolmeter, run: pip install ".[{extra}]"'
        ) from error
