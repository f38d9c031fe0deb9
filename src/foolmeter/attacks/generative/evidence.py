"""Find where a surrogate sees the evidence for its answer, to teach a generator where to aim."""

import torch
from torch import Tensor

from foolmeter.attacks.resources import Surrogate
from foolmeter.core import spatial
from foolmeter.core.distortion import TINY
from foolmeter.core.features import find_blocks, run_with_features
from foolmeter.core.losses import log_odds
from foolmeter.models.focused_generator import SALIENCY_SIDE
from foolmeter.runtime.devices import mixed_precision


class Evidence:
    """Gives a surrogate's class activation map for each training image, and remembers it.

    The map is Grad-CAM (Selvaraju et al. 2017) at the last block that gives feature maps. A
    surrogate that has none, such as a vision transformer, gives the size of its input gradient.
    """

    def __init__(self, surrogate: Surrogate, example: Tensor) -> None:
        self.surrogate = surrogate
        # A surrogate that crops would give a map of the crop, so its own resizing is bypassed.
        self.model, self.sides = surrogate.unresized or (surrogate.network, example.shape[2:])
        blocks = find_blocks(self.model, spatial.resize(example, self.sides))
        maps = [block for block in blocks if len(block.shape) == 3 and min(block.shape[1:]) > 1]
        self.block = maps[-1] if maps and maps[-1].depth > 0.5 else None
        self._known: dict[int, Tensor] = {}

    def __call__(self, x: Tensor, rows: list[int]) -> Tensor:
        """Return each region's share ``(n, 1, 12, 12)`` for the images ``x``, numbered ``rows``."""
        for row, image in zip(rows, x.split(1), strict=True):
            if row not in self._known:
                found = self._map(spatial.resize(image, self.sides)).nan_to_num(0.0, 0.0, 0.0)
                found = spatial.resize(found.clamp_min(0), [SALIENCY_SIDE] * 2)
                weights = (found / found.max().clamp_min(TINY)).square() + 1e-4
                self._known[row] = weights / weights.sum()
        return torch.cat([self._known[row] for row in rows])

    @torch.enable_grad()
    def _map(self, x: Tensor) -> Tensor:
        with mixed_precision(x):
            if self.block is None:
                x = maps = x.detach().requires_grad_()
                output = self.model(x)
            else:
                output, maps = run_with_features(self.model, self.block, x)
        scores = self.surrogate.read(output.float())
        odds = -log_odds(scores, scores.argmax(1)).sum()
        gradient = torch.autograd.grad(odds, maps)[0].float()
        if self.block is None:
            return gradient.abs().sum(1, keepdim=True)
        # Some networks, such as Swin, put the channels last.
        if maps.shape[1] == maps.shape[2] != maps.shape[3]:
            maps, gradient = maps.movedim(3, 1), gradient.movedim(3, 1)
        return (gradient.mean((2, 3), keepdim=True) * maps.detach().float()).sum(1, keepdim=True)
