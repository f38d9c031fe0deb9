"""Learn how to read a model, and whether it can be audited, from a few clean inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from foolmeter.core.errors import InputError, ModelError, UnreachableError
from foolmeter.core.keys import key_of
from foolmeter.core.meter import Answers, Meter, rows_per_call
from foolmeter.core.records import Rows
from foolmeter.core.samples import Samples
from foolmeter.core.streams import signs, stream
from foolmeter.evaluation.steadiness import Steadiness, steadiness
from foolmeter.runtime.devices import full_precision
from foolmeter.runtime.journal import Journal
from foolmeter.targets.classes import align
from foolmeter.targets.model import Model
from foolmeter.targets.reading import Reading, call, infer_reading, known_reading

PROBES = 64
LARGEST_PROBE = 2**24
IMAGE_NOISE, SIGNAL_NOISE = 4 / 255, 0.1
SMALLER_BATCHES, TRIES = (8, 1), 8


@dataclass(frozen=True)
class CheckedModel:
    """A model, with what the checks found out about it.

    Attributes:
        reading: The model, and the rule for reading its output.
        key: A key that changes with the model.
        steadiness: How its answers change when it is asked again.
        batch_size: The most rows that it took in one call, if it refused more.
        scores_agree: Whether its largest score was its decision on every probe.
        fine_scores: Whether it gave scores that were not rounded.
        answers: Its answers to the probes, if it was asked any.
    """

    reading: Reading
    key: str
    steadiness: Steadiness = field(default_factory=Steadiness)
    batch_size: int | None = None
    scores_agree: bool = True
    fine_scores: bool = False
    answers: Answers | None = None

    @property
    def random(self) -> bool:
        return self.steadiness.unsteady > 0 or self.reading.model.random

    def of(self, model: Model) -> "CheckedModel":
        """Return the same findings, about another copy of the model."""
        return replace(self, reading=replace(self.reading, model=model))

    def meter(self, journal: Journal, batch_size: int = 64) -> Meter:
        """Return a way to the model that counts its rows in ``journal``."""
        size = self.batch_size or batch_size
        return Meter(self.reading, journal, size, self.random, self.scores_agree, self.fine_scores)


@full_precision()
def check_model(
    model: Model,
    data: Samples,
    named: Sequence[str],
    journal: Journal,
    batch_size: int,
    probes: int = PROBES,
    thorough: bool = True,
) -> CheckedModel:
    """Find out how a model takes inputs and gives answers, and whether those are steady.

    Our own files and hub models cost no queries. Any other is asked about ``probes`` clean inputs,
    and then, if the check is ``thorough``, twice about as many probes.
    """
    if model.key is not None:
        reading = known_reading(model, data, named)
        return CheckedModel(reading, key_of(model.key, reading.classes))
    x = data.read(probe_positions(data, probes))
    output, most = _first_output(model, x, journal, batch_size)
    reading = infer_reading(model, output, data, named)
    align(data, reading.classes)  # refuses an unknown label before more is spent
    if not thorough:
        return CheckedModel(reading, _key(reading, reading.read(output)), batch_size=most)
    x, meter = _probes(x, data), Meter(reading, journal, most or batch_size, model.random)
    first = meter.decisions(x, "checks")
    steady, scored = steadiness(meter, x, first), first
    if reading.decide is not None:
        scored = meter.scores(x, "checks")
    reading.last_error = None
    answers, agree = Answers(first.labels, scored.scores), torch.equal(scored.labels, first.labels)
    return CheckedModel(
        reading, _key(reading, answers), steady, most, agree, meter.fine_scores, answers
    )


def _key(reading: Reading, answers: Answers) -> str:
    """Return a key of what can be seen of a model, and of its answers to some inputs."""
    rounded = None if answers.scores is None else answers.scores.round(decimals=3)
    return key_of(reading.model.source_key, answers.labels, rounded, reading.classes)


def probe_positions(data: Samples, most: int = PROBES) -> Rows:
    """Choose an even number of inputs of the commonest shape, from all over the data."""
    alike = np.flatnonzero([shape == data.shape for shape in data.shapes])
    pairs = np.clip(LARGEST_PROBE // (2 * np.prod(data.shape)), 1, max(most // 2, 1))
    return alike[np.linspace(0, len(alike) - 1, 2 * pairs).astype(np.int64)]


def _probes(x: Tensor, data: Samples) -> Tensor:
    """Replace every other input by a noisy blend, on which two models are likelier to differ.

    A blend lies nearer to the boundary, and noise reaches weights that clean data leaves idle.
    """
    size = IMAGE_NOISE if data.domain.is_image else SIGNAL_NOISE * data.std
    blends = (x[::2] + x[1::2]) / 2
    x[1::2] = data.domain.storable(blends + size * signs(blends.shape, stream("probes")))
    return x


def _first_output(
    model: Model, x: Tensor, journal: Journal, batch_size: int
) -> tuple[np.ndarray, int | None]:
    """Return the raw output on clean inputs, in the first layout and batch size that works."""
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
