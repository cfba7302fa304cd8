"""The iteration: a Gauss-Newton step under a Gaussian prior, then the network that gives the next prior."""

import torch
from torch import Tensor

from invscat.inversion.frequency_data import FrequencyData, subsample_frequencies
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.linearization import Linearization
from invscat.learning.models.universal.features import FeatureExtractor, GaussianPrior, StepFeatures
from invscat.learning.models.universal.network import PriorNetwork, apply_symmetry, invert_symmetry
from invscat.linalg.norms import compute_squared_norm

# Each step adds the frequencies up to this multiple of the highest so far, which avoids cycle skipping.
_FREQUENCY_RATIO = 1.6
_MAX_FREQUENCY_COUNT = 5
# This fraction of the misfit beyond the expected one counts as a systematic error of the linear model.
_LINEARIZATION_ERROR = 0.2
# The next forward solve resolves this fraction of the present misfit, which a step rarely undercuts.
_MISFIT_RESOLUTION = 0.3
# The first steps overshoot on the way from the empty domain, so they show neither convergence nor
# divergence. Empirical.
OVERSHOOT_STEP_COUNT = 3
# Above this misfit a reversal is part of leaving a local minimum, which needs full steps. Empirical.
_MAX_DAMPED_MISFIT = 0.3


class LearnedPriorSolver:
    """Iterates from the empty domain, for an isotropic 2D problem.

    Args:
        step_tolerance: it has converged once ‖δp‖ / ‖p‖ is below this, with all frequencies in use.
        damping: Kesten's rule. After n reversals of direction, δp is 1 / (1 + damping × n) of the predicted
            change. The network's own errors then average out, while a steady drift keeps its full steps.

    Attributes:
        prior: that of the next step; its mean is the image.
        features: those from which the network predicted `prior`.
        misfit: of the image before that step.
    """

    features: StepFeatures

    def __init__(
        self,
        network: PriorNetwork,
        problem: InverseProblem,
        step_tolerance: float = 0.0,
        damping: float = 0.0,
    ) -> None:
        zeros = problem.parameterization.create_zeros()
        self.prior = GaussianPrior(zeros, zeros)
        self.misfit = 1.0
        self.step_count = 0
        self._network = network
        self._step_tolerance = step_tolerance
        self._damping = damping
        self._problem = problem
        self._extractor = FeatureExtractor(problem)
        self._change = zeros
        self._max_frequency = problem.frequencies[0]
        self._reversal_count = 0

    @property
    def parameters(self) -> Tensor:
        return self.prior.mean

    def step(self) -> bool:
        """Advance `prior`, and return whether it has converged.

        Raises:
            ConvergenceError: if a forward solve fails. The solver is then unchanged.
        """
        linearization = self._linearize()
        prior_std = self.prior.std if self.step_count else None
        self.features = self._extractor.extract_features(
            linearization, prior_std, self._change, self.step_count
        )
        # Another orientation in each step keeps the network's own errors from adding up.
        mean, std = self._predict_prior(self.step_count)
        self._change = self._damp_change(mean - self.parameters)
        self.prior = GaussianPrior(self.parameters + self._change, std)
        self.misfit = linearization.misfit
        self.step_count += 1
        higher = [frequency for frequency in self._problem.frequencies if frequency > self._max_frequency]
        if higher:
            self._max_frequency = max(_FREQUENCY_RATIO * self._max_frequency, higher[0])
            return False
        return bool(self._change.norm() <= self._step_tolerance * self.parameters.norm())

    def _damp_change(self, change: Tensor) -> Tensor:
        is_near_convergence = self.step_count >= OVERSHOOT_STEP_COUNT and self.misfit < _MAX_DAMPED_MISFIT
        if is_near_convergence and (change * self._change).sum() < 0:
            self._reversal_count += 1
        return change / (1 + self._damping * self._reversal_count)

    @torch.no_grad()
    def _predict_prior(self, symmetry_index: int) -> GaussianPrior:
        """Return the network's prior for `features` in one orientation, within the bounds and the region."""
        images, scalars, amplitude = self.features
        prediction = self._network(apply_symmetry(images, symmetry_index)[None], scalars[None])
        mean, std = (
            amplitude * invert_symmetry(values[0], symmetry_index).to(self.parameters)
            for values in prediction
        )
        parameterization = self._problem.parameterization
        return GaussianPrior(parameterization.clamp_parameters(mean), std * parameterization.region_mask)

    def _linearize(self) -> Linearization:
        usable = [
            data for data in self._problem.frequency_data if data.medium.frequency <= self._max_frequency
        ]
        linearization = Linearization(
            subsample_frequencies(usable, _MAX_FREQUENCY_COUNT),
            self._problem.parameterization,
            self.parameters,
            misfit=_MISFIT_RESOLUTION * self.misfit,
        )
        squared_norms = map(compute_squared_norm, linearization.residuals)
        linearization.weights = list(
            map(_compute_weight, linearization.frequency_data, squared_norms, strict=True)
        )
        return linearization


def _compute_weight(data: FrequencyData, squared_residual_norm: float) -> float:
    """Return the inverse variance of a sample, with the error of the linear model."""
    excess_variance = max(squared_residual_norm / data.squared_norm - data.noise_model.total_error**2, 0)
    systematic_variance = data.noise_model.systematic_error**2 + _LINEARIZATION_ERROR**2 * excess_variance
    return 1 / data.compute_variance(systematic_variance)
