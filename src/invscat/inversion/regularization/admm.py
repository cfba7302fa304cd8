"""The subproblem of a Gauss-Newton step, a quadratic plus a convex penalty within bounds, solved by ADMM."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from invscat.inversion.parameterization import MaterialParameterization
from invscat.inversion.regularization.admm_update import DescentUpdate, SubspaceUpdate, UpdateSystem
from invscat.inversion.regularization.total_variation import (
    Penalty,
    apply_differences_adjoint,
    compute_forward_differences,
    compute_gradient_magnitude,
)
from invscat.linalg.kronecker import KroneckerOperator, build_sine_matrix
from invscat.problem.grid import compute_vector_length

# Few, since each solve continues from the multipliers of the one before.
_ITERATION_COUNT = 40
# Empirical: at low contrast and under total variation, this many give the same images.
_FAST_ITERATION_COUNT = 20
# Boyd et al. (2011), section 3.4.3.
_OVER_RELAXATION = 1.5
# ρ for w = p is the sum of these multiples of ρ for z = ∇p, and of its geometric mean with ‖H‖. Empirical.
_BOUNDS_RHO_RATIO = 0.1
_BOUNDS_RHO_CURVATURE_WEIGHT = 0.03
# Without total variation, ρ is at least this fraction of ‖H‖. Under a weaker regularizer, the iterations
# would end before the bounds take effect. Empirical.
_MIN_RELATIVE_RHO = 3e-3
# Up to this multiple of the median, a cell's sensitivity counts as uniform in the preconditioner. Empirical.
_UNIFORM_SENSITIVITY_RATIO = 3.0
# Shell i holds the sine modes with i ≤ √(8 r) < i + 1 for the radial order r: thin where H falls steeply.
_SHELL_DENSITY = 8


def choose_penalty_parameters(penalty: Penalty, max_data_curvature: float) -> tuple[float, float]:
    """Return the ADMM penalty parameters ρ for the constraints z = ∇p and w = p."""
    gradient_rho = penalty.curvature
    if not penalty.tv_weights.any():
        gradient_rho = max(gradient_rho, _MIN_RELATIVE_RHO * max_data_curvature)
    curvature_term = _BOUNDS_RHO_CURVATURE_WEIGHT * math.sqrt(gradient_rho * max_data_curvature)
    return gradient_rho, _BOUNDS_RHO_RATIO * gradient_rho + curvature_term


class AdmmSolver:
    """Solves a sequence of related subproblems, each from the multipliers of the one before.

    The splitting is z = ∇p for the total variation, and w = p for the bounds and the other regularizer.
    The p-update is preconditioned in the sine basis, where ∇ᵀ∇ is diagonal and the Hessian H nearly so.

    Args:
        sensitivity: (*cells), the diagonal of H up to a factor.
    """

    def __init__(self, parameterization: MaterialParameterization, sensitivity: Tensor) -> None:
        shape = parameterization.grid.shape
        backend = parameterization.backend
        zeros = parameterization.create_zeros()
        self._parameterization = parameterization
        self._gradient_multipliers = compute_forward_differences(zeros)
        self._bounds_multipliers = zeros
        # The sine basis assumes uniform sensitivity, so cells close to an antenna are scaled down.
        uniform = _UNIFORM_SENSITIVITY_RATIO * sensitivity[parameterization.region_mask > 0].median()
        self._diagonal_scaling = (uniform / sensitivity.clamp_min(uniform)).sqrt()
        self._sine_transform = KroneckerOperator(map(build_sine_matrix, shape), zeros)
        angles = np.meshgrid(*(np.pi * np.arange(1, n + 1) / (n + 1) for n in shape), indexing="ij")
        self._laplacian_eigenvalues = backend.to_real(np.sum(2 - 2 * np.cos(angles), axis=0))
        radial_orders = compute_vector_length(angles) * max(shape) / np.pi
        shell_indices = np.sqrt(_SHELL_DENSITY * radial_orders).astype(int)
        self._shell_indices = torch.from_numpy(shell_indices).flatten().to(zeros.device)
        self._random_signs = backend.to_real(np.random.default_rng(0).choice([-1.0, 1.0], zeros.shape))

    @torch.inference_mode()
    def minimize(
        self,
        apply_hessian: Callable[[Tensor], Tensor],
        negative_gradient: Tensor,
        initial_parameters: Tensor,
        penalty: Penalty,
        *,
        is_fast: bool = False,
        is_ill_conditioned: bool = False,
    ) -> Tensor:
        """Approximate the p that minimises ½ δᵀHδ - negative_gradientᵀδ + penalty(p), δ = p - initial.

        Args:
            is_ill_conditioned: whether H is far from diagonal in the sine basis, as in a chamber.
        """
        scaling = self._diagonal_scaling
        spectrum = self._estimate_spectrum(lambda vector: scaling * apply_hessian(scaling * vector))
        gradient_rho, bounds_rho = choose_penalty_parameters(penalty, float(spectrum.max()))
        inverse_spectrum = 1 / (spectrum + gradient_rho * self._laplacian_eigenvalues + bounds_rho)
        threshold = penalty.tv_weights / gradient_rho
        min_magnitude = threshold.clamp_min(torch.finfo(threshold.dtype).tiny)
        proximal_step_size = penalty.regularizer_weight / bounds_rho
        gradient_dual = self._gradient_multipliers / gradient_rho
        bounds_dual = self._bounds_multipliers / bounds_rho
        linear_term = apply_differences_adjoint(penalty.tv_weights * penalty.edge_normals)
        negative_gradient = negative_gradient + linear_term

        parameters = initial_parameters.clone()
        differences = compute_forward_differences(parameters)
        split_differences = differences.clone()
        split_parameters = initial_parameters

        def apply_preconditioner(residual: Tensor) -> Tensor:
            coefficients = self._sine_transform(scaling * residual).mul_(inverse_spectrum)
            return self._sine_transform(coefficients).mul_(scaling)

        system = UpdateSystem(apply_hessian, apply_preconditioner, gradient_rho, bounds_rho)
        count = _FAST_ITERATION_COUNT if is_fast else _ITERATION_COUNT
        update = (
            SubspaceUpdate(system, count, parameters) if is_ill_conditioned else DescentUpdate(system, count)
        )
        while not update.is_finished:
            residual = apply_differences_adjoint(split_differences - gradient_dual - differences)
            residual.mul_(gradient_rho).add_(split_parameters - bounds_dual - parameters, alpha=bounds_rho)
            residual.add_(negative_gradient)
            step, step_differences, hessian_product = update.solve(residual)
            parameters += step
            differences += step_differences
            negative_gradient -= hessian_product

            # The z-update is isotropic soft thresholding.
            gradient_dual += split_differences.lerp(differences, _OVER_RELAXATION)
            magnitude = compute_gradient_magnitude(gradient_dual).clamp_min_(min_magnitude)
            split_differences = gradient_dual * (1 - threshold / magnitude)
            gradient_dual -= split_differences

            bounds_dual += split_parameters.lerp(parameters, _OVER_RELAXATION)
            proximal = penalty.regularizer.apply_proximal(bounds_dual, proximal_step_size)
            split_parameters = self._parameterization.clamp_parameters(proximal)
            bounds_dual -= split_parameters
        self._gradient_multipliers = gradient_dual * gradient_rho
        self._bounds_multipliers = bounds_dual * bounds_rho
        return split_parameters

    def _estimate_spectrum(self, apply_hessian: Callable[[Tensor], Tensor]) -> Tensor:
        """Estimate H's magnitude on each sine mode, from one random vector averaged over shells of modes.

        Scattering data hold spatial frequencies up to 2k, nearly isotropically and uniformly in space.
        """
        response = self._sine_transform(apply_hessian(self._sine_transform(self._random_signs)))
        squared_response = response.double().square().flatten(1)
        mode_counts = self._shell_indices.bincount()
        sums = squared_response.new_zeros((len(response), len(mode_counts)))
        sums.index_add_(1, self._shell_indices, squared_response)
        magnitudes = (sums / mode_counts.clamp_min(1)).sqrt().to(response)
        return magnitudes[:, self._shell_indices].view(response.shape)
