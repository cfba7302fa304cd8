"""Gauss-Newton inversion: multistart at the lowest frequencies, frequency hopping, then edge refinement."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field
from torch import Tensor

from invscat.inversion.driver import IterationDriver
from invscat.inversion.frequency_data import select_frequencies, subsample_frequencies
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate, IterativeMethod
from invscat.inversion.methods.gauss_newton_solver import GaussNewtonSolver, is_default_penalty
from invscat.inversion.methods.multistart import Multistart
from invscat.inversion.methods.staged_solver import Stage, StagedSolver
from invscat.inversion.regularization.edge_preserving import EdgePreservingRegularizer
from invscat.inversion.regularization.regularizer import Regularizer
from invscat.problem.grid import Grid
from invscat.problem.result import StopReason
from invscat.problem.schema import Positive
from invscat.problem.setup import Setup

# Empirical: each stage gets the iterations after which varied simulated scenes stop improving. A single
# frequency has no later stage to correct its start, which therefore runs longer.
_SINGLE_FREQUENCY_START = Stage("Initial guess", max_iterations=20, step_tolerance=0.04)
_LOWEST_FREQUENCY_START = Stage("Initial guess", max_iterations=12, step_tolerance=0.08)
_FREQUENCY_HOP = Stage("Frequency hopping", max_iterations=4, step_tolerance=0.13)
_JOINT_FIT = Stage("All frequencies", max_iterations=6, step_tolerance=0.13)
_BOUNDARY_SMOOTHING = Stage("Boundary smoothing", max_iterations=3, step_tolerance=0.07, reweighting_count=2)
# Above this systematic error the penalty dominates, and a small object needs longer to contract to its size.
_LARGE_SYSTEMATIC_ERROR = 0.2
_LONG_BOUNDARY_SMOOTHING = replace(
    _BOUNDARY_SMOOTHING, max_iterations=8, step_tolerance=0.02, reweighting_count=4
)
_LEVEL_FIT = Stage("Material levels", max_iterations=4, step_tolerance=0.04, reweighting_count=3)

# Each hop fits this many frequencies: the new one, and lower ones that keep it from cycle skipping.
_FREQUENCIES_PER_HOP = 3
# Initial guesses are compared up to this multiple of the lowest frequency. Several frequencies rule out the
# wrong images that fit one. Empirical.
_MULTISTART_FREQUENCY_RATIO = 2.0
# The data reject the hypothesis of a few materials if it raises the misfit by this factor. Empirical.
_REJECTED_LEVELS_MISFIT_RATIO = 1.15
# The parameters have between these multiples of the cells that resolve the waves: per side, and in total.
# Fewer cells cannot shape an edge, and more add only cost.
_MIN_CELLS_PER_SIDE_RATIO = 0.75
_MAX_CELL_COUNT_RATIO = 4


@dataclass(frozen=True, kw_only=True)
class GaussNewton(IterativeMethod):
    """Minimises Σ_f ‖d_f - F_f(p)‖² / σ_f² + weight R(p) within the bounds, with full forward solves.

    σ_f² is the variance of a sample, inflated while the misfit is above the expected one.

    Attributes:
        regularizer: R. By default total variation, scaled by the wavelength and the contrast, and reduced
            while it keeps the misfit above the expected one.
        weight: the factor on R.
        sharpen_edges: whether two last stages of the default regularizer smooth the boundaries and favour
            a few materials.
        max_frequency_count: of more frequencies, this many are fitted. All are evaluated.
        max_frequency_ratio: the largest step of the frequency hopping.
    """

    name = "gauss-newton"
    misfit_advice = None

    regularizer: Regularizer | None = None
    weight: Positive = 1.0
    sharpen_edges: bool = True
    max_frequency_count: Annotated[int, Field(ge=1)] = 24
    max_frequency_ratio: Annotated[float, Field(gt=1)] = 1.5

    def choose_grid(self, setups: Sequence[Setup], image_grid: Grid) -> Grid:
        cell_count = max(image_grid.shape)
        resolving_count = max(setup.compute_resolving_cell_count() for setup in setups)
        max_count = int(resolving_count * _MAX_CELL_COUNT_RATIO ** (1 / image_grid.ndim))
        if cell_count > max_count:
            return image_grid.create_covering_grid(max_count)
        return image_grid.subdivide_cells(math.ceil(_MIN_CELLS_PER_SIDE_RATIO * resolving_count / cell_count))

    def solve(
        self, problem: InverseProblem, driver: IterationDriver, initial_guess: Tensor | None = None
    ) -> Estimate:
        """Return the estimate. An `initial_guess` is tried before the method's own."""
        problem = problem.with_data(subsample_frequencies(problem.frequency_data, self.max_frequency_count))
        solver = self.run_frequency_hopping(problem, driver, initial_guess)
        return self._finish_solver(problem, solver, driver)

    def _finish_solver(
        self, problem: InverseProblem, solver: StagedSolver, driver: IterationDriver
    ) -> Estimate:
        parameters = solver.parameters
        misfit = solver.misfit
        refines_edges = self.sharpen_edges and self.regularizer is None
        if refines_edges and isinstance(solver, GaussNewtonSolver) and not solver.has_large_misfit:
            parameters, misfit = _refine_edges(problem, solver, driver)
        stop_reason: StopReason = "converged" if misfit <= problem.misfit_limit else "stalled"
        has_default_penalty = is_default_penalty(self.regularizer, self.weight)
        return Estimate(
            parameters,
            jacobians=solver.jacobians,
            rival_policy="replace" if has_default_penalty and not driver.is_stopped else "compare",
            stop_reason=driver.stop_reason if driver.is_stopped else stop_reason,
        )

    def refine_image(self, problem: InverseProblem, driver: IterationDriver, parameters: Tensor) -> Estimate:
        """Return the estimate of the last stages alone, from `parameters` that explain the data.

        Raises:
            ConvergenceError: if the forward solve of `parameters` fails.
        """
        problem = problem.with_data(subsample_frequencies(problem.frequency_data, self.max_frequency_count))
        solver = GaussNewtonSolver(problem, parameters, self.regularizer, self.weight)
        return self._finish_solver(problem, solver, driver)

    def run_frequency_hopping(
        self,
        problem: InverseProblem,
        driver: IterationDriver,
        initial_guess: Tensor | None = None,
        max_restart_count: int | None = None,
    ) -> StagedSolver:
        """Fit the frequencies from the lowest up and then all together, or until the fit has failed.

        Args:
            max_restart_count: how many initial guesses may follow the empty domain; by default all.
        """
        schedule = _select_hopping_frequencies(problem.frequencies, self.max_frequency_ratio)
        first_problem, *hop_problems = (
            problem.with_data(
                select_frequencies(problem.frequency_data, schedule[: index + 1][-_FREQUENCIES_PER_HOP:])
            )
            for index in range(len(schedule))
        )
        start_stage = _LOWEST_FREQUENCY_START if hop_problems else _SINGLE_FREQUENCY_START
        stages = [
            (first_problem, start_stage),
            *((hop_problem, _FREQUENCY_HOP) for hop_problem in hop_problems),
            (problem, _JOINT_FIT),
        ]
        start_count = sum(frequency <= _MULTISTART_FREQUENCY_RATIO * schedule[0] for frequency in schedule)
        multistart = Multistart(stages[:start_count], driver, self.regularizer, self.weight)
        solver = multistart.select_solver(initial_guess, max_restart_count)
        solver.run_stages(stages[start_count:], driver)
        return solver


def _select_hopping_frequencies(frequencies: list[float], max_ratio: float) -> list[float]:
    """Return the fewest of the ascending `frequencies` that span them in steps of at most `max_ratio`."""
    schedule = frequencies[:1]
    while higher := [frequency for frequency in frequencies if frequency > schedule[-1]]:
        reachable = [frequency for frequency in higher if frequency <= max_ratio * schedule[-1]]
        schedule.append(max(reachable, default=higher[0]))
    return schedule


def _refine_edges(
    problem: InverseProblem, solver: GaussNewtonSolver, driver: IterationDriver
) -> tuple[Tensor, float]:
    """Smooth the boundaries and then favour a few materials. Return the parameters and their misfit."""
    regularizer = EdgePreservingRegularizer.from_problem(problem, use_edge_normals=True)
    systematic_error = min(data.noise_model.systematic_error for data in problem.frequency_data)
    stage = _LONG_BOUNDARY_SMOOTHING if systematic_error > _LARGE_SYSTEMATIC_ERROR else _BOUNDARY_SMOOTHING
    solver.run_stage(stage, driver, regularizer)
    smooth_parameters = solver.parameters
    smooth_misfit = solver.misfit
    if smooth_parameters.any():
        solver.run_stage(_LEVEL_FIT, driver, regularizer.with_levels(smooth_parameters))
        if solver.misfit <= _REJECTED_LEVELS_MISFIT_RATIO * smooth_misfit:
            return solver.parameters, solver.misfit
    return smooth_parameters, smooth_misfit
