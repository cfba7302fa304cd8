"""How well an image explains the data, from a forward solve that is independent of the method's own."""

import math
from collections.abc import Collection
from typing import NamedTuple

from torch import Tensor

from invscat.errors import ConvergenceError
from invscat.inversion.forward_solution import solve_forward
from invscat.inversion.frequency_data import FrequencyData
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.solver_grid import choose_solver_grid
from invscat.physics.resampling import compute_subdivision_count
from invscat.problem.array_types import ComplexArray
from invscat.problem.grid import Grid

type SimulatedFields = dict[FrequencyData, ComplexArray]
"""The scattered fields (T, R) of an image, for the data that they are compared with."""

# Cells are subdivided up to this many in all, so that one dense cell cannot make the solve very slow.
_MAX_SOLVER_CELL_COUNT = 2**17
# The relative residual of the solve, as a fraction of the expected misfit.
_SOLVE_TOLERANCE_FRACTION = 0.02
# A grid coarser than the image's must be accurate enough for this fraction of the expected misfit.
_DISCRETIZATION_ERROR_FRACTION = 0.1


class ImageFit(NamedTuple):
    """Parameters (K, *cells) and their fields, which are empty if the solve failed."""

    parameters: Tensor
    simulated: SimulatedFields

    @property
    def misfit(self) -> float:
        return compute_misfit(self.simulated, self.simulated)


def compute_misfit(simulated: SimulatedFields, frequency_data: Collection[FrequencyData]) -> float:
    """Return ‖simulated - measured‖ / ‖measured‖ over `frequency_data`; infinite if there are no fields."""
    if not simulated:
        return math.inf
    squared_error = sum(data.compute_squared_error(simulated[data]) for data in frequency_data)
    return math.sqrt(squared_error / sum(data.squared_norm for data in frequency_data))


def simulate_image(problem: InverseProblem, parameters: Tensor, grid: Grid) -> ImageFit:
    """Return the fit of `parameters`, as a result holds them on `grid`."""
    material = problem.parameterization.decode_material(parameters, grid)
    baseline = problem.decode_baseline(grid)
    # The small constant keeps an exact root from being rounded down.
    max_subdivision_count = max(int((_MAX_SOLVER_CELL_COUNT / grid.cell_count) ** (1 / grid.ndim) + 1e-9), 1)
    simulated = {}
    for data in problem.frequency_data:
        backend = data.operator_cache.backend
        components = data.setup.components
        contrast = material.compute_contrast(data.medium, components)
        subdivision_count = min(compute_subdivision_count(grid, data.medium, contrast), max_subdivision_count)
        solver_grid = grid.subdivide_cells(subdivision_count)
        contrast_tensor = backend.to_complex(contrast)
        if subdivision_count == 1:
            max_error = _DISCRETIZATION_ERROR_FRACTION * data.noise_model.total_error
            coarse_grid = choose_solver_grid(data.operator_cache, grid, contrast_tensor, max_error)
            solver_grid = min(grid, coarse_grid, key=lambda candidate: candidate.cell_count)
        tolerance = max(_SOLVE_TOLERANCE_FRACTION * data.noise_model.total_error, backend.tolerance)
        baseline_contrast = (
            None
            if baseline is None
            else backend.to_complex(baseline.compute_contrast(data.medium, components))
        )
        try:
            fields = solve_forward(
                data, contrast_tensor, grid, solver_grid, tolerance, baseline=baseline_contrast
            ).fields
        except ConvergenceError:
            return ImageFit(parameters, {})
        simulated[data] = fields.cpu().numpy()
    return ImageFit(parameters, simulated)
