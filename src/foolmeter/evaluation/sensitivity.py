"""Measure at which electrodes and frequencies a small change moves the model most."""

import torch
from torch import Tensor

from foolmeter.attacks.ascent import ONE_STEP, Goal
from foolmeter.core.constraints import Constraint
from foolmeter.core.distortion import TINY, unit
from foolmeter.core.records import Arrays
from foolmeter.core.streams import stream

MOST_INPUTS, MOST_FREQUENCIES = 128, 256


def sensitivity(goal: Goal, x: Tensor, constraint: Constraint) -> Arrays:
    """Return each channel's and each frequency's share of the gradient of epochs ``x``.

    Every epoch counts alike. A channel's share is that of the gradient's absolute values, which is
    its share of what an L∞ attack gains. A frequency's share is that of the gradient's power.
    """
    gradient = ONE_STEP.gradient([goal], x, torch.zeros_like(x), constraint, stream("sensitivity"))
    gradient = unit(gradient / gradient.abs().amax((1, 2), keepdim=True).clamp_min(TINY)).cpu()
    by_channel, power = (
        gradient.abs().sum((0, 2)),
        torch.fft.rfft(gradient).abs().square().sum((0, 1)),
    )
    cycles, bins = torch.fft.rfftfreq(x.shape[2]), min(len(power), MOST_FREQUENCIES)
    power = torch.stack([part.sum() for part in power.tensor_split(bins)])
    return {
        "by_channel": (by_channel / by_channel.sum().clamp_min(TINY)).numpy(),
        "by_frequency": (power / power.sum().clamp_min(TINY)).numpy(),
        "cycles_per_sample": torch.stack(
            [part.mean() for part in cycles.tensor_split(bins)]
        ).numpy(),
    }
