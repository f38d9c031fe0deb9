"""Learn how to read a model, and whether it can be audited, from a few clean inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from foolmeter.core.errors import InputError, ModelError, UnreachableError
from foolmeter.core.journal import Journal
from foolmeter.core.keys import key_of
from foolmeter.core.oracle import Meter, rows_per_call
from foolmeter.core.records import FAILED, Rows
from foolmeter.core.samples import Samples, to_stored, to_tensor
from foolmeter.targets.classes import align
from foolmeter.targets.model import Model
from foolmeter.targets.reading import Reading, call, infer_reading, known_reading

PROBES = 64
LARGEST_PROBE = 2**24
SMALLER_BATCHES, TRIES = (8, 1), 8


@dataclass(frozen=True)
class Examined:
    """``key`` changes with the model. ``unsteady`` is the share of answers that did not repeat.

    ``batch_size`` is the most rows that the model took in one call, if it refused more.
    """

    reading: Reading
    key: str
    unsteady: float = 0.0
    batch_size: int | None = None

    @property
    def random(self) -> bool:
        return self.unsteady > 0 or self.reading.model.random

    def of(self, model: Model) -> "Examined":
        """The same findings, about another copy of the model."""
        return replace(self, reading=replace(self.reading, model=model))


def examine(
    model: Model, data: Samples, named: Sequence[str], journal: Journal, batch_size: int
) -> Examined:
    """Our own files and timm's models cost no queries. Any other is asked `PROBES` inputs twice."""
    if model.key is not None:
        reading = known_reading(model, data, named)
        return Examined(reading, key_of(model.key, reading.classes))
    x = data.read(probe_positions(data))
    output, most = _first_output(model, x, journal, batch_size)
    reading = infer_reading(model, output, data, named)
    align(data, reading.classes)  # refuses an unknown label before more is spent
    # Blends lie nearer to the boundaries, where a changed model is likelier to answer otherwise.
    x[1::2] = to_tensor(to_stored((x[::2] + x[1::2]) / 2))
    meter = Meter(reading, journal, most or batch_size)
    first, second = (meter.ask(x, "checks", retry=True) for _ in range(2))
    answered = (first.labels != FAILED) & (second.labels != FAILED)
    unsteady = float((first.labels != second.labels)[answered].sum() / answered.sum().clamp_min(1))
    scores = None if first.scores is None else first.scores.round(decimals=3)
    reading.last_error = None
    key = key_of(model.source_key, first.labels, scores, reading.classes)
    return Examined(reading, key, unsteady, most)


def probe_positions(data: Samples) -> Rows:
    """An even number of inputs of the commonest shape, from all over the data."""
    alike = np.flatnonzero([shape == data.shape for shape in data.shapes])
    pairs = np.clip(LARGEST_PROBE // (2 * np.prod(data.shape)), 1, PROBES // 2)
    return alike[np.linspace(0, len(alike) - 1, 2 * pairs).astype(np.int64)]


def _first_output(
    model: Model, x: Tensor, journal: Journal, batch_size: int
) -> tuple[np.ndarray, int | None]:
    """The raw output on clean inputs, in the first layout and batch size that the model takes."""
    errors: list[ModelError] = []

    def attempt(parts: Sequence[Tensor]) -> list[np.ndarray]:
        outputs = []
        for part in parts:
            try:
                with journal.sending("checks", len(part)), torch.no_grad():
                    outputs.append(call(model, part))
            except UnreachableError:
                raise
            except ModelError as error:
                errors.append(error)
        return outputs

    whole = rows_per_call(x, batch_size)
    for most in (None, *(size for size in SMALLER_BATCHES if size < whole)):
        parts = x.split(whole) if most is None else x.split(most)[:TRIES]
        for _ in model.layouts(x):
            if outputs := attempt(parts):
                return np.concatenate(outputs), most
    raise errors[0]


def require_gradients(reading: Reading, x: Tensor, role: str) -> None:
    """Refuse a model whose scores cannot be differentiated. It sends one row."""
    network, name = reading.model.network, reading.model.name
    if network is None or reading.form == "labels":
        raise InputError(f"{role} must be a torch module that returns scores, and {name} is not.")
    try:
        with torch.enable_grad():
            probe = x[:1].clone().requires_grad_()
            torch.autograd.grad(network(probe).sum(), probe)
    except Exception as error:
        raise InputError(f"{role} must have gradients, but {name} gave none: {error}") from error
