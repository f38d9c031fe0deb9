"""Compress images as JPEG files with Pillow, and decode them again."""

import io

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from foolmeter.core.domain import GREY_LEVELS
from foolmeter.core.spatial import in_parts
from foolmeter.core.threads import each


def jpeg(x: Tensor, quality: int) -> Tensor:
    """Compress and decode images ``(n, 1 or 3, height, width)`` on a scale of 0 to 1.

    The gradient is that of the identity.
    """

    def round_trip(pixels: np.ndarray) -> np.ndarray:
        with io.BytesIO() as file:
            image = Image.fromarray(pixels if x.shape[1] == 3 else pixels[..., 0])
            image.save(file, "JPEG", quality=quality)
            return np.atleast_3d(np.asarray(Image.open(file, formats=["JPEG"])))

    def to_bytes(part: Tensor) -> Tensor:
        return (
            part.mul(GREY_LEVELS)
            .round_()
            .clamp_(0, GREY_LEVELS)
            .byte()
            .permute(0, 2, 3, 1)
            .contiguous()
        )

    decoded = each(round_trip, list(in_parts(to_bytes, x.detach()).cpu().numpy()), x[0].numel())
    result = torch.from_numpy(np.stack(decoded)).permute(0, 3, 1, 2).to(x).div_(GREY_LEVELS)
    return result + (x - x.detach()) if x.requires_grad else result
