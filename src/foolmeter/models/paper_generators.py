"""The published generators: GAP (Poursaeed et al. 2018) and WGAP (Santamaria-Pang et al.).

Each maps a batch in the data's units to a perturbation in the same units.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from foolmeter.core import spatial, wavelets
from foolmeter.core.distortion import TINY


class _Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class ResNetGenerator(nn.Sequential):
    """The papers' image-to-image network, for signals (``axes`` = 1) or images (``axes`` = 2).

    It downsamples twice, applies six residual blocks of 256 maps, and upsamples twice. The output
    has the input's shape, and values from -1 to 1.
    """

    def __init__(self, channels: int, axes: int) -> None:
        conv, norm = spatial.CONV[axes], spatial.BATCH_NORM[axes]

        def mirrored(before: int, after: int, size: int, bias: bool = False) -> nn.Module:
            return conv(before, after, size, padding=size // 2, padding_mode="reflect", bias=bias)

        def unit(layer: nn.Module, maps: int) -> list[nn.Module]:
            return [layer, norm(maps), nn.ReLU(inplace=True)]

        layers = unit(mirrored(channels, 64, 7), 64)
        for maps in (128, 256):
            layers += unit(conv(maps // 2, maps, 3, stride=2, padding=1, bias=False), maps)
        for _ in range(6):
            block = *unit(mirrored(256, 256, 3), 256), mirrored(256, 256, 3), norm(256)
            layers.append(_Residual(*block))
        for maps in (128, 64):
            up = spatial.CONV_TRANSPOSE[axes](2 * maps, maps, 3, 2, 1, output_padding=1, bias=False)
            layers += unit(up, maps)
        super().__init__(*layers, mirrored(64, channels, 7, bias=True), nn.Tanh())
        for name, weight in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(weight)
            else:
                nn.init.normal_(weight, mean=1.0 if weight.ndim == 1 else 0.0, std=0.02)

    def forward(self, input: Tensor) -> Tensor:
        # Reflection needs 2 samples a side at the bottleneck, and so 5 at the input.
        padded = spatial.fit_to(input, [max(side, 5) for side in input.shape[2:]])
        # The output is rounded up to a multiple of 4. Cutting the far end keeps it aligned.
        return spatial.fit_to(super().forward(padded), input.shape[2:])


class Standardised(nn.Module):
    """The base class of generators, which standardise each channel by a fixed mean and std."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], axes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).reshape(-1, *[1] * axes), persistent=False)
        self.register_buffer("std", torch.tensor(std).reshape(-1, *[1] * axes), persistent=False)

    def standardise(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


class PaperWGAP(Standardised):
    """WGAP, which replaces one level's wavelet details with the network's output."""

    def __init__(
        self, mean: Sequence[float], std: Sequence[float], axes: int, level: int, wavelet: str
    ) -> None:
        super().__init__(mean, std, axes)
        self.level, self.wavelet = level, wavelet
        self.body: nn.Module = ResNetGenerator(len(mean) * (2**axes - 1), axes)

    def forward(self, x: Tensor) -> Tensor:
        details = wavelets.decompose(self.standardise(x), self.level, self.wavelet).details[-1]
        change = {self.level: self.body(details) - details}
        return wavelets.from_details(change, x.shape, self.wavelet) * self.std


class PaperGAP(Standardised):
    """GAP, whose perturbation is scaled down in each channel to an L∞ norm of ``magnitude``.

    Without a magnitude this is the WGAP paper's GAP(ε), which is not rescaled. With
    ``universal_sides``, the network sees one fixed noise input of that size, so every input gets
    the same perturbation.
    """

    noise: Tensor | None

    def __init__(
        self,
        mean: Sequence[float],
        std: Sequence[float],
        axes: int,
        magnitude: float | None,
        universal_sides: Sequence[int] | None = None,
    ) -> None:
        super().__init__(mean, std, axes)
        self.magnitude = magnitude
        self.body = ResNetGenerator(len(mean), axes)
        noise = 255 * torch.rand(1, len(mean), *universal_sides) if universal_sides else None
        self.register_buffer("noise", noise)

    def forward(self, x: Tensor) -> Tensor:
        output = self.body(self.standardise(x) if self.noise is None else self.noise)
        output = spatial.resize(output, x.shape[2:]).expand_as(x)
        if self.magnitude is None:
            return output * self.std
        change = (output + 1) / 2 - self.mean if x.ndim == 4 else output * self.std
        peak = change.detach().abs().amax(spatial.trailing(x), keepdim=True)
        return change * (self.magnitude / peak.clamp_min(TINY)).clamp_max(1)
