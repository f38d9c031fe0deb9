"""What a model keeps of its origin, so that a twin can be built when one is wanted."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class EstimatorSource:
    """A fitted estimator, with the method that stands for the model, such as ``predict_proba``."""

    estimator: Any
    method: str = "predict"


@dataclass(frozen=True)
class OnnxSource:
    """An ONNX file. ``output`` is the value of ``--output``."""

    path: Path
    output: str | None = None
