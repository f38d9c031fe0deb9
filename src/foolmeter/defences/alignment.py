"""Apply Euclidean alignment (He and Wu 2020) without being told whose epoch each one is."""

import numpy as np
import torch
from torch import Tensor, nn

from foolmeter.core.samples import Samples
from foolmeter.models.covariance import matrix_power, mean_covariance

RIDGE = 1e-3


class Alignment(nn.Module):
    """Whitens an epoch by the mean covariance of whichever training subject explains it best.

    The result keeps the data's overall scale.
    """

    whiteners: Tensor
    log_volumes: Tensor
    scale: Tensor

    def __init__(self, channels: int, subjects: int) -> None:
        super().__init__()
        self.register_buffer("whiteners", torch.zeros(subjects, channels, channels))
        self.register_buffer("log_volumes", torch.zeros(subjects))
        self.register_buffer("scale", torch.ones(()))

    def calibrate(self, data: Samples) -> None:
        """Fit a whitening matrix to the epochs of each subject in ``data``."""
        self.scale.fill_(data.std)
        groups = np.zeros(len(data)) if data.subjects is None else data.subjects
        for number, subject in enumerate(np.unique(groups)):
            covariance = mean_covariance(data.read(np.flatnonzero(groups == subject)) / data.std)
            covariance = covariance / data.shape[1] + RIDGE * torch.eye(data.shape[0])
            self.whiteners[number] = matrix_power(covariance, -0.5)
            self.log_volumes[number] = covariance.logdet()

    def forward(self, x: Tensor) -> Tensor:
        unit = x.detach() / self.scale
        covariances, precisions = unit @ unit.mT / x.shape[2], self.whiteners @ self.whiteners
        misfit = covariances.flatten(1) @ precisions.flatten(1).T + self.log_volumes
        return self.whiteners[misfit.argmin(1)] @ x
