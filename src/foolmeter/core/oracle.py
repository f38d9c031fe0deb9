"""Answer an attacker's queries, within the access and the budgets that it has been given."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor

from foolmeter.core.meter import Answers, Meter, rows_per_call
from foolmeter.core.records import FAILED
from foolmeter.core.streams import seeded, stream

SCORES_KEPT = 8


class OverBudgetError(RuntimeError):
    """An attack asked for more than its budget or its access allows. Nothing was sent."""


class Oracle:
    """Answers one attack's queries, within its two budgets.

    A query is charged to the one-off budget or, given ``inputs``, to the audited input that each
    row names. Both caps are checked before anything is sent. Answers that an interrupted run paid
    for come from the journal. Failures are never kept there, so they are asked again.

    Args:
        meter: The way to the model.
        access: ``"labels"`` or ``"scores"``.
        queries: The cap on one-off queries.
        per_input: The cap on the queries about each input.
        clean: ``(inputs,)``, the model's decision on each clean input. It is never told to the
            attack, and only spares the meter a second call.

    Attributes:
        spent: The one-off queries made.
        spent_by_input: ``(inputs,)``, the queries made about each input.
        failures: How many one-off queries the model failed on.
        failed_by_input: ``(inputs,)``, whether it failed on any query about each input.
    """

    def __init__(
        self,
        meter: Meter,
        access: str,
        queries: int = 0,
        per_input: int = 0,
        clean: Tensor | None = None,
    ) -> None:
        self._meter, self._access, self._clean = meter, access, clean
        self._queries, self._per_input = queries, per_input
        self._calls = self.spent = self.failures = 0
        self.spent_by_input = torch.zeros(0 if clean is None else len(clean), dtype=torch.long)
        self.failed_by_input = self.spent_by_input.bool()

    @property
    def remaining(self) -> int:
        """The one-off queries that are left."""
        return self._queries - self.spent

    @property
    def remaining_by_input(self) -> Tensor:
        """The queries that are left for each input, as ``(inputs,)``."""
        return self._per_input - self.spent_by_input

    def labels(self, x: Tensor, inputs: Tensor | None = None) -> Tensor:
        """Return the model's class numbers ``(n,)``, with `FAILED` where it gave none."""

        def ask(rows: slice, phase: str) -> Tensor:
            return self._meter.decisions(x[rows], phase).labels[:, None]

        return self._table(x, inputs, ask).flatten().long()

    def scores(
        self, x: Tensor, n_classes: int, inputs: Tensor | None = None, focus: Tensor | None = None
    ) -> Answers:
        """Return the decisions with log-probabilities ``(n, n_classes)``, NaN for a failure.

        To keep the journal small, only the `SCORES_KEPT` best scores are told, and for each row
        that of the class in ``focus``. The others are minus infinity.
        """
        if self._access != "scores":
            raise OverBudgetError("This attacker sees labels only.")

        def ask(rows: slice, phase: str) -> Tensor:
            expected = None if inputs is None or self._clean is None else self._clean[inputs[rows]]
            labels, scores = self._meter.scores(x[rows], phase, expected)
            if scores is None:
                scores = x.new_full((len(labels), n_classes), torch.nan)
            columns = scores.topk(min(SCORES_KEPT, n_classes)).indices
            if focus is not None:
                columns = torch.cat([columns, focus[rows, None]], 1)
            return torch.cat([labels[:, None], columns, scores.gather(1, columns)], 1)

        table = self._table(x, inputs, ask)
        labels, (columns, values) = table[:, 0].long(), table[:, 1:].tensor_split(2, 1)
        scores = x.new_full((len(x), n_classes), -torch.inf).scatter_(1, columns.long(), values)
        return Answers(labels, scores.masked_fill_((labels == FAILED)[:, None], torch.nan))

    def _table(
        self, x: Tensor, inputs: Tensor | None, ask: Callable[[slice, str], Tensor]
    ) -> Tensor:
        """Return a row of float32 for each query, with the label first, as the journal keeps it."""
        phase, journal = self._charge(len(x), inputs), self._meter.journal
        size, tables = rows_per_call(x, 256), []
        for start in range(0, len(x), size):
            rows = slice(start, start + size)
            question = self._question(x[rows])
            if question in journal.answers:
                kept = bytearray(b64decode(journal.answers[question]))
                tables.append(torch.frombuffer(kept, dtype=torch.float32).view(len(x[rows]), -1))
                continue
            # A random model's draws follow from the question, so that a resumed run, which skips
            # the answered ones, goes on as an unbroken one would.
            with seeded(stream(question)) if self._meter.random else nullcontext():
                tables.append(table := ask(rows, phase).float().cpu())
            if not (journal.saw_failure and (failed := table[:, 0] == FAILED).any()):
                journal.enter(question=question, answer=b64encode(table.numpy().tobytes()).decode())
            elif inputs is None:
                self.failures += int(failed.sum())
            else:
                self.failed_by_input[inputs[rows].cpu()[failed]] = True
        return torch.cat(tables).to(x.device) if tables else x.new_empty(0, 1)

    def _question(self, x: Tensor) -> str:
        """Return the key under which the journal keeps this call's answers.

        It is made of sums of the values' bits along both axes, which cost far less than a full
        hash.
        """
        self._calls += 1
        bits = x.detach().flatten(1).view(torch.int32)
        sums = [bits.sum(axis, dtype=torch.int32).cpu().numpy() for axis in (0, 1)]
        return f"{self._calls}-{zlib.crc32(sums[0].data):08x}{zlib.crc32(sums[1].data):08x}"

    def _charge(self, count: int, inputs: Tensor | None) -> str:
        """Charge queries to their budget, or raise `OverBudgetError`. Return the ledger's phase."""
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
