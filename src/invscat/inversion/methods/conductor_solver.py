"""A level-set fit of the outline of metal objects in the background.

The fields of a metal hardly depend on its conductivity, so a descent on the cells' values stalls before it
reaches one. Here the unknown is the signed distance φ from the outline, positive inside, and Gauss-Newton
steps move the outline. The constants are empirical.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Self

import numpy as np
import scipy.ndimage
import scipy.special
from torch import Tensor

from invscat.errors import ConvergenceError
from invscat.inversion.driver import IterationDriver
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.jacobian import Jacobian
from invscat.inversion.methods.conductor_outline import (
    GRADUAL_PROFILE,
    STEEP_PROFILE,
    Outline,
    build_conductor,
    compute_displacement,
    compute_signed_distance,
    fill_holes,
)
from invscat.inversion.methods.staged_solver import Stage, StagedSolver
from invscat.physics.resampling import interpolate_image, resample_image
from invscat.problem.array_types import FloatArray
from invscat.problem.grid import Grid

# A stage's grid has this many cells per wavelength, and at least this fraction of the image's along a side.
_CELLS_PER_WAVELENGTH = 14
_MIN_CELL_COUNT_FRACTION = 0.5
# An image suggests a metal if its total loss is above this multiple of its total change of permittivity.
# In TE, a failed descent on a measured metal gives 0.45 to 0.5.
_MIN_RELATIVE_LOSS = 0.35
# The first outline is the best of the contours at these fractions of an image's peak.
_CONTOUR_LEVELS = (0.8, 0.65, 0.5, 0.35, 0.2)
# In TE and 3D a contour's own misfit says little of its minimum, so each is compared after this many steps.
_CONTOUR_STEP_COUNT = 3
# Gaps of up to this radius in wavelengths are closed, unless that raises the misfit by this factor.
_CLOSING_RADIUS = 0.15
_MAX_CLOSING_MISFIT_RATIO = 1.05
# The line search.
_STEP_SIZES = (1.0, 0.4)
# A steep profile is narrower than the resolution of a measured distance, so these steps omit measuring it.
_FINE_STEP_SIZES = (0.4, 0.15)
# A step that keeps this fraction of the misfit ends a stage.
_CONVERGED_MISFIT_RATIO = 0.98
# An outline that fits this well shows that the object is opaque. Empirical.
_MAX_METAL_MISFIT = 0.2


class ConductorSolver(StagedSolver):
    """Minimises the data misfit over the outline of a metal."""

    def __init__(self, problem: InverseProblem, outline: Outline) -> None:
        self.problem = problem
        self._set_outline(outline)

    @classmethod
    def from_image(cls, problem: InverseProblem, parameters: Tensor) -> Self | None:
        """Return a solver that starts from a contour of `parameters`; None if they suggest no metal."""
        max_conductivity = problem.parameterization.value_bounds[1, -1]
        metal, _ = build_conductor(problem, np.full(problem.grid.shape, np.inf), GRADUAL_PROFILE)
        is_allowed = float(metal.max()) * problem.parameterization.scaling.scale[-1] <= max_conductivity
        is_lossy = parameters[-1].sum() > _MIN_RELATIVE_LOSS * parameters[:-1].abs().amax(dim=0).sum()
        if not (is_allowed and is_lossy):
            return None
        stage_problem = _choose_stage_problem(problem)
        magnitude = resample_image(parameters.norm(dim=0), problem.grid, stage_problem.grid).cpu().numpy()
        magnitude = scipy.ndimage.gaussian_filter(magnitude, 1)
        is_scalar = all(len(data.setup.components) == 1 for data in problem.frequency_data)
        profile = GRADUAL_PROFILE if is_scalar else STEEP_PROFILE
        solvers = []
        for level in _CONTOUR_LEVELS:
            with suppress(ConvergenceError):
                distance = compute_signed_distance(fill_holes(magnitude - level * magnitude.max()))
                solvers.append(cls(problem, Outline(stage_problem, distance, profile)))
        if not is_scalar:
            for solver in solvers:
                for _ in range(_CONTOUR_STEP_COUNT):
                    if solver.step():
                        break
        return min(solvers, key=attrgetter("misfit"), default=None)

    @property
    def excludes_restarts(self) -> bool:
        """A restart would imitate a metal with a resonant dielectric, on grids that take minutes to solve."""
        return super().excludes_restarts or self.misfit < _MAX_METAL_MISFIT

    @property
    def parameters(self) -> Tensor:
        return build_conductor(
            self.problem, self._resample_distance(self.problem.grid), self._outline.profile
        )[0]

    @property
    def jacobians(self) -> Sequence[Jacobian]:
        """None: those of the steps cover only the cells around the outline."""
        return ()

    @property
    def is_failing(self) -> bool:
        """False: an outline has too few degrees of freedom to absorb the errors of bad data."""
        return False

    def switch_problem(self, problem: InverseProblem) -> None:
        # A sharpened outline stays on the finest grid.
        is_finest = self._outline.problem.grid == problem.grid
        stage_problem = problem if is_finest else _choose_stage_problem(problem)
        self._set_outline(
            Outline(stage_problem, self._resample_distance(stage_problem.grid), self._outline.profile)
        )
        self.problem = problem

    def run_stage(self, stage: Stage, driver: IterationDriver) -> None:
        driver.run_stage("Metal outline", self, stage.max_iterations)
        if not self.meets_discrepancy_criterion:
            self._sharpen_outline(stage, driver)
        self._close_gaps()

    def step(self) -> bool:
        current = self._outline
        with suppress(ConvergenceError):
            weights = current.linearization.weights
            for trial in _generate_trials(current):
                if trial.linearization.compute_cost(weights) < self.linearization.compute_cost(weights):
                    self._set_outline(trial)
                if self.misfit <= _CONVERGED_MISFIT_RATIO * current.linearization.misfit:
                    return False
        return True

    def _set_outline(self, outline: Outline) -> None:
        self._outline = outline
        self.linearization = outline.linearization

    def _sharpen_outline(self, stage: Stage, driver: IterationDriver) -> None:
        """Continue with the steep profile on the finest grid, and keep that if it lowers the misfit."""
        previous = self._outline
        if previous.problem.grid == self.problem.grid and previous.profile == STEEP_PROFILE:
            return
        with suppress(ConvergenceError):
            self._set_outline(
                Outline(self.problem, self._resample_distance(self.problem.grid), STEEP_PROFILE)
            )
            driver.run_stage("Metal outline", self, stage.max_iterations)
        if self.misfit > _CONVERGED_MISFIT_RATIO * previous.linearization.misfit:
            self._set_outline(previous)

    def _close_gaps(self) -> None:
        current = self._outline
        radius = _CLOSING_RADIUS * current.problem.cells_per_wavelength
        closed = compute_signed_distance(fill_holes(current.distance + radius)) - radius
        with suppress(ConvergenceError):
            trial = current.with_level_set(np.maximum(closed, current.distance))
            if trial.linearization.misfit < _MAX_CLOSING_MISFIT_RATIO * self.misfit:
                self._set_outline(trial)

    def _resample_distance(self, grid: Grid) -> FloatArray:
        source = self._outline.problem
        if grid == source.grid:
            return self._outline.distance
        distance = source.parameterization.backend.to_real(self._outline.distance)
        resampled: FloatArray = interpolate_image(distance[None], source.grid, grid)[0].cpu().numpy()
        return resampled * (source.grid.spacing / grid.spacing)


def _generate_trials(outline: Outline) -> Iterator[Outline]:
    """Yield the outlines along the Gauss-Newton step, by descending length."""
    displacement = compute_displacement(outline)
    for step_size in _STEP_SIZES:
        yield outline.with_level_set(outline.distance + step_size * displacement)
    if outline.profile == STEEP_PROFILE:
        for step_size in _FINE_STEP_SIZES:
            yield Outline(outline.problem, outline.distance + step_size * displacement, outline.profile)


def _choose_stage_problem(problem: InverseProblem) -> InverseProblem:
    """Return `problem` on a grid that suits its frequencies, and is no finer than its own."""
    min_density = _MIN_CELL_COUNT_FRACTION * problem.cells_per_wavelength
    coarse_problem = problem.coarsen_grid(max(_CELLS_PER_WAVELENGTH, min_density))
    return min(problem, coarse_problem, key=attrgetter("grid.cell_count"))
