"""Layers and helper functions that the EEG networks share."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from foolmeter.core.errors import InputError


class Network(nn.Module):
    """The base class of classifiers that use Keras' initial weights and max-norm constraints."""

    def max_norms(self) -> Iterable[tuple[Tensor, float]]:
        """List each constrained weight, with the largest L2 norm allowed for each of its rows."""
        return ()

    @torch.no_grad()
    def constrain(self) -> None:
        """Apply the max-norm limits. Call it after each optimiser step."""
        for weight, limit in self.max_norms():
            weight.renorm_(2, 0, limit)

    def initialise(self) -> None:
        """Give the layers Glorot-uniform weights and zero biases, as Keras does."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)


class FrontEnd(nn.Module):
    """A temporal convolution followed directly by a spatial one, so that the two can be merged."""

    def __init__(self, n_channels: int, maps: int, taps: int, bias: bool) -> None:
        super().__init__()
        self.temporal = nn.Conv2d(1, maps, (1, taps))
        self.spatial = nn.Conv2d(maps, maps, (n_channels, 1), bias=bias)

    def merged(self) -> tuple[Tensor, Tensor]:
        """Return the merged convolution's filters ``(maps, channels, taps)`` and biases."""
        assert self.temporal.bias is not None
        weights = torch.cat([self.temporal.weight[:, 0, 0], self.temporal.bias[:, None]], 1)
        both = self.spatial.weight[..., 0].transpose(1, 2) @ weights
        bias = both[..., -1].sum(1)
        return both[..., :-1], bias if self.spatial.bias is None else bias + self.spatial.bias


class HalfDropout(nn.Module):
    """Dropout at a rate of one half. Its mask comes from random bytes, which is much faster."""

    rng: torch.Generator | None = None

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64, device=x.device)
        words.random_(generator=self.rng)
        doubled = words.view(torch.uint8)[: x.numel()] & 2
        return x * doubled.to(x.dtype).as_strided(x.shape, torch.empty_like(x).stride())


def require_times(network: str, n_times: int, least: int) -> None:
    """Raise `InputError` if epochs of ``n_times`` samples are too short for the named network."""
    if n_times < least:
        raise InputError(
            f"{network} needs epochs of at least {least} samples, not {n_times}. Use a longer "
            "window or a higher sampling rate."
        )


def pool_mean(x: Tensor, size: int) -> Tensor:
    """Average the last axis in windows of ``size`` that do not overlap, dropping any remainder."""
    kept = x[..., : x.shape[-1] // size * size]
    return kept.unflatten(-1, (-1, size)) @ x.new_full((size,), 1 / size)


def batch_affine(
    norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Return the scale and shift ``(maps,)`` that ``norm`` applies in training mode.

    ``mean`` and ``variance`` are the batch's, over ``count`` values for each map. The running
    statistics of ``norm`` are updated with them.
    """
    assert norm.running_mean is not None and norm.running_var is not None and norm.momentum
    with torch.no_grad():
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * count / max(count - 1, 1), norm.momentum)
    return _affine(norm, mean, variance)


def running_affine(norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    """Return the scale and shift ``(maps,)`` that ``norm`` applies in eval mode."""
    assert norm.running_mean is not None and norm.running_var is not None
    return _affine(norm, norm.running_mean, norm.running_var)


def _affine(norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return scale, norm.bias - mean * scale
