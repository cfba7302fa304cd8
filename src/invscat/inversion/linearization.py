"""The weighted data misfit over all frequencies, with its gradient and Gauss-Newton Hessian."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from operator import attrgetter

from torch import Tensor

from invscat.inversion.forward_solution import ForwardSolution, solve_forward
from invscat.inversion.frequency_data import FrequencyData
from invscat.inversion.hessian import HessianTerm, create_hessian_terms
from invscat.inversion.jacobian import Jacobian, solve_jacobians
from invscat.inversion.parameterization import (
    MaterialParameterization,
    apply_contrast_adjoint,
    compute_contrast,
)
from invscat.inversion.partial_volume import estimate_partial_volume_error
from invscat.inversion.solver_grid import choose_solver_grid
from invscat.linalg.kronecker import KroneckerOperator
from invscat.linalg.norms import compute_squared_norm
from invscat.physics.resampling import compute_permittivity_ratios, create_restriction_operator
from invscat.problem.grid import Grid

# Above this ratio of permittivities, as in a metal, steps from approximate Jacobians stall. Empirical.
_HIGH_CONTRAST_RATIO = 6.0
# Model errors are correlated and an image fits them readily, so their variance is inflated. The misfit
# beyond them is inflated less, since most of it disappears as the image improves. Empirical.
_SYSTEMATIC_VARIANCE_FACTOR = 10.0
_EXCESS_VARIANCE_FACTOR = 3.0
# However closely an image fits, this fraction of the systematic variance is kept. Empirical.
_MIN_SYSTEMATIC_FRACTION = 0.25


class Linearization:
    """The cost Φ(p) = Σ_f w_f ‖d_f - F_f(p)‖² and the Jacobians J_f of the forward maps, at `parameters`.

    Args:
        misfit: the relative misfit that the solver grids must resolve, if it is above the data's error.
        grids: the solver grid of each frequency, which overrides the choice from `misfit`.
        weights: each w_f. By default the inverse variance of a sample, inflated by the current misfit.
            Others may be assigned before the first product with the Hessian.
        solutions: each frequency's forward solution, if it has been solved already, in place of `grids`.

    Attributes:
        simulated, residuals: each F_f(p) and d_f - F_f(p), (T, R). A residual is 0 for the excluded pairs.

    Raises:
        ConvergenceError: if a forward solve fails.
    """

    def __init__(
        self,
        frequency_data: Sequence[FrequencyData],
        parameterization: MaterialParameterization,
        parameters: Tensor,
        *,
        misfit: float = 0.0,
        grids: Sequence[Grid] = (),
        weights: Sequence[float] = (),
        solutions: Sequence[ForwardSolution] = (),
    ) -> None:
        self.frequency_data = frequency_data
        self.parameters = parameters
        self._parameterization = parameterization
        self._contrast_matrices = [
            parameterization.build_contrast_matrix(data.operator_cache) for data in frequency_data
        ]
        total_parameters = parameterization.add_baseline(parameters)
        self._contrasts = [compute_contrast(matrix, total_parameters) for matrix in self._contrast_matrices]
        self.grids = [solution.grid for solution in solutions] or list(grids) or self.choose_grids(misfit)
        self._solutions = list(solutions) or [
            solve_forward(
                data,
                contrast,
                parameterization.grid,
                grid,
                baseline=parameterization.compute_baseline_contrast(data.operator_cache),
            )
            for data, contrast, grid in zip(frequency_data, self._contrasts, self.grids, strict=True)
        ]
        self.simulated = [solution.fields for solution in self._solutions]
        self.residuals = [
            data.weights * data.compute_residual(fields)
            for data, fields in zip(frequency_data, self.simulated, strict=True)
        ]
        self._squared_residual_norms = [compute_squared_norm(residual) for residual in self.residuals]
        self.weights = list(weights) or list(
            map(_compute_adaptive_weight, frequency_data, self._squared_residual_norms, strict=True)
        )

    @property
    def misfit(self) -> float:
        """‖d - F(p)‖ / ‖d‖ over all frequencies, without weights."""
        return self._normalize_misfit(sum(self._squared_residual_norms))

    @cached_property
    def is_high_contrast(self) -> bool:
        """Whether steps from here need exact Jacobians and well-converged subproblems."""
        return float(compute_permittivity_ratios(self._contrasts[0][None])) > _HIGH_CONTRAST_RATIO

    @cached_property
    def jacobians(self) -> list[Jacobian]:
        """Each J_f, solved when first needed. Those of nearby parameters may be assigned instead."""
        exact_grids = self.grids if self.is_high_contrast else ()
        return solve_jacobians(
            self.frequency_data, self._contrasts, self._parameterization.grid, exact_grids, self._solutions
        )

    def choose_grids(self, misfit: float) -> list[Grid]:
        """Return each frequency's solver grid for a relative `misfit`, or for its own error if larger."""
        return [
            choose_solver_grid(
                data.operator_cache,
                self._parameterization.grid,
                contrast,
                max(data.noise_model.total_error, misfit),
            )
            for data, contrast in zip(self.frequency_data, self._contrasts, strict=True)
        ]

    def predict_misfit(self, parameters: Tensor) -> float:
        """Return the misfit of nearby `parameters` under the linear model."""
        changes = self.apply_jacobian(parameters - self.parameters)
        residuals = (residual - change for residual, change in zip(self.residuals, changes, strict=True))
        return self._normalize_misfit(sum(map(compute_squared_norm, residuals)))

    def compute_cost(self, weights: Sequence[float] = ()) -> float:
        """Return Φ(p), by default with this linearization's own weights."""
        terms = zip(weights or self.weights, self._squared_residual_norms, strict=True)
        return sum(weight * squared_norm for weight, squared_norm in terms)

    def compute_negative_gradient(self) -> Tensor:
        """Return -∇Φ = 2 Re Σ_f w_f J_fᴴ (d_f - F_f(p)), (K, *cells)."""
        return self._apply_weighted_adjoint(self.residuals)

    def apply_hessian(self, perturbation: Tensor) -> Tensor:
        """Return 2 Re Σ_f w_f J_fᴴ J_f δp, (K, *cells)."""
        return self._apply_hessian_terms(self._hessian_terms, perturbation)

    @staticmethod
    def stack_hessians(linearizations: Sequence[Linearization]) -> Callable[[Tensor], Tensor]:
        """Return `apply_hessian` for (B, K, *cells), of scenes with equal operators and Jacobians' grids."""
        columns = zip(*(linearization._hessian_terms for linearization in linearizations), strict=True)
        return partial(linearizations[0]._apply_hessian_terms, list(map(HessianTerm.stack, columns)))

    def apply_jacobian(self, perturbation: Tensor) -> list[Tensor]:
        """Return each J_f δp, (T, R), for a perturbation (K, *cells) of the parameters."""
        restricted = self._restrict_parameters(perturbation)
        return [
            jacobian(compute_contrast(matrix, restricted[jacobian.grid]))
            for jacobian, matrix in zip(self.jacobians, self._contrast_matrices, strict=True)
        ]

    def apply_adjoint(self, fields: Sequence[Tensor]) -> Tensor:
        """Return Re Σ_f J_fᴴ fields[f], (K, *cells)."""
        return self._sum_prolonged_terms(
            (jacobian.grid, apply_contrast_adjoint(matrix, jacobian.adjoint(values)))
            for jacobian, matrix, values in zip(self.jacobians, self._contrast_matrices, fields, strict=True)
        )

    def compute_partial_volume_correction(self) -> Tensor:
        """Return the part of -∇Φ that comes from averaging sharp edges over the parameters' cells."""
        grid = self._parameterization.grid
        errors = [
            estimate_partial_volume_error(jacobian, compute_contrast(matrix, self.parameters), grid)
            for jacobian, matrix in zip(self.jacobians, self._contrast_matrices, strict=True)
        ]
        return self._apply_weighted_adjoint(errors)

    def _apply_hessian_terms(self, terms: Sequence[HessianTerm], perturbation: Tensor) -> Tensor:
        restricted = self._restrict_parameters(perturbation)
        return self._sum_prolonged_terms((term.grid, term(restricted[term.grid])) for term in terms)

    def _normalize_misfit(self, squared_residual_norm: float) -> float:
        return math.sqrt(squared_residual_norm / sum(data.squared_norm for data in self.frequency_data))

    def _apply_weighted_adjoint(self, fields: Sequence[Tensor]) -> Tensor:
        weighted = [2 * weight * values for weight, values in zip(self.weights, fields, strict=True)]
        return self.apply_adjoint(weighted)

    def _restrict_parameters(self, parameters: Tensor) -> dict[Grid, Tensor]:
        """Return `parameters` on each Jacobian's grid."""
        restricted = {self._parameterization.grid: parameters}
        for target, source, restrict in self._restrictions:
            restricted[target] = restrict(restricted[source])
        return restricted

    def _sum_prolonged_terms(self, terms: Iterable[tuple[Grid, Tensor]]) -> Tensor:
        """Apply the transpose of `_restrict_parameters` to terms on the Jacobians' grids, and sum them."""
        sums: dict[Grid, Tensor] = {}

        def add_term(grid: Grid, term: Tensor) -> None:
            sums[grid] = sums[grid] + term if grid in sums else term.contiguous()

        for grid, term in terms:
            add_term(grid, term)
        for target, source, restrict in reversed(self._restrictions):
            add_term(source, restrict.apply_transpose(sums[target]))
        return sums[self._parameterization.grid]

    @cached_property
    def _hessian_terms(self) -> list[HessianTerm]:
        return create_hessian_terms(self.jacobians, self._contrast_matrices, self.weights)

    @cached_property
    def _restrictions(self) -> list[tuple[Grid, Grid, KroneckerOperator]]:
        """Each Jacobian's grid that differs from the parameters', the grid to map it from, and that map.

        Truncations of a cosine series compose, so each coarse grid is reached from the next finer one.
        """
        source = self._parameterization.grid
        restrictions = []
        for target in sorted({item.grid for item in self.jacobians} - {source}, key=attrgetter("spacing")):
            restrictions.append(
                (target, source, create_restriction_operator(source, target, self.parameters))
            )
            source = max(source, target, key=attrgetter("spacing"))
        return restrictions


def _compute_adaptive_weight(data: FrequencyData, squared_residual_norm: float) -> float:
    """Return the inverse variance of a sample, counting the misfit beyond the noise as a systematic error."""
    expected_variance = data.noise_model.systematic_error**2
    observed_variance = squared_residual_norm / data.squared_norm - data.noise_model.noise**2
    observed_variance = max(observed_variance, _MIN_SYSTEMATIC_FRACTION * expected_variance)
    systematic_variance = min(observed_variance, expected_variance)
    excess_variance = observed_variance - systematic_variance
    return 1 / data.compute_variance(
        _SYSTEMATIC_VARIANCE_FACTOR * systematic_variance + _EXCESS_VARIANCE_FACTOR * excess_variance
    )
