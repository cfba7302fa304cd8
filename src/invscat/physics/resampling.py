"""The grid resolution that a material needs, and the resampling of images between grids."""

import math
from functools import lru_cache, partial

from torch import Tensor
from torch.nn.functional import max_pool2d, max_pool3d

from invscat.linalg.kronecker import KroneckerOperator, build_averaging_matrix, build_cosine_matrix
from invscat.linalg.norms import compute_squared_magnitude
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.background import Medium
from invscat.problem.grid import Grid

# The usual rule for the method of moments, per wavelength in the material.
CELLS_PER_WAVELENGTH = 10
# Waves hardly penetrate a good conductor, so a larger Im χ needs no finer grid. Empirical.
_MAX_RESOLVED_LOSS = 3
# Above this Im χ a cell reflects like a metal, and its skin depth is under 1/28 of the background wavelength.
_CONDUCTOR_LOSS = 40.0
# A cosine series overshoots an edge by 9% of its height. Above this permittivity ratio, that brings cells
# near ε ≤ 0, where vector fields have surface resonances, and averaging is more accurate. Empirical.
_MAX_COSINE_PERMITTIVITY_RATIO = 6.0


def has_conductor(contrast: Tensor | ComplexArray) -> bool:
    """Return whether any cell is a good conductor, whose loss is both large and above its permittivity."""
    return bool((contrast.imag > contrast.real.clip(min=_CONDUCTOR_LOSS)).any())


def compute_cells_per_wavelength(grid: Grid, medium: Medium, contrast: ComplexArray) -> float:
    """Return the cell count per shortest wavelength, λ / √max(|1 + χ|, 1), in the object or background.

    With a good conductor the loss is ignored: the wave does not enter it, and only its outline needs cells.
    """
    resolved_contrast = contrast.real if has_conductor(contrast) else contrast
    max_permittivity_ratio = max(float(abs(1 + resolved_contrast).max()), 1)
    return medium.wavelength / math.sqrt(max_permittivity_ratio) / grid.spacing


def estimate_refractive_index(contrast: Tensor) -> float:
    """Return the refractive index relative to the background, averaged with weights |χ|; at least 1."""
    weights = compute_squared_magnitude(contrast).sqrt()
    if not weights.any():
        return 1.0
    permittivity_ratio = 1 + contrast.real + contrast.imag.clamp(0, _MAX_RESOLVED_LOSS)
    mean_ratio = float((permittivity_ratio * weights).sum() / weights.sum())
    return math.sqrt(max(mean_ratio, 1))


def compute_permittivity_ratios(contrasts: Tensor) -> Tensor:
    """Return the largest |ε| over the smallest, background included, for each of contrasts (B, ...)."""
    minima, maxima = compute_squared_magnitude(1 + contrasts).flatten(1).aminmax(dim=1)
    return (maxima.clamp_min(1) / minima.clamp_max(1)).sqrt()


def compute_subdivision_count(grid: Grid, medium: Medium, contrast: ComplexArray) -> int:
    """Return into how many parts each cell side must be divided to reach `CELLS_PER_WAVELENGTH`."""
    return math.ceil(CELLS_PER_WAVELENGTH / compute_cells_per_wavelength(grid, medium, contrast))


def create_averaging_operator(source_grid: Grid, target_grid: Grid, like: Tensor) -> KroneckerOperator:
    """Return the map that averages over each cell of `target_grid`. Values outside `source_grid` count as 0.

    Args:
        like: a tensor with the device and precision of the operands.
    """
    return KroneckerOperator(_build_averaging_matrices(source_grid, target_grid), like)


def resample_image(values: Tensor, source_grid: Grid, target_grid: Grid) -> Tensor:
    """Return `values`, (..., *source cells), averaged over each cell of `target_grid`."""
    if source_grid == target_grid:
        return values
    return create_averaging_operator(source_grid, target_grid, values)(values)


def create_restriction_operator(source_grid: Grid, solver_grid: Grid, like: Tensor) -> KroneckerOperator:
    """Return the map that takes a contrast to the cells of `solver_grid`, keeping its scattered fields.

    A coarser grid gets the contrast's lowest cosine modes. The integral of the contrast against any field
    that the grid resolves is then exact, where cell averages would have an error of second order in the
    cell size. The Gibbs oscillations extend over the whole grid, but do not couple to such a field.
    A finer grid gets the piecewise constant contrast.
    """
    if solver_grid.spacing <= source_grid.spacing:
        return create_averaging_operator(source_grid, solver_grid, like)
    ratio = source_grid.spacing / solver_grid.spacing
    matrices = _build_interpolation_matrices(solver_grid, source_grid)
    return KroneckerOperator((ratio * matrix.T for matrix in matrices), like)


def restrict_contrast(contrast: Tensor, source_grid: Grid, solver_grid: Grid) -> Tensor:
    """Return `contrast`, (..., *source cells), on `solver_grid`, as `create_restriction_operator` maps it."""
    if source_grid == solver_grid:
        return contrast
    return create_restriction_operator(source_grid, solver_grid, contrast)(contrast)


def transfer_scene_contrasts(
    contrasts: Tensor, scene_grid: Grid, solver_grid: Grid, *, is_scalar: bool
) -> Tensor:
    """Return contrasts (B, C, *cells) on `solver_grid`, as `restrict_contrast` maps them.

    For vector fields, a scene with a high permittivity ratio is averaged over the cells instead.

    Args:
        is_scalar: whether the field has one component, as in TM.
    """
    restricted = restrict_contrast(contrasts, scene_grid, solver_grid)
    if is_scalar or solver_grid.spacing <= scene_grid.spacing:
        return restricted
    is_high_contrast = compute_permittivity_ratios(contrasts) > _MAX_COSINE_PERMITTIVITY_RATIO
    restricted[is_high_contrast] = resample_image(contrasts, scene_grid, solver_grid)[is_high_contrast]
    return restricted


def interpolate_image(values: Tensor, coarse_grid: Grid, fine_grid: Grid) -> Tensor:
    """Return the cosine series of real `values`, (K, *coarse cells), at the centers of `fine_grid`.

    Each value is limited to the range of the neighbouring coarse cells, so edges do not ring.
    """
    series = KroneckerOperator(_build_interpolation_matrices(coarse_grid, fine_grid), values)(values)
    pool_maxima = partial(
        max_pool2d if coarse_grid.ndim == 2 else max_pool3d, kernel_size=3, stride=1, padding=1
    )
    lower = resample_image(-pool_maxima(-values), coarse_grid, fine_grid)
    upper = resample_image(pool_maxima(values), coarse_grid, fine_grid)
    return series.clamp(lower, upper)


def transfer_image(values: Tensor, source_grid: Grid, target_grid: Grid) -> Tensor:
    """Return real `values`, (K, *source cells), interpolated onto a finer grid or averaged onto any other."""
    resample = interpolate_image if target_grid.spacing < source_grid.spacing else resample_image
    return resample(values, source_grid, target_grid)


@lru_cache(maxsize=64)
def _build_interpolation_matrices(coarse_grid: Grid, fine_grid: Grid) -> list[FloatArray]:
    axes = zip(coarse_grid.get_cell_edges(), fine_grid.get_cell_centers(), strict=True)
    return [
        build_cosine_matrix(len(edges) - 1, (centers - edges[0]) / (edges[-1] - edges[0]))
        for edges, centers in axes
    ]


@lru_cache(maxsize=16)
def _build_averaging_matrices(source_grid: Grid, target_grid: Grid) -> list[FloatArray]:
    axes = zip(source_grid.get_cell_edges(), target_grid.get_cell_edges(), strict=True)
    return [build_averaging_matrix(source_edges, target_edges) for source_edges, target_edges in axes]
