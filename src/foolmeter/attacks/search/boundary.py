"""Find a perturbation that fools, and bisect it back to the boundary, with labels alone."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from foolmeter.attacks.search.state import SearchState, Stop
from foolmeter.core.spatial import per_input
from foolmeter.core.streams import gaussian_like

REAL_TRIES, NOISE_TRIES = 40, 10


def find_starts(
    state: SearchState, rows: Tensor, shape: Callable[[Tensor], Tensor] = lambda change: change
) -> None:
    """Put a perturbation that fools into ``state.best`` for each row, or give the row up.

    ``shape`` turns the step to another input into the perturbation to try.
    """
    for others, usable in _other_inputs(state, rows):
        waiting = state.smallest[rows].isinf() & (state.left[rows] > 0)
        if not waiting.any():
            break
        tried = waiting & usable
        change = shape(others[tried] - state.x[rows[tried]])
        state.ask(rows[tried], state.constraint.restrict(change) if len(change) else change)
    state.give_up(rows[state.smallest[rows].isinf() & (state.left[rows] > 0)], Stop.NO_START)


def _other_inputs(state: SearchState, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield candidate starts in the shape of ``state.x[rows]``, with the rows that each suits.

    The nearest inputs that are known to have a suitable label come first, then random real inputs,
    and then noise of growing size.
    """
    x, resources, labels = state.x[rows], state.resources, state.labels
    suit = (
        labels != labels[rows, None]
        if resources.target is None
        else labels[None] == resources.target
    )
    scale = state.x.std().clamp_min(1e-30)
    distances = torch.cdist(x.flatten(1) / scale, state.x.flatten(1) / scale)
    distances = distances.masked_fill(~suit | (labels < 0), torch.inf)
    for nearest, row in zip(
        *(part.T for part in distances.topk(min(3, len(labels)), largest=False)), strict=True
    ):
        yield state.x[row], nearest.isfinite()
    everyone = torch.ones_like(rows, dtype=torch.bool)
    unasked = [resources.audited] if len(resources.audited) > len(labels) else []
    sources = [data for data in (*unasked, resources.pool) if data is not None and len(data)]
    for data in sources:
        for position in torch.randperm(len(data), generator=state.rng)[
            : REAL_TRIES // len(sources)
        ]:
            yield data.read([int(position)], tuple(x.shape[2:])).to(x).expand_as(x), everyone
    for number in range(NOISE_TRIES):
        yield x + 2 ** (number / 2 - 1) * scale * gaussian_like(x[:1], state.rng), everyone


def bisect(
    state: SearchState, rows: Tensor, path: Callable[[Tensor], Tensor], steps: int
) -> Tensor:
    """Return the least share, from 0 to 1, at which each row's ``path`` is found to fool.

    ``path`` maps shares to perturbations, and must fool at 1 and not at 0. The shares are shaped to
    broadcast against ``state.x[rows]``. Each of the ``steps`` costs a row one query.
    """
    high = per_input(torch.ones_like(state.bound[rows]), state.x)
    for step in range(1, steps + 1):
        if not state.left[rows].any():
            break
        middle = high - 0.5**step
        high = middle.where(per_input(state.ask(rows, path(middle)).fooled, high), high)
    return high


def along_ray(state: SearchState, rows: Tensor, change: Tensor, steps: int) -> Tensor:
    """Scale down perturbations that fool until they just reach the boundary, and return them."""
    return change * bisect(state, rows, lambda share: share * change, steps)
