"""One method of a fitted step, and the table of those that foolmeter has a twin for."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from foolmeter.targets.estimators import input_dtype
from foolmeter.targets.scores import are_probabilities
from foolmeter.targets.twins.layers import Layers, as_columns, safe_log

SCORES = ("decision_function", "predict_proba")


@dataclass(frozen=True)
class Call:
    """One method of a fitted step, with a float64 ``example`` batch of what it is given.

    The twin of ``transform`` or ``decision_function`` gives the same values as that method. The
    twin of ``predict_proba`` gives logits, which keep their gradient where probabilities saturate.
    A step that ``is_whole_model`` is never probed, because each probe would be a query.
    """

    step: Any
    method: str
    example: np.ndarray
    is_whole_model: bool = False

    def real(self, x: np.ndarray) -> np.ndarray:
        """Call the step itself on a copy of ``x``, and return what its twin must give."""
        dtype = input_dtype(self.step) if hasattr(self.step, "get_params") else np.float64
        with np.errstate(all="ignore"):
            y = getattr(self.step, self.method)(x.astype(dtype))
        y = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
        y = y.astype(np.float64, casting="same_kind")
        return self.as_twin_gives(torch.from_numpy(y)).numpy()

    def as_twin_gives(self, values: Tensor) -> Tensor:
        """Convert what the method returns: scores get columns, and probabilities become logits."""
        if self.method == "transform":
            return values
        values = values.reshape(len(values), -1)
        return as_logits(values) if self.method == "predict_proba" else values

    def of(self, step: Any, method: str | None = None) -> "Call":
        """Return the call of a step inside this one, which is given the same inputs."""
        return Call(step, method or self.method, self.example)


def as_logits(scores: Tensor) -> Tensor:
    """Convert probabilities or logits ``(n, columns)`` to logits with a column for each class."""
    known = scores.detach().cpu()
    known = known[known.isfinite().all(1)]
    if not len(known) or not are_probabilities(known.numpy()):
        return as_columns(scores)
    return safe_log(torch.cat([1 - scores, scores], 1) if scores.shape[1] == 1 else scores)


Builder = Callable[[Call], Layers | None]
BUILDERS: dict[tuple[str, str], list[Builder]] = defaultdict(list)


def twin_of(*names: str, methods: tuple[str, ...] = ("transform",)) -> Callable[[Builder], Builder]:
    """Declare a builder for library classes such as ``"mne.CSP"``, and for their subclasses.

    Classes are named, and not imported, so that no library has to be installed. A builder may
    return None for options that it does not cover, and the next one is then tried.
    """

    def declare(builder: Builder) -> Builder:
        for name in names:
            for method in methods:
                BUILDERS[name, method].append(builder)
        return builder

    return declare


def class_names(step: Any) -> list[str]:
    """List a step's class and its bases, each as ``library.Class``."""
    return [f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(step).__mro__]
