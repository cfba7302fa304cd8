"""The direct estimator's loss: the relative RMSE, plus the negative log-likelihood of its errors."""

import numpy as np
from torch import Tensor, nn

from invscat.learning.models.direct import DirectEstimator
from invscat.learning.training.batch import Batch
from invscat.learning.training.losses.terms import compute_gaussian_nll, compute_relative_rmse_loss

# In units of the parameters. Empirical: without a floor, the exact empty cells dominate the likelihood.
_MIN_STD = 0.004
# The standard deviation is trained on one scene in this many. Empirical: more cost time and gain little.
_STD_SUBSET_DIVISOR = 12
# Only the head for the standard deviation gets this term's gradient, so the weight hardly matters.
_LIKELIHOOD_WEIGHT = 0.01


class DirectObjective(nn.Module):
    def __init__(self, estimator: DirectEstimator) -> None:
        super().__init__()
        self.estimator = estimator

    def forward(
        self, batch: Batch, completed_fraction: float, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Return the loss and the mean relative RMSE."""
        estimator = self.estimator
        truth = batch.parameters
        encoded = estimator.encoder.encode_groups(batch.groups)
        std_count, subset_weight = batch.compute_subset_size(_STD_SUBSET_DIVISOR)
        images, log_std, _ = estimator.network(encoded, std_count)
        error = compute_relative_rmse_loss(images, truth, estimator).mean()
        clamped = images[:std_count].detach().float().clamp(estimator.lower, estimator.upper)
        # The floor shrinks with a weak scene's fields, as its errors do.
        amplitude = encoded.amplitude[:std_count].clamp_max(1).view(-1, *[1] * (truth.ndim - 1))
        squared_errors = (clamped - truth[:std_count]).square() + (_MIN_STD * amplitude) ** 2
        likelihood_loss = compute_gaussian_nll(log_std, squared_errors)
        return error + subset_weight * _LIKELIHOOD_WEIGHT * likelihood_loss, error.detach()
