"""Compute the standard deviation of a signal, which is the ``sd`` in which eps is written."""

from collections.abc import Iterable

import numpy as np
from torch import Tensor

# A trace that changes on fewer of its steps than this is a trigger channel, or is flat.
FEWEST_CHANGES = 0.2
# In the public EEG that we test on, no trace is over 9 times as large as the median one.
ARTEFACT_RATIO = 10
# The traces' means are part of the signal if their variance, between epochs and between channels
# in turn, is at most these multiples of the variance within traces.
SLOW_WAVES, CHANNEL_LEVELS = 1.0, 0.25


def signal_spread(batches: Iterable[Tensor]) -> float:
    """Return the standard deviation over all values, without what is clearly not the signal.

    A trace is one channel of one epoch. Traces that are flat or stepwise, as triggers are, and
    those over `ARTEFACT_RATIO` times the median trace are left out. The traces' means count only
    if they are small enough to be slow parts of the signal, and not offsets. On clean data the
    result is therefore the ordinary standard deviation.

    Args:
        batches: Epochs, as ``(n, channels, times)``.
    """
    means, variances, changes = np.concatenate([_describe(x) for x in batches], axis=1)
    kept = changes >= FEWEST_CHANGES
    if not kept.any():
        kept = variances > 0
    if not kept.any():
        return float(means.std())
    kept &= variances <= ARTEFACT_RATIO**2 * np.median(variances[kept])
    within = variances[kept].mean()
    levels = (means * kept).sum(0) / np.maximum(kept.sum(0), 1)
    between_epochs = np.square(means - levels)[kept].mean()
    between_channels = np.broadcast_to(levels, means.shape)[kept].var()
    slow = between_epochs if between_epochs <= SLOW_WAVES * within else 0
    steady = between_channels if between_channels <= CHANNEL_LEVELS * within else 0
    return float(np.sqrt(within + slow + steady))


def _describe(x: Tensor) -> np.ndarray:
    """Return each trace's mean, variance and share of changing steps, as ``(3, n, channels)``."""
    values = x.numpy()
    changes = np.count_nonzero(values[..., 1:] != values[..., :-1], axis=2)
    means = values.mean(2, dtype=np.float64)
    centred = values - means[..., None]
    variances = np.einsum("nct,nct->nc", centred, centred) / x.shape[2]
    return np.stack([means, variances, changes / max(x.shape[2] - 1, 1)])
