"""The coarsest grid on which a forward solve is accurate enough for a given misfit.

The constants are empirical, from the errors of simulated scenes against solves on much finer grids.
"""

import math

from torch import Tensor

from invscat.physics.operator_cache import FrequencyOperatorCache
from invscat.physics.resampling import estimate_refractive_index, has_conductor, transfer_scene_contrasts
from invscat.problem.grid import Grid

# The cells per wavelength for a relative misfit of 1. The discretisation error falls as the sixth power of
# the cell size in TM, and as its square in TE and 3D.
_SCALAR_CELLS_PER_WAVELENGTH = 4.0
_VECTOR_CELLS_PER_WAVELENGTH = 1.4
# The incident field of a nearby antenna varies over its distance from the domain.
_CELLS_PER_ANTENNA_DISTANCE = 1.8
# In TE and 3D an edge adds an error of this × ((ε - 1) / (ε + 1))² / cell count.
_EDGE_ERROR_FACTOR = 5.0
# A lower bound, so that the grid chosen for an empty initial image remains valid in the first iterations.
_MIN_REFRACTIVE_INDEX = 1.15
# By dimension: fewer cells along the longest side save no time.
_MIN_CELL_COUNT = {2: 20, 3: 10}
# By dimension: rounding lets frequencies and iterations share their grids' operators.
_CELL_COUNT_MULTIPLE = {2: 4, 3: 2}
# Between these multiples of the image's cell count, another grid is not worth its error or its cost.
_MAX_COARSENING_FRACTION = 0.85
_MIN_SUBDIVISION_FACTOR = 1.5


def choose_solver_grid(
    operator_cache: FrequencyOperatorCache, grid: Grid, contrast: Tensor, misfit: float
) -> Grid:
    """Return a grid whose discretisation error for `contrast` on `grid` is well below `misfit`."""
    # A conductor's outline is that of its cells, and its cosine modes would ring with gain.
    if has_conductor(contrast):
        return grid
    refractive_index = estimate_refractive_index(contrast)
    wavelength_count = (
        max(refractive_index, _MIN_REFRACTIVE_INDEX) * operator_cache.domain_size_in_wavelengths
    )
    is_vector_field = len(operator_cache.setup.components) > 1
    cells_per_wavelength = _SCALAR_CELLS_PER_WAVELENGTH * misfit ** (-1 / 6)
    if is_vector_field:
        cells_per_wavelength = max(cells_per_wavelength, _VECTOR_CELLS_PER_WAVELENGTH / math.sqrt(misfit))
    cell_count = max(cells_per_wavelength * wavelength_count, _MIN_CELL_COUNT[grid.ndim])
    if grid.ndim == 2 and cell_count > _MIN_SUBDIVISION_FACTOR * max(grid.shape):
        return grid.subdivide_cells(2)

    cells_per_distance = _CELLS_PER_ANTENNA_DISTANCE / math.sqrt(misfit)
    cell_count = max(cell_count, cells_per_distance / operator_cache.relative_antenna_distance)
    if is_vector_field:
        polarizability = (refractive_index**2 - 1) / (refractive_index**2 + 1)
        cell_count = max(cell_count, _EDGE_ERROR_FACTOR * polarizability**2 / misfit)
    multiple = _CELL_COUNT_MULTIPLE[grid.ndim]
    cell_count = multiple * math.ceil(cell_count / multiple)
    if cell_count > _MAX_COARSENING_FRACTION * max(grid.shape):
        return grid
    return grid.create_covering_grid(cell_count)


def transfer_contrast(
    operator_cache: FrequencyOperatorCache, grid: Grid, contrast: Tensor, solver_grid: Grid
) -> Tensor:
    """Return `contrast`, (C or 1, *cells) on `grid`, on `solver_grid`."""
    is_scalar = len(operator_cache.setup.components) == 1
    return transfer_scene_contrasts(contrast[None], grid, solver_grid, is_scalar=is_scalar)[0]
