"""A preconditioner that solves the scattering problem on a coarse grid."""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from invscat.linalg.cocr import run_cocr_cycle
from invscat.linalg.kronecker import KroneckerOperator, build_averaging_matrix, build_lagrange_matrix
from invscat.linalg.krylov import compute_system_norms
from invscat.linalg.norms import compute_squared_magnitude
from invscat.linalg.support_factorization import SupportFactorization
from invscat.physics.green_operator import DomainGreenOperator
from invscat.problem.array_types import FloatArray

# Cells below this fraction of the bulk contrast are omitted from the factorization. Empirical: a larger
# value makes the factorization cheaper and the preconditioner less accurate.
_SUPPORT_THRESHOLD = 0.004
# The relative residual of an iterative coarse solve. Empirical: it is about the coarse grid's own error.
_COARSE_TOLERANCE = 0.15
# Bounds the cost of a coarse solve that stagnates. The outer iteration accepts any approximation.
_MAX_COARSE_ITERATIONS = 300


class CoarseGrid(NamedTuple):
    """The side of a coarse cell divided by that of a fine cell, and how the coarse system is solved."""

    ratio: float
    is_iterative: bool = False


class TwoGridPreconditioner:
    """Approximates (I - αG')⁻¹ by M r = r + α P G'_c (I - α_c G'_c)⁻¹ R r, for one scene.

    G' is the nonlocal part of the Green operator, and the subscript c marks the coarse grid.

    Args:
        polarizability: α, (C or 1, *cells).

    Attributes:
        is_linear: whether M is. An iterative coarse solve is not.
    """

    def __init__(self, green: DomainGreenOperator, polarizability: Tensor, coarse_grid: CoarseGrid) -> None:
        self.is_linear = not coarse_grid.is_iterative
        self._polarizability = polarizability
        self._prolong, self._restrict = create_transfer_operators(green, polarizability, coarse_grid.ratio)
        coarse_polarizability = self._restrict(polarizability)
        coarse_shape = coarse_polarizability.shape[1:]
        self._coarse_green = green.get_coarse_operator(coarse_grid.ratio, coarse_shape)
        create_solver = _IterativeCoarseSolver if coarse_grid.is_iterative else _factorize_coarse_system
        self._solve_coarse_system = create_solver(self._coarse_green, coarse_polarizability)

    def __call__(self, residual: Tensor) -> Tensor:
        """Return M r for residuals (S, C, *cells)."""
        currents = self._solve_coarse_system(self._restrict(residual))
        fields = self._prolong(self._coarse_green.apply_nonlocal(currents))
        return fields.mul_(self._polarizability).add_(residual)


def _factorize_coarse_system(green: DomainGreenOperator, polarizability: Tensor) -> SupportFactorization:
    """Return the factorization of I - αG' on the object's support."""
    support = compute_support_mask(polarizability).expand(green.kernel.component_count, *green.shape)
    # G' is symmetric, so scaling its columns gives the transposed system.
    transposed_matrix = green.build_nonlocal_matrix(support[0].nonzero())
    transposed_matrix.mul_(-polarizability.expand(support.shape)[support]).diagonal().add_(1)
    return SupportFactorization(transposed_matrix, support)


class _IterativeCoarseSolver:
    """Approximates (I - αG')⁻¹ r = r + √α x by COCR on (I - √α G' √α) x = √α G' r."""

    def __init__(self, green: DomainGreenOperator, polarizability: Tensor) -> None:
        self._green = green
        self._scaling = polarizability.sqrt()

    def __call__(self, residual: Tensor) -> Tensor:
        """Return the solution for `residual`, (S, C, *cells), which is overwritten."""
        rhs = self._green.apply_nonlocal(residual[None]).mul_(self._scaling)
        apply_matrix = partial(self._green.apply_symmetric_system, self._scaling)
        cycle = run_cocr_cycle(
            apply_matrix, rhs, _COARSE_TOLERANCE * compute_system_norms(rhs), _MAX_COARSE_ITERATIONS
        )
        return residual.addcmul_(cycle.solution[0], self._scaling)


def compute_contrast_magnitude(contrast: Tensor) -> Tensor:
    """Return the largest |χ| over the components of `contrast`, (C, ...)."""
    return compute_squared_magnitude(contrast).amax(dim=0).sqrt()


def compute_bulk_magnitude(magnitude: Tensor) -> float:
    """Return Σ|χ|² / Σ|χ|, a mean of |χ| over the object that is independent of the empty cells."""
    return float(magnitude.square().sum() / magnitude.sum())


def compute_support_mask(contrast: Tensor) -> Tensor:
    """Return the cells, (*cells), in which `contrast`, (C, *cells), is not negligible."""
    magnitude = compute_contrast_magnitude(contrast)
    return magnitude > _SUPPORT_THRESHOLD * min(compute_bulk_magnitude(magnitude), 1)


def count_coarse_cells(cell_count: int, coarsening_ratio: float) -> int:
    """Return the coarse cell count along an axis. An extra cell at each end avoids extrapolation."""
    return math.ceil(cell_count / coarsening_ratio) + 2


def create_transfer_operators(
    green: DomainGreenOperator, contrast: Tensor, coarsening_ratio: float
) -> tuple[KroneckerOperator, KroneckerOperator]:
    """Return the prolongation P and the restriction R for the cells of `contrast`, (C, *cells)."""
    is_scalar = green.kernel.component_count == 1
    axis_matrices = [
        _build_transfer_matrices(length, coarsening_ratio, is_scalar) for length in contrast.shape[1:]
    ]
    prolongations, restrictions = zip(*axis_matrices, strict=True)
    return KroneckerOperator(prolongations, contrast), KroneckerOperator(restrictions, contrast)


@lru_cache(maxsize=512)
def _build_transfer_matrices(
    cell_count: int, coarsening_ratio: float, is_scalar: bool
) -> tuple[FloatArray, FloatArray]:
    """Return one axis's P, a cubic interpolation, and its R."""
    if coarsening_ratio == 1:
        return np.eye(cell_count), np.eye(cell_count)
    coarse_count = count_coarse_cells(cell_count, coarsening_ratio)
    fine_edges = np.arange(cell_count + 1.0)
    coarse_edges = cell_count / 2 + coarsening_ratio * (np.arange(coarse_count + 1) - coarse_count / 2)
    fractional_indices = (fine_edges[:-1] + 0.5 - coarse_edges[0]) / coarsening_ratio - 0.5
    prolongation = build_lagrange_matrix(coarse_count, fractional_indices, order=4)
    # R ∝ Pᵀ preserves four moments of a current, but widens the support. Vector fields gain nothing from
    # it, because surface charges set their convergence rate.
    if is_scalar:
        return prolongation, prolongation.T / coarsening_ratio
    return prolongation, build_averaging_matrix(fine_edges, coarse_edges)
