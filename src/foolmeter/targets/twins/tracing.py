"""Run a step that is written in plain NumPy on tensors, through torch's own copy of NumPy's API.

The step is given an object that stands in for an array. NumPy hands each function that is called
on it to ``torch._numpy``, so autograd sees every operation. Code that needs a real array, such as
SciPy's, raises an error, and the step is then differentiated in another way or not at all.
"""

import copy
from collections.abc import Callable
from functools import partial, reduce
from importlib import import_module
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from torch import Tensor

from foolmeter.runtime.devices import from_float64, to_float64
from foolmeter.targets.twins.call import Call, class_names
from foolmeter.targets.twins.differences import piecewise_constant
from foolmeter.targets.twins.layers import Layers, agree, gradient


def traced(call: Call) -> Layers | None:
    """Return a layer that runs the step's own code on tensors."""
    step = copy.copy(call.step)  # its code may store what it is given
    function = getattr(step, call.method)
    if "sklearn.FunctionTransformer" in class_names(step):
        function = partial(step.func, **(step.kw_args or {}))

    def layer(x: Tensor) -> Tensor:
        # The step's own arrays are on the CPU, and most are float64.
        given = _Array(_numpy().ndarray(to_float64(x).cpu().clone()))
        return from_float64(call.as_twin_gives(function(given).array.tensor), x)

    x = torch.from_numpy(call.example)
    if not agree(layer(x[:2]), layer(x)[:2]):
        return None
    if not (slopes := gradient([layer], x)).any():
        raise piecewise_constant(call.step)
    return [layer] if slopes.isfinite().all() else None


def _numpy() -> Any:
    return import_module("torch._numpy")


class _Array(NDArrayOperatorsMixin):
    """Stands in for a NumPy array, and holds an ``array`` of ``torch._numpy``."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("a traced array cannot be converted")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            return NotImplemented
        (out,) = kwargs.pop("out", (None,))
        result = _apply(getattr(_numpy(), ufunc.__name__), *args, **kwargs)
        if out is None:
            return result
        if not isinstance(out, _Array):
            return NotImplemented
        out.array = result.array  # writing in place would spoil what autograd has saved
        return out

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        path = [*function.__module__.split(".")[1:], function.__name__]
        return _apply(reduce(getattr, path, _numpy()), *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "array":
            raise AttributeError(name)
        found = getattr(self.array, name)
        return partial(_apply, found) if callable(found) else _wrapped(found)

    def __getitem__(self, index: Any) -> Any:
        return _apply(self.array.__getitem__, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        self.array = self.array.copy()
        _apply(self.array.__setitem__, index, values)

    def __len__(self) -> int:
        return len(self.array)


def _apply(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return _wrapped(function(*_plain(args), **{name: _plain(one) for name, one in kwargs.items()}))


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_plain(one) for one in value)
    if isinstance(value, np.ndarray):
        return _numpy().ndarray(torch.from_numpy(value.copy()))
    if isinstance(value, type) and issubclass(value, np.generic):
        return np.dtype(value).name
    if isinstance(value, np.generic):
        return value.item()
    return value.array if isinstance(value, _Array) else value


def _wrapped(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_wrapped(one) for one in value)
    return _Array(value) if isinstance(value, _numpy().ndarray) else value
