"""Compression of smooth fields, such as the total field in TM, to a few nodes per wavelength."""

import math
from functools import lru_cache

import numpy as np
from torch import Tensor

from invscat.linalg.kronecker import KroneckerOperator, build_lagrange_matrix
from invscat.problem.array_types import FloatArray
from invscat.problem.grid import Grid

# Empirical: together they keep the interpolation error near 1%.
_NODES_PER_WAVELENGTH = 5
_INTERPOLATION_ORDER = 6


def compute_node_counts(image_grid: Grid, cells_per_wavelength: float) -> list[int]:
    """Return the node count along each axis, in array order. It is at most the cell count."""
    node_counts = []
    for cell_count in image_grid.shape:
        required_count = math.ceil(_NODES_PER_WAVELENGTH * cell_count / cells_per_wavelength) + 1
        node_counts.append(min(max(required_count, _INTERPOLATION_ORDER), cell_count))
    return node_counts


def sample_at_nodes(
    fields: Tensor, solver_grid: Grid, image_grid: Grid, cells_per_wavelength: float
) -> Tensor:
    """Return fields (..., *solver cells) at nodes from the first cell center of `image_grid` to its last."""
    node_counts = compute_node_counts(image_grid, cells_per_wavelength)
    axes = zip(solver_grid.get_cell_centers(), image_grid.get_cell_centers(), node_counts, strict=True)
    matrices = []
    for solver_centers, image_centers, node_count in axes:
        nodes = np.linspace(image_centers[0], image_centers[-1], node_count)
        fractional_indices = (nodes - solver_centers[0]) / solver_grid.spacing
        matrices.append(build_lagrange_matrix(len(solver_centers), fractional_indices, _INTERPOLATION_ORDER))
    return KroneckerOperator(matrices, fields)(fields)


def interpolate_to_cells(fields: Tensor, image_grid: Grid, target_grid: Grid | None = None) -> Tensor:
    """Invert `sample_at_nodes`, onto `image_grid` or onto another `target_grid` over the same domain."""
    if target_grid is None:
        target_grid = image_grid
    matrices = _build_interpolation_matrices(fields.shape[-image_grid.ndim :], image_grid, target_grid)
    return KroneckerOperator(matrices, fields)(fields)


@lru_cache(maxsize=8)
def _build_interpolation_matrices(
    node_counts: tuple[int, ...], image_grid: Grid, target_grid: Grid
) -> list[FloatArray]:
    axes = zip(node_counts, image_grid.get_cell_centers(), target_grid.get_cell_centers(), strict=True)
    matrices = []
    for node_count, image_centers, target_centers in axes:
        fractional_indices = np.interp(target_centers, image_centers[[0, -1]], [0, node_count - 1])
        matrices.append(build_lagrange_matrix(node_count, fractional_indices, _INTERPOLATION_ORDER))
    return matrices
