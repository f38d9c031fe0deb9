"""The attacker's growing set of inputs with the model's labels, and how it is started."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, zip_longest

import torch
from torch import Tensor

from foolmeter.attacks.base import Kit
from foolmeter.core.domain import GREY_LEVELS
from foolmeter.core.errors import AttackError
from foolmeter.core.oracle import FAILED, Oracle
from foolmeter.core.samples import Rows, Samples
from foolmeter.core.spatial import resize
from foolmeter.data.splits import shuffled

SEARCH_BATCH = 16
FEWEST_PER_CLASS = 20


@dataclass(frozen=True)
class Labelled:
    """Inputs, in the form that the substitute keeps. Any that the model failed on are dropped."""

    x: Tensor
    y: Tensor

    def __len__(self) -> int:
        return len(self.y)

    def __add__(self, other: "Labelled") -> "Labelled":
        return _joined([self, other])

    def take(self, rows: Tensor) -> "Labelled":
        return Labelled(self.x[rows], self.y[rows])

    def balanced(self) -> "Labelled":
        """Cut every class down to the rarest one's count, as the paper does, but not below 20."""
        members = [(self.y == label).nonzero()[:, 0] for label in self.y.unique()]
        each = max(min(len(rows) for rows in members), FEWEST_PER_CLASS)
        return self.take(torch.cat([rows[:each] for rows in members]))


@dataclass(frozen=True)
class Labeller:
    """Puts inputs to the oracle, and keeps of each what ``encode`` makes of it."""

    kit: Kit
    oracle: Oracle
    encode: Callable[[Tensor], Tensor]

    def real(self, data: Samples, positions: Rows) -> Labelled:
        """Ask about real inputs exactly as they are held."""
        chosen = data.take(positions)
        batches = (chosen.read(batch).to(self.kit.device) for batch in chosen.batches())
        return _joined([_answered(self.encode(x), self.oracle.labels(x)) for x in batches])

    def made(self, x: Tensor) -> Labelled:
        """Ask about synthetic inputs. Images go as 8-bit ones of the data's own size."""
        audited, parts = self.kit.audited, []
        if not audited.domain.is_image:
            return _answered(self.encode(x), self.oracle.labels(x))
        for part in x.clamp(0, 1).split(SEARCH_BATCH):
            sent = (resize(part, audited.shape[1:]) * GREY_LEVELS).round() / GREY_LEVELS
            parts.append(_answered(self.encode(part), self.oracle.labels(sent)))
        return _joined(parts)

    def first_set(self, count: int, rng: torch.Generator) -> Labelled:
        """Label ``count`` of the pool. If that shows one class, try other real inputs."""
        pool, audited, oracle = self.kit.pool, self.kit.audited, self.oracle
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
    return Labelled(torch.cat([part.x for part in parts]), torch.cat([part.y for part in parts]))


def _answered(x: Tensor, y: Tensor) -> Labelled:
    return Labelled(x, y).take(y != FAILED)
