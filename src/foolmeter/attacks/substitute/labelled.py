"""Ask the model to label inputs, and collect them as the substitute's training set."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, zip_longest

import torch
from torch import Tensor

from foolmeter.attacks.resources import AttackerResources
from foolmeter.core.errors import AttackError
from foolmeter.core.meter import Answers
from foolmeter.core.oracle import Oracle
from foolmeter.core.records import FAILED, Rows
from foolmeter.core.samples import Samples
from foolmeter.core.spatial import resize
from foolmeter.data.splits import shuffled

SEARCH_BATCH = 16
FEWEST_PER_CLASS = 20


@dataclass(frozen=True)
class Labelled:
    """Inputs in the form that the substitute trains on, with the model's answers.

    ``y`` holds class numbers ``(n,)``. ``scores`` holds log-probabilities ``(n, classes)``, if the
    attacker sees them.
    """

    x: Tensor
    y: Tensor
    scores: Tensor | None = None

    @classmethod
    def answered(cls, x: Tensor, answers: Answers) -> "Labelled":
        """Pair inputs with their answers, leaving out those on which the model failed."""
        return cls(x, *answers).take(answers.labels != FAILED)

    def __len__(self) -> int:
        return len(self.y)

    def __add__(self, other: "Labelled") -> "Labelled":
        return _joined([self, other])

    def take(self, rows: Tensor) -> "Labelled":
        return Labelled(
            self.x[rows], self.y[rows], None if self.scores is None else self.scores[rows]
        )

    def balanced(self, most: int | None = None) -> "Labelled":
        """Cut every class to the size of the rarest, as the paper does, but not below 20 inputs."""
        members = [(self.y == label).nonzero()[:, 0] for label in self.y.unique()]
        each = max(min(len(rows) for rows in members), FEWEST_PER_CLASS)
        return self.take(torch.cat([rows[:each][:most] for rows in members]))


@dataclass(frozen=True)
class Labeller:
    """Sends inputs to the oracle, and stores each in the form that ``encode`` gives it."""

    resources: AttackerResources
    oracle: Oracle
    encode: Callable[[Tensor], Tensor]
    reads_scores: bool = False

    def _ask(self, kept: Tensor, sent: Tensor) -> Labelled:
        oracle, n_classes = self.oracle, self.resources.n_classes
        answers = (
            oracle.scores(sent, n_classes) if self.reads_scores else Answers(oracle.labels(sent))
        )
        return Labelled.answered(self.encode(kept), answers)

    def real(self, data: Samples, positions: Rows) -> Labelled:
        """Ask about real inputs exactly as they are held."""
        chosen = data.take(positions)
        batches = (chosen.read(batch).to(self.resources.device) for batch in chosen.batches())
        return _joined([self._ask(x, x) for x in batches])

    def made(self, x: Tensor) -> Labelled:
        """Ask about synthetic inputs. Images are first rounded to 8 bits at the data's own size."""
        audited, parts = self.resources.audited, []
        if not audited.domain.is_image:
            return self._ask(x, x)
        for part in x.clamp(0, 1).split(SEARCH_BATCH):
            parts.append(self._ask(part, audited.domain.storable(resize(part, audited.shape[1:]))))
        return _joined(parts)

    def first_set(self, count: int, rng: torch.Generator) -> Labelled:
        """Label ``count`` inputs of the pool, and then further real inputs until two classes occur.

        It raises `AttackError` if the budget or the inputs run out first.
        """
        pool, audited, oracle = self.resources.pool, self.resources.audited, self.oracle
        assert pool is not None
        order = shuffled(len(pool), rng)
        known = self.real(pool, order[:count])
        searches = [_pieces(audited, shuffled(len(audited), rng)), _pieces(pool, order[count:])]
        for data, positions in filter(None, chain.from_iterable(zip_longest(*searches))):
            if len(known.y.unique()) > 1 or not oracle.remaining:
                break
            known += self.real(data, positions[: oracle.remaining])
        if len(known.y.unique()) < 2:
            what = "gave one class to" if len(known) else "failed on"
            raise AttackError(
                f"the model {what} all {oracle.spent} real inputs that it was asked about, so "
                "there was no boundary to learn"
            )
        return known


def _pieces(data: Samples, rows: Rows) -> list[tuple[Samples, Rows]]:
    return [(data, rows[at : at + SEARCH_BATCH]) for at in range(0, len(rows), SEARCH_BATCH)]


def _joined(parts: list[Labelled]) -> Labelled:
    x, y = torch.cat([part.x for part in parts]), torch.cat([part.y for part in parts])
    scores = [part.scores for part in parts if part.scores is not None]
    return Labelled(x, y, torch.cat(scores) if scores else None)
