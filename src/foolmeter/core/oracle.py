"""The only way to the audited model. `Meter` counts rows; `Oracle` adds an attacker's limits."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from foolmeter.core.errors import ModelError
from foolmeter.core.journal import Journal
from foolmeter.core.keys import key_of

FAILED = -1
VALUES_PER_CALL = 2**21


class Answers(NamedTuple):
    """Class numbers, `FAILED` where the model gave none; and log-probabilities, if it has them."""

    labels: Tensor
    scores: Tensor | None = None


class OverBudgetError(RuntimeError):
    """An attack asked for more than it may have, which is its own fault. Nothing was sent."""


def rows_per_call(x: Tensor, batch_size: int) -> int:
    return max(1, min(batch_size, VALUES_PER_CALL // x.shape[1:].numel()))


class Meter:
    """Sends inputs in batches, entering each in the journal first."""

    def __init__(
        self, model: Callable[[Tensor], Answers], journal: Journal, batch_size: int = 64
    ) -> None:
        self._model, self.journal, self._batch_size = model, journal, batch_size

    def ask(self, x: Tensor, phase: str, retry: bool = False) -> Answers:
        """Once the model has raised, rows go singly, so that one bad row spoils no others.

        ``retry`` also resends the batch that raised. Attacks cannot, as it would pass their caps.
        """
        parts: list[Answers] = []
        start = 0
        while start < len(x):
            part = x[start : start + rows_per_call(x, self._batch_size)]
            self.journal.enter(phase=phase, rows=len(part))
            try:
                with torch.no_grad():
                    parts.append(self._model(part))
            except ModelError:
                self._batch_size = 1
                if retry and len(part) > 1:
                    continue
                parts.append(Answers(torch.full((len(part),), FAILED)))
            start += len(part)
        return _joined(parts, x.device)


def _joined(parts: list[Answers], device: torch.device) -> Answers:
    labels = torch.cat([torch.empty(0).long(), *(part.labels.cpu() for part in parts)]).to(device)
    scored = [part.scores for part in parts if part.scores is not None]
    if not scored:
        return Answers(labels)
    gap = torch.full_like(scored[0][:1], torch.nan)
    scores = [gap.expand(len(p.labels), -1) if p.scores is None else p.scores for p in parts]
    return Answers(labels, torch.cat(scores).to(device))


class Oracle:
    """One attack's view of the model.

    A query is charged to the one-off budget, or with ``inputs`` to the audited input that each
    row names. Both caps are checked before anything is sent.
    """

    def __init__(
        self, meter: Meter, access: str, queries: int = 0, per_input: int = 0, n_inputs: int = 0
    ) -> None:
        self._meter, self._access = meter, access
        self._queries, self._per_input = queries, per_input
        self._calls = 0
        self.spent = 0
        self.spent_by_input = torch.zeros(n_inputs, dtype=torch.long)

    @property
    def remaining(self) -> int:
        return self._queries - self.spent

    def labels(self, x: Tensor, inputs: Tensor | None = None) -> Tensor:
        """Class numbers. Answers that an interrupted run paid for come from the journal."""
        phase, journal = self._charge(len(x), inputs), self._meter.journal
        self._calls += 1
        labels = [torch.empty(0, dtype=torch.long)]
        for number, part in enumerate(x.split(rows_per_call(x, 256))):
            question = key_of(self._calls, number, part)
            if question not in journal.answers:
                answer = self._meter.ask(part, phase).labels
                journal.enter(question=question, labels=answer.tolist())
            labels.append(torch.tensor(journal.answers[question], dtype=torch.long))
        return torch.cat(labels).to(x.device)

    def scores(self, x: Tensor, inputs: Tensor | None = None) -> Answers:
        """Labels with log-probabilities, which are NaN where the model failed."""
        if self._access != "scores":
            raise OverBudgetError("This attacker sees labels only.")
        return self._meter.ask(x, self._charge(len(x), inputs))

    def _charge(self, count: int, inputs: Tensor | None) -> str:
        if inputs is None:
            if count > self.remaining:
                raise OverBudgetError(f"{count} queries asked for, with {self.remaining} left.")
            self.spent += count
            return "setup"
        if len(inputs) != count:
            raise OverBudgetError(f"{count} rows were charged to {len(inputs)} inputs.")
        total = self.spent_by_input + inputs.cpu().bincount(minlength=len(self.spent_by_input))
        if (total > self._per_input).any():
            raise OverBudgetError(f"An input would pass its {self._per_input} queries.")
        self.spent_by_input = total
        return "per_input"
