"""Convert batches of images, of shape ``(n, channels, height, width)`` on 0-1, as Pillow would."""

import torch
from torch import Tensor

from foolmeter.core.domain import GREY_LEVELS
from foolmeter.core.spatial import per_channel

LUMA = (19595, 38470, 7471)  # Pillow's weights for red, green and blue, in 65536ths
GRID_TOLERANCE = 1e-4  # in grey levels; float32 errs by up to 2e-5


def _is_8_bit(x: Tensor) -> Tensor:
    """Say for each image whether an 8-bit file could hold it. The result has shape ``(n,)``."""
    levels = x.detach().flatten(1) * GREY_LEVELS
    return levels.round().clamp_(0, GREY_LEVELS).sub_(levels).abs_().amax(1) < GRID_TOLERANCE


def with_channels(x: Tensor, channels: int | None) -> Tensor:
    """Convert images to grey (1 channel) or RGB (3). None leaves any batch as it is.

    An 8-bit image gets exactly the values of Pillow's ``convert("L")``. Other images are not
    rounded, so an attack's small probes survive, and the gradient ignores the rounding.
    """
    if channels is None or x.shape[1] == channels:
        return x
    if channels == 3:
        return x.expand(-1, 3, -1, -1)
    weights = per_channel(x.new_tensor(LUMA), x) / 2**16
    grey = (x * weights).sum(1, keepdim=True)
    levels = ((x.detach() * GREY_LEVELS).round() * weights).sum(1, keepdim=True)
    rounded = (levels + 0.5).floor() / GREY_LEVELS + (grey - grey.detach())
    return torch.where(_is_8_bit(x)[:, None, None, None], rounded, grey)
