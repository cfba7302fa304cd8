"""The network's input: one Gauss-Newton step, as images and numbers that do not depend on the rig's layout.

Images are divided by the contrast's typical magnitude, the amplitude. The constants that shift and scale a
feature bring it to about zero mean and unit variance over the training problems.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from invscat.inversion.gaussian_prior import GaussianMixtureFilter, solve_map_step
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.linearization import Linearization
from invscat.inversion.parameterization import estimate_contrast_scale
from invscat.linalg.norms import compute_squared_norm

# The channels of `StepFeatures.images`. A pair is for the permittivity and the conductivity.
MEAN = slice(0, 2)
UPDATE = slice(2, 4)
FLAT_UPDATE = slice(4, 6)
REGION = slice(13, 14)
IMAGE_COUNT = 14
# The entries of `StepFeatures.scalars`.
LOWER_BOUNDS = slice(0, 2)
SCALAR_COUNT = 15

# The errors of an image are mostly a cell wide, with some wider ones: (blur in cells, share of the variance).
_PRIOR_CORRELATION = ((0.8, 0.85), (3.5, 0.15))
# The (relative tolerance, iterations) of conjugate gradients. Later steps make up for the truncation.
_UPDATE_CG_LIMITS = (0.02, 16)
_FLAT_UPDATE_CG_LIMITS = (0.05, 7)
# The flat prior's width, as a multiple of the steepest-descent step that best reduces the misfit. Empirical.
_FLAT_STD_RATIO = 1.4
# Before the network has given a prior, the conductivity has this fraction of the permittivity's width.
_INITIAL_CONDUCTIVITY_STD_RATIO = 0.5
# The floor keeps the noise of an almost empty image from being scaled up like an object.
_MIN_AMPLITUDE = 0.02
# In cells: far enough apart for the point-spread functions to overlap little.
_IMPULSE_SPACING = 32
# Bounds every feature, so that an outlier cannot saturate half precision or dominate a gradient.
_FEATURE_LIMIT = 8.0
# Keeps ratios and logarithms finite where a step or a residual vanishes.
_TINY = 1e-30


class GaussianPrior(NamedTuple):
    """The mean and standard deviation of the parameters, each (..., 2, y, x)."""

    mean: Tensor
    std: Tensor


class StepFeatures(NamedTuple):
    """The `images` (IMAGE_COUNT, y, x) and `scalars` (SCALAR_COUNT,) of a step, and their `amplitude`."""

    images: Tensor
    scalars: Tensor
    amplitude: float


class FeatureExtractor:
    """Computes the features of any step of one problem."""

    def __init__(self, problem: InverseProblem) -> None:
        self._problem = problem
        parameterization = problem.parameterization
        self._region = parameterization.region_mask[None]
        self._filter = GaussianMixtureFilter(_PRIOR_CORRELATION, parameterization.lower)
        self._lower_bounds = parameterization.lower.amin(dim=(1, 2)).tolist()
        self._impulses = parameterization.create_zeros()
        rows, columns = (_select_impulse_indices(count) for count in problem.grid.shape)
        self._impulses[0, rows, columns] = 1
        middle = problem.frequency_data[len(problem.frequency_data) // 2]
        sensitivity = middle.get_operators(problem.grid).compute_sensitivity()
        median_sensitivity = sensitivity[parameterization.region_mask > 0].median()
        self._log_sensitivity = (sensitivity / median_sensitivity).clamp_min(_TINY).log() / 2 * self._region

    def extract_features(
        self, linearization: Linearization, prior_std: Tensor | None, previous_change: Tensor, step_index: int
    ) -> StepFeatures:
        """Return the features of the step from `linearization.parameters`, which are the prior's mean.

        Args:
            prior_std: (2, y, x); None for the first step.
            previous_change: of the mean, in the step before.
        """
        mean = linearization.parameters
        gradient = linearization.compute_negative_gradient() * self._region
        curvature = float((gradient * linearization.apply_hessian(gradient)).sum())
        descent_step = gradient * (compute_squared_norm(gradient) / max(curvature, _TINY))
        flat_std = _FLAT_STD_RATIO * estimate_contrast_scale(descent_step) * self._region
        if prior_std is None:
            prior_std = torch.cat([flat_std, _INITIAL_CONDUCTIVITY_STD_RATIO * flat_std])
        update = self._solve_update(linearization, gradient, prior_std, _UPDATE_CG_LIMITS)
        flat_update = self._solve_update(linearization, gradient, flat_std, _FLAT_UPDATE_CG_LIMITS)
        amplitude = max(estimate_contrast_scale(mean + update), _MIN_AMPLITUDE)
        flat_amplitude = max(estimate_contrast_scale(flat_update), _TINY)
        point_spread = linearization.apply_hessian(self._impulses)[:1] * self._region
        peak_curvature = max(float(point_spread.max()), _TINY)
        images = [
            mean / amplitude,
            update / amplitude,
            flat_update / amplitude,
            flat_update / flat_amplitude,
            (prior_std / amplitude).clamp_min(1e-3).log() / 2 + 1.5,
            2 * previous_change[:1] / amplitude,
            point_spread / peak_curvature,
            self._log_sensitivity,
            self._region,
        ]
        scalars = [
            *(max(bound / amplitude, -_FEATURE_LIMIT) for bound in self._lower_bounds),
            math.log(amplitude) + 0.7,
            math.log(flat_amplitude / amplitude) / 2 + 1,
            math.log(peak_curvature * amplitude**2) / 2 + 1,
            2 / (1 + step_index),
            *(_compute_log_remainder(linearization, mean + step) for step in (update, flat_update)),
            *self._describe_data(linearization),
        ]
        return StepFeatures(
            _limit_values(torch.cat(images)), _limit_values(mean.new_tensor(scalars)), amplitude
        )

    def _solve_update(
        self, linearization: Linearization, gradient: Tensor, std: Tensor, limits: tuple[float, int]
    ) -> Tensor:
        relative_tolerance, max_iterations = limits
        return solve_map_step(
            linearization.apply_hessian,
            gradient,
            std,
            self._filter,
            relative_tolerance=relative_tolerance,
            max_iterations=max_iterations,
        ).change

    def _describe_data(self, linearization: Linearization) -> list[float]:
        """Return the scalars of the frequencies that the step fits."""
        fitted = self._problem.with_data(linearization.frequency_data)
        highest = max(fitted.frequency_data, key=lambda data: data.medium.frequency)
        degrees_of_freedom = sum(data.degrees_of_freedom for data in fitted.frequency_data)
        wavenumber = highest.medium.wavenumber
        return [
            2 * math.log(24 / fitted.cells_per_wavelength),
            math.log(fitted.frequencies[-1] / fitted.frequencies[0]),
            math.log(fitted.expected_misfit) + 2.5,
            math.log(max(linearization.misfit, _TINY) / fitted.expected_misfit),
            math.log(min(degrees_of_freedom, 1000)) / 1.5 - 2.5,
            min(5 * wavenumber.imag / wavenumber.real, 2),
            float(highest.setup.mode == "te"),
        ]


def _select_impulse_indices(cell_count: int) -> slice:
    return slice(min(cell_count, _IMPULSE_SPACING) // 2, None, _IMPULSE_SPACING)


def _compute_log_remainder(linearization: Linearization, parameters: Tensor) -> float:
    """Return the logarithm of the squared misfit that the linear model leaves, over the present one."""
    ratio = linearization.predict_misfit(parameters) / max(linearization.misfit, _TINY)
    return 2 * math.log(max(ratio, 0.03))


def _limit_values(values: Tensor) -> Tensor:
    return values.float().clamp(-_FEATURE_LIMIT, _FEATURE_LIMIT)
