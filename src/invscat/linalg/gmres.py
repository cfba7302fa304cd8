"""Restarted, right-preconditioned GMRES (Saad and Schultz, 1986) for many right-hand sides at once.

Vectors are shaped (B, S, ...), and each of the K = B S systems has its own Krylov space.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from invscat.linalg.krylov import CycleResult, LinearOperator, compute_system_norms, solve_with_restarts

# The memory budget of the Krylov basis, which sets the restart length.
_CPU_BASIS_BYTES = 2**29
_GPU_BASIS_BYTES = 2**32
# Empirical: shorter cycles stagnate, and in longer ones the orthogonalization dominates the cost.
_MIN_RESTART_LENGTH = 12
_MAX_RESTART_LENGTH = 150
# Most solves end within a few iterations, so the basis starts at this size and grows by this factor.
_BASIS_GROWTH_FACTOR = 3
# If every iteration has reduced the residual norm to below this fraction, then A M ≈ I, and the Richardson
# step x += M r gains as much as another iteration without a product with A. Empirical.
_MAX_RICHARDSON_RATE = 0.05
# The safety factor on the residual norm that is predicted after that step. Empirical.
_RICHARDSON_SAFETY_FACTOR = 1.5


def solve_gmres(
    apply_matrix: LinearOperator,
    rhs: Tensor,
    apply_preconditioner: LinearOperator,
    *,
    relative_tolerance: float,
    max_iterations: int,
    is_flexible: bool = False,
) -> Tensor:
    """Solve A x = rhs as A M y = rhs with x = M y, until ‖r‖ ≤ relative_tolerance ‖rhs‖ in every system.

    Args:
        is_flexible: allows an M that is not linear, such as an inner iteration, by storing M v for each basis
            vector v (Saad, 1993).

    Raises:
        ConvergenceError: if any system stagnates, or needs more than `max_iterations` over all cycles.
    """
    basis_bytes = _CPU_BASIS_BYTES if rhs.is_cpu else _GPU_BASIS_BYTES
    iteration_bytes = 2 * rhs.nbytes if is_flexible else rhs.nbytes
    restart_length = min(max(basis_bytes // iteration_bytes, _MIN_RESTART_LENGTH), _MAX_RESTART_LENGTH)

    def run_cycle(residual: Tensor, absolute_tolerance: Tensor, remaining_iterations: int) -> CycleResult:
        return _run_cycle(
            apply_matrix,
            residual,
            apply_preconditioner,
            absolute_tolerance=absolute_tolerance,
            max_iterations=min(restart_length, remaining_iterations),
            is_flexible=is_flexible,
        )

    return solve_with_restarts(
        apply_matrix, rhs, run_cycle, relative_tolerance=relative_tolerance, max_iterations=max_iterations
    )


def _run_cycle(
    apply_matrix: LinearOperator,
    rhs: Tensor,
    apply_preconditioner: LinearOperator,
    *,
    absolute_tolerance: Tensor,
    max_iterations: int,
    is_flexible: bool,
) -> CycleResult:
    """Return x = M V_j y, where y minimizes ‖β e₁ - H y‖, with A M V_j = V_{j+1} H and β = ‖rhs‖."""
    directions = []

    def apply_preconditioned_matrix(vector: Tensor) -> Tensor:
        direction = apply_preconditioner(vector)
        if is_flexible:
            directions.append(direction)
        return apply_matrix(direction)

    rhs_norm = compute_system_norms(rhs)
    arnoldi = _ArnoldiProcess(apply_preconditioned_matrix, rhs, rhs_norm, max_iterations)
    least_squares = _HessenbergLeastSquares(rhs_norm)
    is_active = rhs_norm > absolute_tolerance
    convergence_rate = 0.0  # The largest ratio of successive residual norms.
    for _ in range(max_iterations):
        previous_residual_norm = least_squares.residual_norm
        projections, subdiagonal = arnoldi.extend_basis()
        least_squares.append_column(projections, subdiagonal, is_active)
        residual_norm = least_squares.residual_norm
        rates = torch.where(is_active, residual_norm / previous_residual_norm, 0)
        convergence_rate = max(convergence_rate, float(rates.max()))
        is_active &= ~(residual_norm <= absolute_tolerance)  # A NaN stays active.
        has_richardson_step = not is_flexible and convergence_rate < _MAX_RICHARDSON_RATE
        is_converged = ~is_active
        if has_richardson_step:
            is_converged |= _RICHARDSON_SAFETY_FACTOR * convergence_rate * residual_norm <= absolute_tolerance
        has_converged = bool(is_converged.all())
        if has_converged:
            break
    coefficients, residual_coefficients = least_squares.solve()
    if is_flexible:
        solution = _combine_directions(directions, coefficients)
    else:
        coefficients = pad(coefficients, (0, 1))
        if has_richardson_step:
            coefficients += residual_coefficients
        solution = apply_preconditioner(arnoldi.combine_basis(coefficients))
    return CycleResult(solution, arnoldi.iteration_count, has_converged)


def _combine_directions(directions: list[Tensor], coefficients: Tensor) -> Tensor:
    """Return Σ_j y_j z_j for j directions z, each (B, S, ...), and coefficients y, (K, j)."""
    combination = directions[0].new_zeros(directions[0].shape)
    vectors = combination.view(len(coefficients), -1)
    for direction, column in zip(directions, coefficients.T.to(vectors.dtype), strict=True):
        vectors.addcmul_(direction.reshape(vectors.shape), column[:, None])
    return combination


class _ArnoldiProcess:
    """The orthonormal basis V of each system's Krylov space, built by classical Gram-Schmidt."""

    def __init__(
        self, apply_matrix: LinearOperator, rhs: Tensor, rhs_norm: Tensor, max_iterations: int
    ) -> None:
        self.iteration_count = 0
        self._apply_matrix = apply_matrix
        self._vector_shape = rhs.shape
        self._max_basis_size = max_iterations + 1
        # Added to each norm, so that an exactly solved system gives a zero vector instead of NaN.
        self._min_norm = torch.finfo(rhs_norm.dtype).tiny ** 0.5
        vectors = rhs.reshape(len(rhs_norm), -1)
        self._basis = rhs.new_empty((_BASIS_GROWTH_FACTOR, *vectors.shape))  # (capacity, K, N)
        torch.mul(vectors, (rhs_norm + self._min_norm).reciprocal()[:, None], out=self._basis[0])

    def extend_basis(self) -> tuple[Tensor, Tensor]:
        """Append v_{j+1}. Return H's new column: h_ij = v_iᴴ A v_j, (K, j), and h_{j+1,j}, (K, 1)."""
        size = self.iteration_count + 1
        basis = self._basis[:size].transpose(0, 1)
        vector = self._apply_matrix(self._basis[size - 1].view(self._vector_shape)).reshape(len(basis), 1, -1)
        # Conjugating the one vector avoids a conjugated copy of the whole basis.
        projections = (vector.conj_physical() @ basis.mT).conj_physical()
        vector.baddbmm_(projections, basis, alpha=-1)
        subdiagonal = compute_system_norms(vector)[:, None] + self._min_norm
        if size == len(self._basis):
            self._grow_basis()
        torch.mul(vector[:, 0], subdiagonal.reciprocal(), out=self._basis[size])
        self.iteration_count += 1
        return projections[:, 0], subdiagonal

    def combine_basis(self, coefficients: Tensor) -> Tensor:
        """Return V_{j+1} y for coefficients y, (K, j + 1)."""
        basis = self._basis[: self.iteration_count + 1].transpose(0, 1)
        return (coefficients.to(basis.dtype)[:, None] @ basis).view(self._vector_shape)

    def _grow_basis(self) -> None:
        capacity = min(_BASIS_GROWTH_FACTOR * len(self._basis), self._max_basis_size)
        basis = self._basis.new_empty((capacity, *self._basis.shape[1:]))
        basis[: len(self._basis)] = self._basis
        self._basis = basis


class _HessenbergLeastSquares:
    """The problem min ‖β e₁ - H y‖ for a growing (j + 1, j) Hessenberg matrix H, in double precision.

    The minimal residual is orthogonal to the range of H. With the left null vector u, uᵀ H = 0 and u₁ = 1,
    it is β ū / ‖u‖². One recurrence for u replaces the usual loop of Givens rotations, which is slow on
    batches and on a GPU.

    Attributes:
        residual_norm: (K,), β / ‖u‖.
    """

    def __init__(self, rhs_norm: Tensor) -> None:
        self.residual_norm = rhs_norm
        self._rhs_norm = rhs_norm
        self._columns: list[Tensor] = []
        self._null_vector = rhs_norm.new_ones((len(rhs_norm), 1), dtype=torch.complex128)

    def append_column(self, projections: Tensor, subdiagonal: Tensor, is_active: Tensor) -> None:
        """Extend H by a column. A system that is not active keeps its residual, and so its solution."""
        self._columns.append(torch.cat([projections, subdiagonal], dim=1).to(torch.complex128))
        entry = -(self._null_vector * projections).sum(dim=1, keepdim=True) / subdiagonal
        self._null_vector = torch.cat([self._null_vector, torch.where(is_active[:, None], entry, 0)], dim=1)
        self.residual_norm = self._rhs_norm / self._null_vector.norm(dim=1)

    def solve(self) -> tuple[Tensor, Tensor]:
        """Return y, (K, j), and its residual r = β e₁ - H y, (K, j + 1)."""
        row_count = len(self._columns) + 1
        columns = [pad(column, (0, row_count - column.shape[1])) for column in self._columns]
        hessenberg = torch.stack(columns, dim=2)
        residual = self._null_vector.conj() * (self.residual_norm / self._null_vector.norm(dim=1))[:, None]
        # Without its first row, H y = β e₁ - r is upper triangular.
        solution = torch.linalg.solve_triangular(hessenberg[:, 1:], -residual[:, 1:, None], upper=True)
        return solution[..., 0], residual
