"""RayS (Chen and Gu 2020), which searches over the signs of the perturbation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from foolmeter.attacks.search.attack import Search
from foolmeter.attacks.search.boundary import along_ray, find_starts
from foolmeter.attacks.search.state import SearchState
from foolmeter.core.distortion import linf
from foolmeter.core.spatial import per_input

FIRST_BISECTIONS, BISECTIONS = 10, 7


def _to_corner(change: Tensor) -> Tensor:
    """Give every value of each perturbation its largest magnitude, keeping the signs."""
    return (2.0 * (change >= 0) - 1) * per_input(linf(change), change)


def _blocks(size: int) -> Iterator[slice]:
    """Yield the whole of ``size`` values, its halves, and so on down to single values, for ever."""
    while True:
        for depth in range(math.ceil(math.log2(size)) + 1):
            length = math.ceil(size / 2**depth)
            yield from (slice(start, start + length) for start in range(0, size, length))


@dataclass(kw_only=True)
class RayS(Search):
    """Search over sign patterns with labels alone, flipping ever smaller blocks of signs.

    A flip is kept if the boundary is nearer along the new direction. The first signs point to a
    real input of another class. The method is that of Chen and Gu (2020), "RayS: a ray searching
    method for hard-label adversarial attack".
    """

    def search(self, state: SearchState) -> None:
        if self.minimise:
            state.goal.zero_()
        find_starts(state, state.active(), _to_corner)
        rays, restrict = _to_corner(state.best), state.constraint.restrict

        def shorten(rows: Tensor, tried: Tensor, steps: int) -> None:
            if len(rows):
                allowed = restrict(tried)
                share = linf(along_ray(state, rows, allowed, steps)) / linf(allowed)
                rays[rows] = tried * per_input(share, tried)

        shorten(rows := state.active(), rays[rows], FIRST_BISECTIONS)
        for block in _blocks(state.x[0].numel()):
            if not len(rows := state.active()):
                return
            tried = rays[rows]
            tried.flatten(1)[:, block] *= -1
            fooled = state.ask(rows, restrict(tried)).fooled
            shorten(rows[fooled], tried[fooled], BISECTIONS)
