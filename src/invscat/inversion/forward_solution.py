"""The scattered fields of a contrast at one frequency, with the currents that its Jacobian can reuse."""

from typing import NamedTuple

from torch import Tensor

from invscat.inversion.change_fields import simulate_change
from invscat.inversion.frequency_data import FrequencyData
from invscat.inversion.solver_grid import transfer_contrast
from invscat.physics.lippmann_schwinger import LippmannSchwingerSystem
from invscat.physics.operator_cache import FrequencyOperatorCache
from invscat.physics.resampling import restrict_contrast
from invscat.problem.grid import Grid

# The relative residual of an accurate solve, as a fraction of the data's relative error.
SOLVE_TOLERANCE_FRACTION = 0.1
# Bounds the memory of one frequency's kept currents to 2 MiB in single precision.
_MAX_KEPT_VALUE_COUNT = 2**18


class ForwardSolution(NamedTuple):
    """The result of a solve on `grid`.

    Attributes:
        fields: the scattered fields, (T, R).
        currents: those that the basis fields induce, (M, C, *cells); None if they were not solved or kept.
    """

    grid: Grid
    fields: Tensor
    currents: Tensor | None = None

    def restrict_currents(self, target_grid: Grid) -> Tensor | None:
        """Return the currents on `target_grid`; None if there are none, or if that grid is finer."""
        if self.currents is None or target_grid.spacing < self.grid.spacing:
            return None
        return restrict_contrast(self.currents, self.grid, target_grid)


def solve_forward(
    data: FrequencyData,
    contrast: Tensor,
    grid: Grid,
    solver_grid: Grid,
    tolerance: float | None = None,
    *,
    baseline: Tensor | None = None,
) -> ForwardSolution:
    """Solve for `contrast` (C, *cells) on `grid`, with the cells of `solver_grid`.

    Args:
        tolerance: the relative residual of the solve; by default a fraction of the data's relative error.
        baseline: the contrast of a known scene on `grid`, whose fields are subtracted.
    """
    tolerance = tolerance or SOLVE_TOLERANCE_FRACTION * data.noise_model.total_error
    if baseline is not None:
        return ForwardSolution(
            solver_grid, simulate_change(data, contrast, baseline, grid, solver_grid, tolerance)
        )
    operators = data.get_operators(solver_grid)
    contrasts = transfer_contrast(data.operator_cache, grid, contrast, solver_grid)[None]
    basis = data.operator_cache.field_basis
    if len(operators.transmitters) < len(basis.excitation_weights):
        fields = operators.solve_source_fields(contrasts, operators.transmitters, tolerance)[0]
        return ForwardSolution(solver_grid, fields)
    if not can_keep_currents(data, solver_grid):
        sources = operators.antennas.superpose(basis.excitation_weights)
        fields = operators.solve_source_fields(contrasts, sources, tolerance)[0]
        return ForwardSolution(solver_grid, basis.transmitter_coefficients @ fields)
    return solve_basis_currents(data.operator_cache, contrasts, solver_grid, tolerance)[0]


def can_keep_currents(data: FrequencyData, solver_grid: Grid) -> bool:
    """Return whether the currents of all basis fields are small enough for a `ForwardSolution`."""
    field_count = len(data.operator_cache.field_basis.excitation_weights) * len(data.setup.components)
    return field_count * solver_grid.cell_count <= _MAX_KEPT_VALUE_COUNT


def solve_basis_currents(
    operator_cache: FrequencyOperatorCache, contrasts: Tensor, solver_grid: Grid, tolerance: float
) -> list[ForwardSolution]:
    """Return the solution, with its currents, for each of `contrasts` (B, C, *cells) on `solver_grid`."""
    operators = operator_cache.get_operators(solver_grid)
    basis = operator_cache.field_basis
    sources = operators.antennas.superpose(basis.excitation_weights)
    system = LippmannSchwingerSystem(operators.green, contrasts, len(sources), tolerance)
    currents = system.solve_currents(sources.on_cells()[None])
    fields = basis.transmitter_coefficients @ operators.radiate(currents)
    return [ForwardSolution(solver_grid, *pair) for pair in zip(fields, currents, strict=True)]
