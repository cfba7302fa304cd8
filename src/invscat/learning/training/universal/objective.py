"""The loss of one step. No gradient passes through the physics or from one step to the next."""

import numpy as np
import torch
from torch import Tensor, nn

from invscat.learning.models.universal.features import LOWER_BOUNDS, REGION
from invscat.learning.models.universal.network import PriorNetwork
from invscat.learning.training.universal.samples import StepSamples

# This fraction of a violation of the bounds stays in the loss, so that a clamped cell keeps a gradient.
_BOUND_LEAKAGE = 0.1
# The logarithm of the error favors sharpening good images over moving failed ones. This bounds its slope.
_ERROR_OFFSET = 0.1
_LIKELIHOOD_WEIGHT = 0.12
# The standard deviation is this multiple of the mean absolute error, plus the floor, over the amplitude.
# A prior that is wider than the error lets the data correct the image. Empirical.
_STD_PER_ABSOLUTE_ERROR = 1.8
_MIN_ABSOLUTE_ERROR = 2e-3


class PriorObjective(nn.Module):
    """The logarithm of the mean's relative error, plus its Laplace likelihood under the deviation."""

    def __init__(self, network: PriorNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, batch: StepSamples, completed_fraction: float, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Return the loss and the mean relative error."""
        mean, std = self.network(batch.images, batch.scalars)
        region = batch.images[:, REGION]
        bounded = torch.maximum(mean, batch.scalars[:, LOWER_BOUNDS, None, None])
        differences = (bounded.lerp(mean, _BOUND_LEAKAGE) - batch.targets) * region
        # An error of the permittivity matters less where it is high, as for the refractive index.
        permittivity_ratios = 1 + batch.amplitudes[:, None, None, None] * batch.targets[:, :1].clamp_min(0)
        weights = permittivity_ratios.rsqrt()
        errors = (weights * differences).flatten(1).norm(dim=1) / (weights * batch.targets).flatten(1).norm(
            dim=1
        )
        scaled_errors = _STD_PER_ABSOLUTE_ERROR * (differences.detach().abs() + _MIN_ABSOLUTE_ERROR) / std
        negative_log_likelihood = ((scaled_errors + std.log()) * region).mean()
        loss = (errors + _ERROR_OFFSET).log().mean() + _LIKELIHOOD_WEIGHT * negative_log_likelihood
        return loss, errors.detach().mean()
