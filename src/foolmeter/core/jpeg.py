"""A real JPEG round trip, through Pillow."""

import io

import numpy as np
from PIL import Image
from torch import Tensor

from foolmeter.core.samples import to_stored, to_tensor


def jpeg(x: Tensor, quality: int) -> Tensor:
    """Compress and decode a batch of RGB or greyscale images. Gradients pass straight through."""
    decoded = []
    for pixels in to_stored(x.clamp(0, 1)).transpose(0, 2, 3, 1):
        with io.BytesIO() as file:
            Image.fromarray(pixels if x.shape[1] == 3 else pixels[..., 0]).save(
                file, "JPEG", quality=quality
            )
            decoded.append(np.atleast_3d(np.asarray(Image.open(file))))
    return to_tensor(np.stack(decoded)).permute(0, 3, 1, 2).to(x) + (x - x.detach())
