"""Hold the state of a search on one batch: its budgets, its best results and why it stopped."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from foolmeter.attacks.resources import AttackerResources, Snapshot
from foolmeter.core.coarseness import is_coarse, two_best
from foolmeter.core.constraints import NORMS, Constraint
from foolmeter.core.losses import margin
from foolmeter.core.meter import rows_per_call
from foolmeter.core.oracle import Oracle
from foolmeter.core.records import FAILED
from foolmeter.core.rounding import SLACK
from foolmeter.core.spatial import per_input

CLEAN_VOTES, CONFIRMATIONS = 9, 3
MOST_TIES = 250
MOST_IDLE_CALLS = 1000
# A score can look rounded by chance, so an input's scores count as such only when this many do.
FEWEST_ROUNDED, ROUNDED_SHARE = 3, 0.02
Memory = dict[str, Tensor]


class Stop(IntEnum):
    """The reason why an input's search ended. A shard holds the name, in lower case."""

    BUDGET = 0
    FOOLED = 1
    FLAT_SCORES = 2
    NO_START = 3
    MODEL_ERROR = 4


class Reply(NamedTuple):
    """The model's answers about some rows.

    Attributes:
        labels: Its class numbers, with -1 where nothing was sent or the model failed.
        scores: Its log-probabilities, with a column for each class if the attack reads scores.
        fooled: Whether each answer is a success.
        margin: How far a wrong class, or the target, leads in log-probability. It rises towards
            success, and is NaN without scores.
    """

    labels: Tensor
    scores: Tensor
    fooled: Tensor
    margin: Tensor


class BudgetSpent(BaseException):
    """Ends a search that goes on asking although no input is active. No attack should catch it."""


class SearchState:
    """The means by which a search queries the model about one batch, and keeps its results.

    It begins by asking for the clean labels. An input is active until its budget is spent, it is
    given up, or it is fooled within its goal. Queries about other inputs are not sent.

    Attributes:
        x: The clean inputs, as ``(n, channels, times)`` or ``(n, channels, height, width)``.
        labels: ``(n,)``, the model's class number for each clean input.
        clean: The model's whole `Reply` about the clean inputs.
        constraint: The perturbations that are allowed.
        resources: The attacker's surrogates, generator and target class.
        rng: The source of random numbers. Use it, so that a resumed run asks the same questions.
        scored: Whether replies have scores.
        budget: The cap on the queries about each input.
        bound: ``(n,)``, each input's eps.
        goal: ``(n,)``, the size within which a success ends an input's search. At first it is eps.
        best: For each input, the smallest perturbation that fooled, or else a guess for the judge.
        smallest: ``(n,)``, the norm of that perturbation, or infinity if nothing has fooled.
        snapshot: The substitute that the attack's one-off queries trained, if any.
        memory: Tensors that an attack which ``remembers`` keeps from batch to batch.
    """

    def __init__(
        self,
        x: Tensor,
        oracle: Oracle,
        constraint: Constraint,
        resources: AttackerResources,
        rng: torch.Generator,
        *,
        scored: bool,
        needs_scores: bool,
        offers_attempts: bool,
        snapshot: Snapshot | None,
        memory: Memory,
        show: Callable[[float], None],
    ) -> None:
        self._needs_scores, self._offers_attempts, self._idle = needs_scores, offers_attempts, 0
        self.x, self.constraint, self.resources, self.rng = x, constraint, resources, rng
        self.scored, self._oracle, self._show = scored, oracle, show
        self.snapshot, self.memory = snapshot, memory
        self.budget = int(oracle.remaining_by_input.max())
        self.bound = constraint.radius(x).flatten()
        self.goal = self.bound.clone()
        self.best = torch.zeros_like(x)
        self.smallest = torch.full_like(self.bound, torch.inf)
        everyone = torch.arange(len(x), device=x.device)
        self.stop, self.fooled_at, self.ties, self._all_ties = x.new_zeros(4, len(x)).long()
        self._best_scores: list[tuple[np.ndarray, np.ndarray]] = []
        aim = None if resources.target is None else torch.full_like(everyone, resources.target)
        self.labels, scores = self._ask_clean(everyone, aim)
        self._focus = self.labels.clamp_min(0) if aim is None else aim
        self.clean = self._reply(everyone, self.labels, scores)
        self._last_margin = self.clean.margin.clone()
        self.smallest[self.clean.fooled], self.fooled_at[self.clean.fooled] = 0, 1
        self.stop[self.labels == FAILED] = Stop.MODEL_ERROR

    @property
    def left(self) -> Tensor:
        """``(n,)``, the queries that each input may still have. It is 0 for a finished one."""
        going = (self.stop == Stop.BUDGET) & (self.smallest > self.goal * (1 + 10 * SLACK))
        return self._oracle.remaining_by_input.to(going.device) * going

    def active(self) -> Tensor:
        """Return the rows of ``x`` that are still being searched."""
        left = self.left
        self._show(1 - float(left.sum()) / (self.budget * len(left)))
        return left.nonzero()[:, 0]

    def radius(self, rows: Tensor) -> Tensor:
        """Return the goal of these rows, in a shape that broadcasts against ``x[rows]``."""
        return per_input(self.goal[rows], self.x)

    def attempt(self, rows: Tensor, change: Tensor, radius: Tensor | None = None) -> Reply:
        """Ask the model about ``x[rows] + change``, which costs each of those rows one query.

        The change is first projected onto what is allowed: within the goal, or within ``radius``.
        """
        x = self._inputs(rows, change)
        sent = self.constraint.settle(
            x, change, self.radius(rows) if radius is None else per_input(radius, x)
        )
        if self._offers_attempts:
            self.offer(rows, sent - x)
        return self._candidates(rows, x, sent)

    def ask(self, rows: Tensor, change: Tensor) -> Reply:
        """Ask as `attempt` does, without the projection. Only a success within eps is a flip."""
        x = self._inputs(rows, change)
        return self._candidates(rows, x, self.constraint.domain.storable(x + change))

    def probe(self, rows: Tensor, sent: Tensor) -> Reply:
        """Ask about ``(rows, k, ...)`` whole inputs, to learn from. None counts as a success."""
        count = sent.shape[1]
        allowed = (torch.arange(count, device=rows.device) < self.left[rows, None]).flatten()
        inputs, sent = rows.repeat_interleave(count), sent.flatten(0, 1)
        labels = torch.full_like(inputs, FAILED)
        scores = sent.new_full((len(inputs), self.clean.scores.shape[1]), torch.nan)
        if sends := bool(allowed.any()):
            chosen = inputs[allowed]
            part = sent if len(chosen) == len(sent) else sent[allowed]
            labels[allowed], scores[allowed] = self._send(part, chosen, self._focus[chosen])
        self._idle = 0 if sends else self._idle + 1
        if self._idle > MOST_IDLE_CALLS and not self.left.any():
            raise BudgetSpent
        parts = (p.unflatten(0, (len(rows), count)) for p in self._reply(inputs, labels, scores))
        reply = Reply(*parts)
        if self.scored:
            self._count_ties(rows, reply.margin)
            self._best_scores.append((rows.cpu().numpy(), two_best(reply.scores)))
        return reply

    def portions(self, rows: Tensor, count: int) -> Iterator[int]:
        """Split ``count`` probes for each of these rows into portions that fill one call."""
        size = max(1, rows_per_call(self.x, 256) // max(len(rows), 1))
        for done in range(0, count, size):
            if not self.left[rows].any():
                return
            yield min(size, count - done)

    def offer(self, rows: Tensor, change: Tensor) -> None:
        """Record ``change`` as the guess to be judged, for those rows that nothing has fooled."""
        empty = self.smallest[rows].isinf()
        self.best[rows[empty]] = change[empty]

    def fools(self, labels: Tensor, inputs: Tensor | slice = slice(None)) -> Tensor:
        """Whether each of these answers about these inputs is a success."""
        if self.resources.target is not None:
            return labels == self.resources.target
        return (labels != self.labels[inputs]) & (labels != FAILED)

    def give_up(self, rows: Tensor, why: Stop) -> None:
        """End the search on these rows, for a reason that the report will give."""
        self.stop[rows] = why

    def endings(self) -> Tensor:
        """Return why the search ended on each input, as the values of `Stop`."""
        spent = self._oracle.spent_by_input.to(self.stop.device)
        flat = (2 * self._all_ties >= spent - 1) & (spent > 2)
        flat |= self._coarse_answers().to(spent.device) >= (ROUNDED_SHARE * spent).clamp_min(
            FEWEST_ROUNDED
        )
        flat &= self._needs_scores | (self.stop == Stop.NO_START)
        return self.stop.masked_fill(flat, Stop.FLAT_SCORES).masked_fill(
            self.fooled_at > 0, Stop.FOOLED
        )

    def _inputs(self, rows: Tensor, change: Tensor) -> Tensor:
        if (x := self.x[rows]).shape != change.shape:
            raise ValueError(
                f"it asked about a perturbation of shape {tuple(change.shape)} for inputs of shape "
                f"{tuple(x.shape)}"
            )
        return x

    def _coarse_answers(self) -> Tensor:
        """Return ``(n,)``, the number of answers about each input whose scores look rounded."""
        if not self._best_scores:
            return torch.zeros(len(self.x))
        inputs = np.concatenate([rows.repeat(pair.shape[2]) for rows, pair in self._best_scores])
        pairs = np.concatenate([pair.reshape(2, -1) for _, pair in self._best_scores], axis=1)
        return torch.from_numpy(np.bincount(inputs[is_coarse(*pairs)], minlength=len(self.x)))

    def _ask_clean(self, rows: Tensor, aim: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the labels and scores of the clean inputs.

        A model that answers at random is asked several times if the budget allows, and the
        commonest label is taken.
        """
        votes = (
            min(CLEAN_VOTES, 1 + 2 * (self.budget // 10)) if self.resources.answers_at_random else 1
        )
        labels, scores = zip(*(self._send(self.x, rows, aim) for _ in range(votes)), strict=True)
        commonest, vote = torch.stack(labels).mode(0)
        chosen_scores = torch.stack(scores)[vote, rows]
        return commonest, chosen_scores

    def _send(self, sent: Tensor, inputs: Tensor, focus: Tensor | None) -> tuple[Tensor, Tensor]:
        if not self.scored:
            return self._oracle.labels(sent, inputs), sent.new_empty(len(sent), 0)
        labels, scores = self._oracle.scores(sent, self.resources.n_classes, inputs, focus)
        assert scores is not None
        return labels, scores

    def _reply(self, inputs: Tensor, labels: Tensor, scores: Tensor) -> Reply:
        clean, target, fooled = (
            self.labels[inputs],
            self.resources.target,
            self.fools(labels, inputs),
        )
        if not self.scored:
            return Reply(labels, scores, fooled, scores.new_full((len(labels),), torch.nan))
        return Reply(labels, scores, fooled, margin(scores, clean.clamp_min(0), target))

    def _candidates(self, rows: Tensor, x: Tensor, sent: Tensor) -> Reply:
        """Query one perturbed input for each row, and keep those that fool."""
        reply = Reply(*(part[:, 0] for part in self.probe(rows, sent[:, None])))
        # A model that answers at random would otherwise end the search with a chance flip.
        for _ in range(CONFIRMATIONS if self.resources.answers_at_random else 0):
            hits = reply.fooled.clone()
            reply.fooled[hits] = self.probe(rows[hits], sent[hits, None]).fooled[:, 0]
        if reply.fooled.any():
            self._keep(rows[reply.fooled], sent[reply.fooled] - x[reply.fooled])
        return reply

    def _keep(self, rows: Tensor, change: Tensor) -> None:
        """Record perturbations that fooled, where they are the smallest so far."""
        size = NORMS[self.constraint.norm](change)
        better = size < self.smallest[rows]
        self.best[rows[better]], self.smallest[rows[better]] = change[better], size[better]
        first = rows[(size <= self.bound[rows] * (1 + 10 * SLACK)) & (self.fooled_at[rows] == 0)]
        self.fooled_at[first] = self._oracle.spent_by_input.to(rows.device)[first]

    def _count_ties(self, rows: Tensor, margins: Tensor) -> None:
        """Update ``ties``, the number of successive answers with exactly the same margin."""
        tied = margins == torch.cat([self._last_margin[rows, None], margins[:, :-1]], 1)
        self._last_margin[rows] = margins[:, -1]
        self._all_ties[rows] += tied.sum(1)
        self.ties[rows] = (self.ties[rows] + tied.sum(1)) * tied.all(1)
        if self._needs_scores:
            self.give_up(rows[self.ties[rows] >= MOST_TIES], Stop.FLAT_SCORES)
