"""The layers of the defences that need no training.

Each maps a batch to one of the same shape, and passes gradients. The random ones draw from torch's
global generator, as dropout does, so seeding that repeats them.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foolmeter.core import spatial
from foolmeter.core.jpeg import jpeg
from foolmeter.models.filtering import fft_length

SMALLEST_GROWTH, CANVAS_GROWTH = 1.037, 1.107
FILTER_ORDER = 4
LONGEST_AS_MATRIX = 1024


class JPEGLayer(nn.Module):
    """Compresses images as JPEG. Its gradient is that of the identity, which is known as BPDA."""

    def __init__(self, quality: int) -> None:
        super().__init__()
        self.quality = quality

    def forward(self, x: Tensor) -> Tensor:
        return jpeg(x, self.quality)


class RandomizationLayer(nn.Module):
    """Enlarges each image at random, and lays it anywhere on a grey canvas (Xie et al. 2018).

    The canvas is then brought to the image's own size, so that any model can take it.
    """

    def forward(self, x: Tensor) -> Tensor:
        sides = x.shape[2:]
        canvases = []
        for image, (growth, *places) in zip(
            x.split(1), torch.rand(len(x), 3).tolist(), strict=True
        ):
            factor = SMALLEST_GROWTH + growth * (CANVAS_GROWTH - SMALLEST_GROWTH)
            grown = [int(side * factor) for side in sides]
            padding = []
            for side, have, place in zip(sides[::-1], grown[::-1], places, strict=True):
                room = round(side * CANVAS_GROWTH) - have
                padding += [before := int(place * (room + 1)), room - before]
            canvases.append(F.pad(F.interpolate(image, grown), padding, value=0.5))
        return spatial.resize(torch.cat(canvases), sides)


class BandPassLayer(nn.Module):
    """Applies SciPy's zero-phase Butterworth filter to epochs of ``length`` samples.

    ``low``, ``high`` and ``sfreq`` are in Hz. Short epochs are multiplied by the filter's matrix.
    For long ones that matrix would be too large, so the epoch is extended as SciPy extends it, and
    its spectrum is multiplied by the filter's gain. The two ways differ only by the part of the
    impulse response that outlasts an epoch.
    """

    weights: Tensor

    def __init__(self, low: float, high: float, sfreq: float, length: int) -> None:
        from scipy.signal import butter, sosfiltfilt, sosfreqz

        super().__init__()
        edges, kind = ([low, high], "bandpass") if low else (high, "lowpass")
        sections = butter(FILTER_ORDER, edges, kind, fs=sfreq, output="sos")
        self.points = fft_length(3 * length - 2)
        if length <= LONGEST_AS_MATRIX:
            weights = sosfiltfilt(sections, np.eye(length), padlen=length - 1).copy()
        else:
            weights = abs(sosfreqz(sections, np.fft.rfftfreq(self.points), fs=1)[1]) ** 2
        self.register_buffer("weights", torch.tensor(weights).float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.weights.ndim == 2:
            return x @ self.weights.to(x.dtype)
        length, mirror = x.shape[-1], x.flip(-1)
        ends = 2 * x[..., :1] - mirror[..., :-1], 2 * x[..., -1:] - mirror[..., 1:]
        extended = F.pad(
            torch.cat([ends[0], x, ends[1]], -1), (0, self.points - 3 * length + 2), "replicate"
        )
        filtered = torch.fft.irfft(torch.fft.rfft(extended) * self.weights, self.points)
        return filtered[..., length - 1 : 2 * length - 1]


class RandomShiftLayer(nn.Module):
    """Rolls each epoch by up to ``most`` samples either way."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self.most = most

    def forward(self, x: Tensor) -> Tensor:
        return spatial.delay(x, torch.randint(-self.most, self.most + 1, (len(x),)))
