"""The base of the typed results, which are read from JSON and written to it."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Self, dataclass_transform, get_args, get_type_hints


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Entry(Mapping[str, Any]):
    """A read-only result with typed attributes, which can also be looked up by key.

    A subclass declares its fields as annotations. One with a default may be left out, and is then
    not among the keys, though it can still be read. Keys of a later version are kept as they are.
    """

    def __init__(self, /, **values: Any) -> None:
        nested, required = _layout(type(self))
        if missing := required - values.keys():
            raise TypeError(f"{type(self).__name__} lacks {', '.join(sorted(missing))}")
        for name in nested.keys() & values.keys():
            values[name] = _converted(values[name], nested[name])
        vars(self).update(values)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some other values."""
        return type(self)(**{**self, **changes})

    def to_json(self) -> dict[str, Any]:
        """Return it as plain dicts and lists."""
        return {name: _plain(value) for name, value in vars(self).items()}

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A result cannot be changed, so {name} cannot be set.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


class Counts(Entry):
    """A whole number for each of some names, such as the reasons why searches stopped."""

    def __getattr__(self, name: str) -> int:
        raise AttributeError(f"Nothing was counted as {name}.")


@cache
def _layout(kind: type[Entry]) -> tuple[dict[str, type[Entry]], set[str]]:
    """Return the class of each field that holds entries, and the fields that have no default."""
    hints = get_type_hints(kind)
    nested = {name: found for name, hint in hints.items() if (found := _entry_in(hint))}
    return nested, {name for name in hints if not hasattr(kind, name)}


def _entry_in(hint: Any) -> type[Entry] | None:
    if not (arguments := get_args(hint)):
        return hint if isinstance(hint, type) and issubclass(hint, Entry) else None
    return next(filter(None, map(_entry_in, arguments)), None)


def _converted(value: Any, kind: type[Entry]) -> Any:
    if isinstance(value, list | tuple):
        return [_converted(one, kind) for one in value]
    return value if value is None or isinstance(value, kind) else kind(**value)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(one) for one in value]
    return {key: _plain(value[key]) for key in value} if isinstance(value, Mapping) else value
