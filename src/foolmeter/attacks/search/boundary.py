"""With labels alone: find any input of another class, and bisect back to the boundary."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from foolmeter.attacks.search.hunt import Hunt, Stop
from foolmeter.core.spatial import per_input
from foolmeter.core.streams import gaussian_like

REAL_TRIES, NOISE_TRIES = 40, 10


def find_starts(
    hunt: Hunt, rows: Tensor, shape: Callable[[Tensor], Tensor] = lambda change: change
) -> None:
    """Put a perturbation that fools into ``hunt.best`` for each row, or give the row up.

    ``shape`` turns the step to another input into the perturbation to try.
    """
    for others, usable in _other_inputs(hunt, rows):
        waiting = hunt.smallest[rows].isinf() & (hunt.left[rows] > 0)
        if not waiting.any():
            break
        tried = waiting & usable
        change = shape(others[tried] - hunt.x[rows[tried]])
        hunt.ask(rows[tried], hunt.constraint.restrict(change) if len(change) else change)
    hunt.give_up(rows[hunt.smallest[rows].isinf() & (hunt.left[rows] > 0)], Stop.NO_START)


def _other_inputs(hunt: Hunt, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The nearest inputs whose labels are known to suit, then random real ones, then noise."""
    x, kit, labels = hunt.x[rows], hunt.kit, hunt.labels
    suit = labels != labels[rows, None] if kit.target is None else labels[None] == kit.target
    scale = hunt.x.std().clamp_min(1e-30)
    distances = torch.cdist(x.flatten(1) / scale, hunt.x.flatten(1) / scale)
    distances = distances.masked_fill(~suit | (labels < 0), torch.inf)
    for nearest, row in zip(
        *(part.T for part in distances.topk(min(3, len(labels)), largest=False)), strict=True
    ):
        yield hunt.x[row], nearest.isfinite()
    everyone = torch.ones_like(rows, dtype=torch.bool)
    unasked = [kit.audited] if len(kit.audited) > len(labels) else []
    sources = [data for data in (*unasked, kit.pool) if data is not None and len(data)]
    for data in sources:
        for position in torch.randperm(len(data), generator=hunt.rng)[: REAL_TRIES // len(sources)]:
            yield data.read([int(position)], tuple(x.shape[2:])).to(x).expand_as(x), everyone
    for number in range(NOISE_TRIES):
        yield x + 2 ** (number / 2 - 1) * scale * gaussian_like(x[:1], hunt.rng), everyone


def bisect(hunt: Hunt, rows: Tensor, path: Callable[[Tensor], Tensor], steps: int) -> Tensor:
    """The least place found on a path that fools at 1 and not at 0, shaped to broadcast."""
    high = per_input(torch.ones_like(hunt.bound[rows]), hunt.x)
    for step in range(1, steps + 1):
        if not hunt.left[rows].any():
            break
        middle = high - 0.5**step
        high = middle.where(per_input(hunt.ask(rows, path(middle)).fooled, high), high)
    return high


def along_ray(hunt: Hunt, rows: Tensor, change: Tensor, steps: int) -> Tensor:
    """Scale perturbations that fool down to the boundary."""
    return change * bisect(hunt, rows, lambda share: share * change, steps)
