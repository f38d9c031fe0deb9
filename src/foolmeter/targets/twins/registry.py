"""The twins that users register for their own steps, and the error for a step that has none."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, overload

from foolmeter.core.errors import InputError

UsersTwin = Callable[..., Any]
F = TypeVar("F", bound=UsersTwin)

REGISTERED: dict[Any, UsersTwin] = {}


class NoTwinError(Exception):
    """A model has no differentiable twin.

    The message is a clause that follows "There is no white-box ceiling, because ". It names the
    step or operator, and says what the user can do.
    """


@overload
def register_twin(step: type | Callable[..., Any]) -> Callable[[F], F]: ...
@overload
def register_twin(step: type | Callable[..., Any], twin: F) -> F: ...
def register_twin(step: type | Callable[..., Any], twin: UsersTwin | None = None) -> Any:
    """Give a step of your own pipeline a differentiable twin, so that white box can attack it.

    The twin is used only if it gives the same values as the step. It takes the place of any twin
    that foolmeter has for that step.

    Args:
        step: The class of a transformer or classifier, or the function of a
            ``FunctionTransformer``.
        twin: The same computation in torch. For a class, it is called as ``twin(fitted, x)``, and
            returns what ``transform`` does, or for a classifier what ``decision_function`` or
            else ``predict_proba`` does. For a function, it is called with that function's
            arguments. The batch ``x`` may be float32 or float64, so convert any weights with
            ``.to(x)``. Leave ``twin`` out to use `register_twin` as a decorator.

    Example:
        >>> @foolmeter.register_twin(Envelope)
        ... def envelope(fitted, x):
        ...     return x.abs().mean(2) * torch.as_tensor(fitted.gains_).to(x)
    """
    if not inspect.isclass(step) and (not callable(step) or hasattr(step, "fit")):
        raise InputError(
            f"register_twin was given an object of type {type(step).__name__}. Expected the "
            "step's class, or the function of a FunctionTransformer."
        )
    if twin is None:
        return lambda decorated: register_twin(step, decorated)
    if not callable(twin):
        raise InputError(
            f"The twin given to register_twin is of type {type(twin).__name__}. Expected a "
            "function that repeats the step in torch."
        )
    REGISTERED[step] = twin
    return twin


def users_twin(step: Any) -> Callable[[Any], Any] | None:
    """Return the twin that the user registered for a fitted step, as a function of a batch."""
    function = getattr(step, "func", None)
    for known, twin in REGISTERED.items():
        if known is function:
            return partial(twin, **(getattr(step, "kw_args", None) or {}))
    found = [REGISTERED[kind] for kind in type(step).__mro__ if kind in REGISTERED]
    return partial(found[0], step) if found else None


def name_of(step: Any) -> str:
    """Name a step as its user knows it, such as ``CSP`` or ``FunctionTransformer(envelope)``."""
    function = getattr(step, "func", None)
    if not callable(function):
        return type(step).__name__
    function = getattr(function, "func", function)  # the function inside a partial
    return f"{type(step).__name__}({getattr(function, '__name__', type(function).__name__)})"


def no_twin(step: Any, reason: str) -> NoTwinError:
    """Return the error for a step. ``reason`` is a predicate, such as "is not linear"."""
    return NoTwinError(
        f"the step {name_of(step)} {reason}. Give it a twin with foolmeter.register_twin."
    )
