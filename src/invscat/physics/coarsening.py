"""The cost model that chooses the two-grid preconditioner's coarse grid. It affects only speed and memory."""

import math

from torch import Tensor

from invscat.physics.green_operator import DomainGreenOperator
from invscat.physics.resampling import estimate_refractive_index, has_conductor
from invscat.physics.two_grid_preconditioner import (
    CoarseGrid,
    compute_bulk_magnitude,
    compute_contrast_magnitude,
    compute_support_mask,
    count_coarse_cells,
    create_transfer_operators,
)

# The dense matrix then takes 512 MB in complex64.
_MAX_UNKNOWNS = 8000
# The tolerated excess over that limit, since the ratio is chosen as if the object were compact. Empirical.
_UNKNOWN_COUNT_MARGIN = 1.3
# Coarse cells per wavelength in the material. Empirical: strong scatterers need the target, and below the
# minimum the preconditioner slows convergence.
_TARGET_CELLS_PER_WAVELENGTH = 4.0
_MIN_CELLS_PER_WAVELENGTH = 2.6
# Ratios are multiples of this step, so that transfer matrices are reused.
_RATIO_STEP = 0.5
# The restriction widens the object by this many coarse cells along each axis. Empirical.
_SCALAR_SUPPORT_GROWTH = 1.5
_VECTOR_SUPPORT_GROWTH = 0.7
# Factorizing n unknowns takes as long as one iteration on n³ / this many field values. Empirical.
_FACTORIZATION_SPEED_RATIO = 300.0
# The factorization may cost this multiple of the estimated unpreconditioned solve. Empirical.
_MAX_FACTORIZATION_COST_RATIO = 4
# Building a coarse grid takes at least as long as one iteration on this many field values. Empirical.
_CPU_SETUP_COST = 2**17
_GPU_SETUP_COST = 2**25
# Unpreconditioned iterations per squared radian of phase delay through the object. Empirical.
_ITERATIONS_PER_SQUARED_RADIAN = 3
# Above this estimate, which is about three times too high there, unpreconditioned GMRES may stagnate.
_MAX_UNPRECONDITIONED_ITERATIONS = 300
# The grid transfers mix curl-free and divergence-free currents, and the coarse solve amplifies that by |χ|.
# Empirical: on rods and spheres, COCR without a coarse grid is faster above this mean Σ|χ|² / Σ|χ|.
_MAX_VECTOR_CONTRAST = 40.0

# The remaining constants are empirical, and apply to an iterative coarse solve. Its grid has this many cells
# per wavelength in the material, and this many along the box, below which an iteration gets no cheaper.
_ITERATIVE_CELLS_PER_WAVELENGTH = 3.4
_MIN_ITERATIVE_COARSE_WIDTH = 13
# With a smaller ratio, or fewer unpreconditioned iterations, the coarse iterations save no time.
_MIN_ITERATIVE_RATIO = 2
_MIN_SAVED_ITERATIONS = 10
# The cost of a coarse iteration, in the unit of `_FACTORIZATION_SPEED_RATIO`: fixed, and per field value.
_COARSE_ITERATION_COST = 3.3e4
_COARSE_VALUE_COST = 3
# The total of coarse iterations is the unpreconditioned count times this power of the refractive index.
_COARSE_ITERATION_EXPONENT = 1.5


def choose_coarse_grid(green: DomainGreenOperator, contrast: Tensor, source_count: int) -> CoarseGrid | None:
    """Return the cheapest coarse grid for one contrast (C, *cells), or None if no affordable one helps."""
    magnitude = compute_contrast_magnitude(contrast)
    if not magnitude.any():
        return None
    direct_ratio, direct_cost = _plan_direct_solve(green, contrast, magnitude, source_count)
    iterative_ratio, iterative_cost = _plan_iterative_solve(green, contrast, magnitude, source_count)
    if iterative_cost < direct_cost:
        return CoarseGrid(iterative_ratio, is_iterative=True)
    return CoarseGrid(direct_ratio) if math.isfinite(direct_cost) else None


def _plan_iterative_solve(
    green: DomainGreenOperator, contrast: Tensor, magnitude: Tensor, source_count: int
) -> tuple[float, float]:
    """Return the coarsening ratio and the cost of the coarse iterations, infinite if they do not help."""
    # In 2D, an object too large for the factorization is so resonant that inexact coarse solves stagnate.
    if magnitude.ndim == 2:
        return 1, math.inf
    refractive_index = estimate_refractive_index(contrast)
    cells_per_wavelength = _compute_cells_per_wavelength(green, refractive_index)
    width_ratio = max(max(magnitude.shape) / _MIN_ITERATIVE_COARSE_WIDTH, _MIN_ITERATIVE_RATIO)
    ratio = min(cells_per_wavelength / _ITERATIVE_CELLS_PER_WAVELENGTH, width_ratio)
    ratio = _RATIO_STEP * round(ratio / _RATIO_STEP)
    saved_iterations = _estimate_unpreconditioned_iterations(green, magnitude)
    if ratio < _MIN_ITERATIVE_RATIO or saved_iterations < _MIN_SAVED_ITERATIONS:
        return ratio, math.inf
    coarse_cell_count = math.prod(count_coarse_cells(length, ratio) for length in magnitude.shape)
    value_count = source_count * green.kernel.component_count * coarse_cell_count
    iteration_count = saved_iterations * refractive_index**_COARSE_ITERATION_EXPONENT
    return ratio, iteration_count * (_COARSE_ITERATION_COST + _COARSE_VALUE_COST * value_count)


def _plan_direct_solve(
    green: DomainGreenOperator, contrast: Tensor, magnitude: Tensor, source_count: int
) -> tuple[float, float]:
    """Return the coarsening ratio and the cost of the factorization, infinite if it is not affordable.

    The budget is the cost of one GMRES iteration or, for a strong scatterer, of the iterations it saves.
    """
    component_count = green.kernel.component_count
    support_width = int(compute_support_mask(contrast).count_nonzero()) ** (1 / magnitude.ndim)
    support_growth = _SCALAR_SUPPORT_GROWTH if component_count == 1 else _VECTOR_SUPPORT_GROWTH

    def compute_min_ratio(iteration_budget: float) -> float:
        """Return the ratio at which the factorization costs as much as `iteration_budget` iterations."""
        cost = (
            _FACTORIZATION_SPEED_RATIO * iteration_budget * source_count * component_count * magnitude.numel()
        )
        unknown_count = min(cost ** (1 / 3), _MAX_UNKNOWNS)
        coarse_width = (unknown_count / component_count) ** (1 / magnitude.ndim)
        if coarse_width >= support_width:
            return 1.0
        return max(support_width / max(coarse_width - support_growth, 1), 1 + _RATIO_STEP)

    cells_per_wavelength = _compute_cells_per_wavelength(green, estimate_refractive_index(contrast))
    saved_iterations = _estimate_unpreconditioned_iterations(green, magnitude)
    ratio = min(compute_min_ratio(1), cells_per_wavelength / _TARGET_CELLS_PER_WAVELENGTH)
    ratio = max(ratio, compute_min_ratio(saved_iterations))
    max_step_count = int(cells_per_wavelength / _MIN_CELLS_PER_WAVELENGTH / _RATIO_STEP)
    ratio = max(_RATIO_STEP * min(round(ratio / _RATIO_STEP), max_step_count), 1)
    if ratio < compute_min_ratio(_MAX_FACTORIZATION_COST_RATIO * saved_iterations):
        return ratio, math.inf
    _, restrict = create_transfer_operators(green, contrast, ratio)
    unknown_count = component_count * int(compute_support_mask(restrict(contrast)).sum())
    if unknown_count > _UNKNOWN_COUNT_MARGIN * _MAX_UNKNOWNS:
        return ratio, math.inf
    return ratio, unknown_count**3 / _FACTORIZATION_SPEED_RATIO


def _compute_cells_per_wavelength(green: DomainGreenOperator, refractive_index: float) -> float:
    return 2 * math.pi / (abs(green.wavenumber) * green.spacing * refractive_index)


def exceeds_two_grid_contrast(green: DomainGreenOperator, contrast: Tensor) -> bool:
    """Return whether one contrast (C or 1, *cells) is too high for a coarse grid."""
    if green.kernel.component_count == 1:
        return has_conductor(contrast)
    return compute_bulk_magnitude(compute_contrast_magnitude(contrast)) > _MAX_VECTOR_CONTRAST


def is_unpreconditioned_cheaper(green: DomainGreenOperator, contrasts: Tensor, source_count: int) -> bool:
    """Return whether contrasts (B, C, *cells) are solved sooner without building each one's coarse grid."""
    magnitudes = compute_contrast_magnitude(contrasts.transpose(0, 1))
    strongest_magnitude = magnitudes[magnitudes.flatten(1).square().sum(dim=1).argmax()]
    if not strongest_magnitude.any():
        return True
    iteration_cost = source_count * green.kernel.component_count * strongest_magnitude.numel()
    setup_cost = _CPU_SETUP_COST if contrasts.is_cpu else _GPU_SETUP_COST
    max_iterations = min(setup_cost / iteration_cost, _MAX_UNPRECONDITIONED_ITERATIONS)
    return _estimate_unpreconditioned_iterations(green, strongest_magnitude) < max_iterations


def estimate_phase_delay(phase_per_cell: float, magnitude: Tensor) -> float:
    """Return k d (√(1 + |χ|) - 1) in radians, across an object of width d and `magnitude` |χ|, (*cells)."""
    bulk_magnitude = compute_bulk_magnitude(magnitude)
    width_in_cells = float(magnitude.sum() / bulk_magnitude) ** (1 / magnitude.ndim)
    return phase_per_cell * width_in_cells * (math.sqrt(1 + bulk_magnitude) - 1)


def _estimate_unpreconditioned_iterations(green: DomainGreenOperator, magnitude: Tensor) -> float:
    """Return 1 + c φ², where φ is the phase delay across the object."""
    phase_delay = estimate_phase_delay(abs(green.wavenumber) * green.spacing, magnitude)
    return 1 + _ITERATIONS_PER_SQUARED_RADIAN * phase_delay**2
