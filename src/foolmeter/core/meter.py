"""Send inputs to the audited model, and count each one first. No query takes another way."""

import heapq
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from foolmeter.core.coarseness import is_coarse, is_rounded, two_best
from foolmeter.core.errors import ModelError, UnreachableError
from foolmeter.core.records import FAILED

VALUES_PER_CALL = 2**21
FEWEST_TO_BE_ROUNDED, FEWEST_TO_BE_FINE = 3, 24


class Answers(NamedTuple):
    """A model's answers to a batch.

    Attributes:
        labels: ``(n,)`` class numbers, with `FAILED` where the model gave none.
        scores: ``(n, classes)`` log-probabilities, if the model gives scores.
    """

    labels: Tensor
    scores: Tensor | None = None


Answerer = Callable[[Tensor], Answers]


class QueryLog(Protocol):
    """A record that counts queries, and keeps an attacker's answers for a resumed run."""

    answers: dict[str, str]
    saw_failure: bool

    def enter(self, **entry: Any) -> None: ...

    def sending(self, phase: str, rows: int) -> AbstractContextManager[None]: ...


def rows_per_call(x: Tensor, batch_size: int) -> int:
    """Return how many inputs like those of ``x`` fit into one call, up to ``batch_size``."""
    return max(1, min(batch_size, VALUES_PER_CALL // x.shape[1:].numel()))


class Meter:
    """Sends inputs to a model in batches, and enters each batch in the journal first.

    If the model raises on a batch, its rows are sent again one by one, so that a bad row spoils no
    others. Those are counted as retries, and later rows go singly too.

    Args:
        model: Gives labels, and scores if it has them. If its own decision takes a separate call,
            as an estimator's ``predict`` does, it offers that call as ``model.decide``.
        journal: Where the rows are counted.
        batch_size: The most rows in one call.
        random: Whether the model answers at random.
        scores_agree: Whether the largest score was the model's decision on every input checked.
        fine_scores: Whether the model has been seen to give scores that are not rounded.
    """

    def __init__(
        self,
        model: Answerer,
        journal: QueryLog,
        batch_size: int = 64,
        random: bool = False,
        scores_agree: bool = True,
        fine_scores: bool = False,
    ) -> None:
        self._model, self.journal, self._batch_size = model, journal, batch_size
        self._decide: Answerer | None = getattr(model, "decide", None)
        self.random, self._scores_agree, self.fine_scores = random, scores_agree, fine_scores

    def decisions(self, x: Tensor, phase: str) -> Answers:
        """Return the model's own decisions, with any scores that the same call gives.

        The rows are counted under ``phase``.
        """
        return self._send(self._decide or self._model, x, phase)

    def scores(self, x: Tensor, phase: str, expected: Tensor | None = None) -> Answers:
        """Return the model's scores with its decisions, and count the rows under ``phase``.

        Where decisions take a second call and have so far agreed with the scores, that call is
        made only for rows whose largest score is not the ``expected`` label.
        """
        labels, scores = self._send(self._model, x, phase)
        if self._decide is not None and (expected is not None or not self._scores_agree):
            doubtful = labels != FAILED
            if expected is not None and self._scores_agree:
                doubtful &= labels != expected
            labels[doubtful] = self._send(self._decide, x[doubtful], "decisions").labels
        return Answers(labels, scores)

    def _send(self, call: Answerer, x: Tensor, phase: str) -> Answers:
        parts: list[Answers] = []
        start = sent = 0
        while start < len(x):
            part = x[start : start + rows_per_call(x, self._batch_size)]
            counted_as, sent = "retries" if start < sent else phase, max(sent, start + len(part))
            try:
                with self.journal.sending(counted_as, len(part)), torch.no_grad():
                    parts.append(self._unless_degraded(call(part)))
            except UnreachableError:
                raise
            except ModelError:
                self._batch_size = 1
                if len(part) > 1:
                    continue
                parts.append(Answers(torch.tensor([FAILED])))
            start += len(part)
        answers = _joined(parts, x.device)
        self.journal.saw_failure |= FAILED in answers.labels.tolist()
        return answers

    def _unless_degraded(self, answers: Answers) -> Answers:
        """Count a call as failed if all its scores are rounded, although earlier ones were not."""
        labels, scores = answers
        if scores is None or len(labels) < FEWEST_TO_BE_ROUNDED:
            return answers
        if not self.fine_scores:
            enough = len(labels) >= FEWEST_TO_BE_FINE
            self.fine_scores = enough and not is_coarse(*two_best(scores)).any()
        elif all(is_rounded(*heapq.nlargest(2, row.tolist())) for row in scores):
            return Answers(torch.full_like(labels, FAILED), torch.full_like(scores, torch.nan))
        return answers


def _joined(parts: list[Answers], device: torch.device) -> Answers:
    """Join the answers of several calls, with NaN as the scores of a call that failed."""
    if len(parts) == 1:
        labels, scores = parts[0]
        return Answers(labels.to(device), None if scores is None else scores.to(device))
    labels = torch.cat([torch.empty(0).long(), *(part.labels.cpu() for part in parts)]).to(device)
    scored = [part.scores for part in parts if part.scores is not None]
    if not scored:
        return Answers(labels)
    gap = torch.full_like(scored[0][:1], torch.nan)
    filled = [gap.expand(len(p.labels), -1) if p.scores is None else p.scores for p in parts]
    return Answers(labels, torch.cat(filled).to(device))
