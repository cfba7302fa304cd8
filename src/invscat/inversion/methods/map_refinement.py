"""The physics update: a maximum a posteriori estimate, under a Gaussian prior about a network's image."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from invscat.inversion.batched_linearization import linearize_batch
from invscat.inversion.driver import IterationDriver
from invscat.inversion.gaussian_prior import MapStep, solve_map_step
from invscat.inversion.grouping import map_groups
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.jacobian import Jacobian
from invscat.inversion.linearization import Linearization
from invscat.linalg.kronecker import KroneckerOperator, build_gaussian_matrix
from invscat.linalg.norms import compute_squared_norm
from invscat.problem.array_types import FloatArray

# One iteration suffices for nearly every scene of the training distribution.
MAX_ITERATIONS = 4
# Each further iteration multiplies the prior's variance by this, since the prior underestimated the error.
_VARIANCE_GROWTH = 3.0
# The correlation length of a network's errors, in wavelengths. Empirical, from validation scenes.
_CORRELATION_LENGTH = 0.045
# The (relative tolerance, iterations) of conjugate gradients. With the partial-volume correction the model
# error is smaller, so a tighter tolerance improves the image.
_CG_LIMITS = (0.02, 12)
_CORRECTED_CG_LIMITS = (0.01, 24)
# The margin below the misfit limit, for the difference between this solver grid and the evaluation's.
_MISFIT_LIMIT_FRACTION = 0.95
# The linear model's error is about this factor times the squared misfit that a step removes. Empirical.
_NONLINEARITY_FACTOR = 1.5
# Parameters below the first fraction of the peak are set to 0, which lets forward solves crop to the object.
# Those above the second are kept. With one threshold, rounding errors would flip cells across it.
_ZERO_THRESHOLDS = (0.006, 0.008)


class MapEstimate(NamedTuple):
    """The refined parameters.

    Attributes:
        squared_mahalanobis_distance: of the first step, under the prior.
        jacobians: those of the last step, if the parameters meet the discrepancy criterion.
    """

    parameters: Tensor
    squared_mahalanobis_distance: float
    meets_discrepancy_criterion: bool
    jacobians: Sequence[Jacobian]


class MapRefinement:
    """Gauss-Newton steps δp = σ B z from `prior_mean`, where B is a Gaussian filter and z is white noise.

    The forward problem is solved at `prior_mean` once, for all the priors that are tried.

    Args:
        is_cell_averaged: whether the parameters are the cell averages of objects with sharp edges.
        linearization: that at `prior_mean`, if it has been solved in a batch.

    Raises:
        ConvergenceError: if a forward solve fails.
    """

    def __init__(
        self,
        problem: InverseProblem,
        prior_mean: Tensor,
        *,
        is_cell_averaged: bool,
        linearization: Linearization | None = None,
    ) -> None:
        self.problem = problem
        self.linearization = linearization or _linearize_means([problem], [prior_mean], is_cell_averaged)[0]
        self.negative_gradient = self.linearization.compute_negative_gradient()
        if is_cell_averaged:
            self.negative_gradient -= self.linearization.compute_partial_volume_correction()
        self._cg_limits = _CORRECTED_CG_LIMITS if is_cell_averaged else _CG_LIMITS

    def refine_parameters(
        self,
        prior_std: Tensor,
        driver: IterationDriver,
        max_iterations: int = MAX_ITERATIONS,
        first_step: MapStep | None = None,
    ) -> MapEstimate:
        """Return the estimate under a prior with the standard deviation `prior_std`, (K, *cells).

        Args:
            first_step: if it has been solved in a batch.
        """
        if first_step is None:
            (first_step,) = self.solve_steps([self.linearization], [self.negative_gradient], [prior_std])
        solver = _MapSolver(self, prior_std, first_step.change)
        driver.run_stage("Physics update", solver, max_iterations)
        squared_distance = compute_squared_norm(first_step.whitened_change)
        return MapEstimate(solver.parameters, squared_distance, bool(solver.jacobians), solver.jacobians)

    def solve_steps(
        self,
        linearizations: Sequence[Linearization],
        negative_gradients: Sequence[Tensor],
        prior_stds: Sequence[Tensor],
    ) -> list[MapStep]:
        """Return the step of each of several scenes of this rig."""
        relative_tolerance, max_iterations = self._cg_limits
        std_in_cells = _CORRELATION_LENGTH * self.problem.cells_per_wavelength
        matrices = (_build_filter_matrix(count, std_in_cells) for count in self.problem.grid.shape)
        correlation_filter = KroneckerOperator(matrices, self.negative_gradient)

        def solve_group(indices: list[int]) -> Iterable[MapStep]:
            steps = solve_map_step(
                Linearization.stack_hessians([linearizations[index] for index in indices]),
                torch.stack([negative_gradients[index] for index in indices]),
                torch.stack([prior_stds[index] for index in indices]),
                correlation_filter,
                relative_tolerance=relative_tolerance,
                max_iterations=max_iterations,
                batch_ndim=1,
            )
            return map(MapStep, *steps, strict=True)

        grids = (tuple(jacobian.grid for jacobian in item.jacobians) for item in linearizations)
        return map_groups(solve_group, grids)


def prepare_refinements(
    problems: Sequence[InverseProblem],
    prior_means: Sequence[Tensor],
    prior_stds: Sequence[Tensor],
    *,
    is_cell_averaged: bool,
) -> list[Callable[[IterationDriver], MapEstimate]]:
    """Solve the first step of scenes of one rig together. Return the function that completes each scene.

    Raises:
        ConvergenceError: if any forward solve fails.
    """
    linearizations = _linearize_means(problems, prior_means, is_cell_averaged)
    refinements = [
        MapRefinement(problem, mean, is_cell_averaged=is_cell_averaged, linearization=linearization)
        for problem, mean, linearization in zip(problems, prior_means, linearizations, strict=True)
    ]
    gradients = [refinement.negative_gradient for refinement in refinements]
    steps = refinements[0].solve_steps(linearizations, gradients, prior_stds)
    return [
        partial(refinement.refine_parameters, std, first_step=step)
        for refinement, std, step in zip(refinements, prior_stds, steps, strict=True)
    ]


def _linearize_means(
    problems: Sequence[InverseProblem], prior_means: Sequence[Tensor], is_cell_averaged: bool
) -> list[Linearization]:
    first = problems[0]
    # In TE and 3D, a coarser grid's error at the edges would exceed the partial-volume correction.
    solver_grid = first.grid if is_cell_averaged and len(first.setup.components) > 1 else None
    return linearize_batch(problems, list(map(_remove_small_values, prior_means)), solver_grid)


@lru_cache(maxsize=8)
def _build_filter_matrix(cell_count: int, std_in_cells: float) -> FloatArray:
    """Return one axis's factor of B. With rows of unit norm, B z has unit variance."""
    matrix = build_gaussian_matrix(cell_count, std_in_cells)
    return np.asarray(matrix / np.linalg.norm(matrix, axis=1, keepdims=True))


class _MapSolver:
    """Iterates until the discrepancy criterion holds, which sets `jacobians`, or the misfit stops falling."""

    def __init__(self, refinement: MapRefinement, prior_std: Tensor, first_step: Tensor) -> None:
        self.parameters = refinement.linearization.parameters
        self.misfit = refinement.linearization.misfit
        self.jacobians: Sequence[Jacobian] = ()
        self._refinement = refinement
        self._prior_std = prior_std
        self._first_step = first_step
        self._misfit_limit = _MISFIT_LIMIT_FRACTION * refinement.problem.misfit_limit
        self._previous: Linearization | None = None

    def step(self) -> bool:
        refinement = self._refinement
        if self._previous is None:
            self._previous = refinement.linearization
            return self._apply_step(self._first_step, refinement.linearization)
        linearization = refinement.problem.linearize(self.parameters)
        self.misfit = linearization.misfit
        if self.misfit <= self._misfit_limit:
            self.jacobians = linearization.jacobians
            return True
        if self.misfit >= self._previous.misfit:
            self.parameters = self._previous.parameters
            self.misfit = self._previous.misfit
            return True
        self._previous = linearization
        self._prior_std = self._prior_std * math.sqrt(_VARIANCE_GROWTH)
        # The evaluation takes the cells as they are, so these steps omit the partial-volume correction.
        gradient = linearization.compute_negative_gradient()
        (step,) = refinement.solve_steps([linearization], [gradient], [self._prior_std])
        return self._apply_step(step.change, linearization)

    def _apply_step(self, step: Tensor, linearization: Linearization) -> bool:
        parameterization = self._refinement.problem.parameterization
        self.parameters = _remove_small_values(parameterization.clamp_parameters(self.parameters + step))
        self.misfit = linearization.predict_misfit(self.parameters)
        linearization_error = _NONLINEARITY_FACTOR * max(linearization.misfit**2 - self.misfit**2, 0)
        if math.hypot(self.misfit, linearization_error) <= self._misfit_limit:
            self.jacobians = linearization.jacobians
        return bool(self.jacobians)


def _remove_small_values(parameters: Tensor) -> Tensor:
    magnitudes = parameters.abs()
    fractions = magnitudes / magnitudes.max().clamp_min(torch.finfo(parameters.dtype).tiny)
    lower, upper = _ZERO_THRESHOLDS
    return parameters * ((fractions - lower) / (upper - lower)).clamp(0, 1)
