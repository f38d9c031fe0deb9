"""How far an adversarial input lies from its original. Each function works input by input."""

import numpy as np
import torch
from torch import Tensor

from foolmeter.core.spatial import blur, in_parts, per_input

TINY = 1e-30


def l2(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x.flatten(1), dim=1)


def linf(x: Tensor) -> Tensor:
    return x.flatten(1).abs().amax(1)


def unit(x: Tensor) -> Tensor:
    """Each input scaled to an L2 norm of 1. One of zeros stays as it is."""
    return x / per_input(l2(x), x).clamp_min(TINY)


def dot(first: Tensor, second: Tensor) -> Tensor:
    return torch.linalg.vecdot(first.flatten(1), second.flatten(1))


def perpendicular(noise: Tensor, direction: Tensor) -> Tensor:
    """Gram-Schmidt: each row of ``noise``, less its part along that row of ``direction``."""
    direction = unit(direction)
    return noise - per_input(dot(noise, direction), noise) * direction


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """Structural similarity for a value range of 1, with an 11-tap Gaussian of width 1.5."""
    moments = torch.cat([first, second, first.square() + second.square(), first * second], dim=1)
    mean_a, mean_b, power, product = blur(moments, 11, 1.5).chunk(4, dim=1)
    joint, separate = mean_a * mean_b, mean_a.square() + mean_b.square()
    brightness = (2 * joint + 1e-4) / (separate + 1e-4)
    structure = (2 * (product - joint) + 9e-4) / (power - separate + 9e-4)
    return (brightness * structure).flatten(1).mean(1)


def measure(x: Tensor, adversarial: Tensor) -> dict[str, Tensor]:
    """L∞, L2, RMS and relative L2 (NaN for an input of zeros), and for images SSIM."""

    def norms(x: Tensor, adversarial: Tensor) -> Tensor:
        return torch.stack([linf(change := adversarial - x), l2(change), l2(x)], 1)

    peak, length, own = in_parts(norms, x, adversarial).unbind(1)
    sizes = {
        "linf": peak,
        "l2": length,
        "rms": length / x[0].numel() ** 0.5,
        "relative_l2": length / own.where(own > 0, torch.nan),
    }
    return sizes | ({"ssim": in_parts(ssim, x, adversarial)} if x.ndim == 4 else {})


def summarise(sizes: dict[str, np.ndarray]) -> dict[str, float]:
    """The mean of each column, and for images the mean PSNR of those that changed."""
    known = {name: values[np.isfinite(values)] for name, values in sizes.items()}
    means = {name: float(values.mean()) for name, values in known.items() if len(values)}
    if "ssim" in sizes and len(changed := sizes["rms"][sizes["rms"] > 0]):
        means["psnr"] = float(-20 * np.log10(changed).mean())
    return means
