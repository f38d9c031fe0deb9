"""Measure the size of perturbations. Each function treats the inputs of a batch separately."""

import numpy as np
import torch
from torch import Tensor

from foolmeter.core.spatial import blur, in_parts, per_input

TINY = 1e-30


def l2(x: Tensor) -> Tensor:
    """Return the L2 norm ``(n,)`` of each input in a batch."""
    return torch.linalg.vector_norm(x.flatten(1), dim=1)


def linf(x: Tensor) -> Tensor:
    """Return the largest absolute value ``(n,)`` of each input in a batch."""
    return x.flatten(1).abs().amax(1)


def unit(x: Tensor) -> Tensor:
    """Scale each input to an L2 norm of 1. An input of zeros stays as it is."""
    return x / per_input(l2(x), x).clamp_min(TINY)


def dot(first: Tensor, second: Tensor) -> Tensor:
    """Return the dot product ``(n,)`` of each pair of inputs."""
    return torch.linalg.vecdot(first.flatten(1), second.flatten(1))


def perpendicular(noise: Tensor, direction: Tensor) -> Tensor:
    """Remove from each row of ``noise`` its component along that row of ``direction``."""
    direction = unit(direction)
    return noise - per_input(dot(noise, direction), noise) * direction


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """Return the structural similarity ``(n,)`` of two batches of images on a scale of 0 to 1.

    The window is a Gaussian of 11 taps, with a standard deviation of 1.5 pixels.
    """
    moments = torch.cat([first, second, first.square() + second.square(), first * second], dim=1)
    mean_a, mean_b, power, product = blur(moments, 11, 1.5).chunk(4, dim=1)
    joint, separate = mean_a * mean_b, mean_a.square() + mean_b.square()
    brightness = (2 * joint + 1e-4) / (separate + 1e-4)
    structure = (2 * (product - joint) + 9e-4) / (power - separate + 9e-4)
    return (brightness * structure).flatten(1).mean(1)


def measure(x: Tensor, adversarial: Tensor, with_ssim: bool = True) -> dict[str, Tensor]:
    """Return each perturbation's ``linf``, ``l2``, ``rms`` and ``relative_l2``, each as ``(n,)``.

    The first three are in the data's unit. The last is NaN for an input of zeros. Images also get
    ``ssim`` unless that is turned off, as it can take longer than a small model does.
    """

    def norms(x: Tensor, adversarial: Tensor) -> Tensor:
        return torch.stack([linf(change := adversarial - x), l2(change), l2(x)], 1)

    peak, length, own = in_parts(norms, x, adversarial).unbind(1)
    sizes = {
        "linf": peak,
        "l2": length,
        "rms": length / x[0].numel() ** 0.5,
        "relative_l2": length / own.where(own > 0, torch.nan),
    }
    return sizes | ({"ssim": in_parts(ssim, x, adversarial)} if x.ndim == 4 and with_ssim else {})


def summarise(sizes: dict[str, np.ndarray]) -> dict[str, float]:
    """Return the mean of each of `measure`'s results, and the changed images' mean PSNR in dB."""
    known = {name: values[np.isfinite(values)] for name, values in sizes.items()}
    means = {name: float(values.mean()) for name, values in known.items() if len(values)}
    if "ssim" in sizes and len(changed := sizes["rms"][sizes["rms"] > 0]):
        means["psnr"] = float(-20 * np.log10(changed).mean())
    return means
