"""The only way to the audited model. `Meter` counts rows; `Oracle` adds an attacker's limits."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor

from foolmeter.core.errors import ModelError, UnreachableError
from foolmeter.core.journal import Journal
from foolmeter.core.keys import key_of
from foolmeter.core.records import FAILED
from foolmeter.core.streams import seeded, stream

VALUES_PER_CALL = 2**21
SCORES_KEPT = 8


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
        self,
        model: Callable[[Tensor], Answers],
        journal: Journal,
        batch_size: int = 64,
        random: bool = False,
    ) -> None:
        self._model, self.journal, self._batch_size = model, journal, batch_size
        self.random = random

    def ask(self, x: Tensor, phase: str, retry: bool = False) -> Answers:
        """Once the model has raised, rows go singly, so that one bad row spoils no others.

        ``retry`` also resends the batch that raised. Attacks cannot, as it would pass their caps.
        """
        parts: list[Answers] = []
        start = 0
        while start < len(x):
            part = x[start : start + rows_per_call(x, self._batch_size)]
            try:
                with self.journal.sending(phase, len(part)), torch.no_grad():
                    parts.append(self._model(part))
            except UnreachableError:
                raise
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
    row names. Both caps are checked before anything is sent. Answers that an interrupted run paid
    for come from the journal.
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

    @property
    def remaining_by_input(self) -> Tensor:
        return self._per_input - self.spent_by_input

    def labels(self, x: Tensor, inputs: Tensor | None = None) -> Tensor:
        """Class numbers, `FAILED` where the model gave none."""
        table = self._ask(x, inputs, lambda answers, rows: answers.labels[:, None])
        return table.flatten().long()

    def scores(
        self, x: Tensor, n_classes: int, inputs: Tensor | None = None, focus: Tensor | None = None
    ) -> Answers:
        """Labels with log-probabilities, which are NaN where the model failed.

        To keep the journal small, only the `SCORES_KEPT` best are told, and for each row that of
        the class in ``focus``. The others are minus infinity.
        """
        if self._access != "scores":
            raise OverBudgetError("This attacker sees labels only.")

        def best(answers: Answers, rows: slice) -> Tensor:
            scores = answers.scores
            if scores is None:
                scores = x.new_full((len(answers.labels), n_classes), torch.nan)
            columns = scores.topk(min(SCORES_KEPT, n_classes)).indices
            if focus is not None:
                columns = torch.cat([columns, focus[rows, None]], 1)
            return torch.cat([answers.labels[:, None], columns, scores.gather(1, columns)], 1)

        table = self._ask(x, inputs, best)
        labels, (columns, values) = table[:, 0].long(), table[:, 1:].tensor_split(2, 1)
        scores = x.new_full((len(x), n_classes), -torch.inf).scatter_(1, columns.long(), values)
        return Answers(labels, scores.masked_fill_((labels == FAILED)[:, None], torch.nan))

    def _ask(
        self, x: Tensor, inputs: Tensor | None, tabulate: Callable[[Answers, slice], Tensor]
    ) -> Tensor:
        """One row of float32 numbers for each input, which is also what the journal keeps."""
        phase, journal = self._charge(len(x), inputs), self._meter.journal
        size, tables = rows_per_call(x, 256), []
        for start in range(0, len(x), size):
            self._calls += 1
            part = x[rows := slice(start, start + size)]
            # Sums of the values' bits tell apart two runs' queries, at a tenth of a hash's cost.
            question = key_of(
                self._calls, part.flatten(1).view(torch.int32).sum(1, dtype=torch.int32)
            )
            if question in journal.answers:
                kept = bytearray(b64decode(journal.answers[question]))
                table = torch.frombuffer(kept, dtype=torch.float32).view(len(part), -1)
            else:
                # A random model's draws follow from the question, so that a resumed run, which
                # skips the answered ones, goes on as an unbroken one would.
                with seeded(stream(question)) if self._meter.random else nullcontext():
                    table = tabulate(self._meter.ask(part, phase), rows).float().cpu()
                journal.enter(question=question, answer=b64encode(table.numpy().tobytes()).decode())
            tables.append(table)
        return torch.cat(tables).to(x.device) if tables else x.new_empty(0, 1)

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
