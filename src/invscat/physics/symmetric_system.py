"""The complex symmetric form of the Lippmann-Schwinger equation, for metals and resonant objects."""

from functools import partial

from torch import Tensor

from invscat.linalg.cocr import solve_cocr
from invscat.linalg.krylov import CycleResult, LinearOperator, solve_with_restarts
from invscat.linalg.support_factorization import SupportFactorization
from invscat.physics.green_operator import DomainGreenOperator

# A cell's own field in TM, in units of k²h². It only scales the system, so this estimate suffices.
_SCALAR_SELF_TERM = 0.25 + 0.25j
# Factorizing n unknowns takes as long as a whole COCR solve of n³ / this many field values. Empirical.
_FACTORIZATION_SPEED_RATIO = 6e4
# The dense matrix then takes 72 MB in complex64.
_MAX_FACTORIZED_UNKNOWNS = 3000


class SymmetricSystem:
    """(I - s (G' - g) s) x = s E_inc with w = s x, for polarizabilities α, (B, C or 1, *cells).

    With s² = α / (1 - αg) for a cell's field g at its own centre, the diagonal is about 1 even in a metal.
    In TE and 3D α is bounded already, and g is 0. The method is COCR or, if a single scene occupies few
    cells, a factorization with iterative refinement.

    Args:
        source_count: how many incident fields will be solved for.
    """

    def __init__(self, green: DomainGreenOperator, polarizability: Tensor, source_count: int) -> None:
        self._green = green
        is_scalar = green.kernel.component_count == 1
        self._self_term = _SCALAR_SELF_TERM * (green.wavenumber * green.spacing) ** 2 if is_scalar else 0
        self._squared_scaling = (polarizability / (1 - self._self_term * polarizability))[:, None]
        self._scaling = self._squared_scaling.sqrt()
        self._factorization = self._factorize(source_count) if len(polarizability) == 1 else None

    def solve_currents(self, incident: Tensor, *, relative_tolerance: float, max_iterations: int) -> Tensor:
        """Return w, (B, S, C, *cells), for incident fields (B or 1, S, C, *cells).

        Raises:
            ConvergenceError: if any solve does not reach the tolerance.
        """
        solve = solve_cocr if self._factorization is None else partial(_refine_solution, self._factorization)
        solution = solve(
            self._apply_matrix,
            self._scaling * incident,
            relative_tolerance=relative_tolerance,
            max_iterations=max_iterations,
        )
        return solution.mul_(self._scaling)

    def _apply_matrix(self, vector: Tensor) -> Tensor:
        product = self._green.apply_symmetric_system(self._scaling, vector)
        if self._self_term:
            product.addcmul_(self._squared_scaling, vector, value=self._self_term)
        return product

    def _factorize(self, source_count: int) -> SupportFactorization | None:
        """Return the factorization on the occupied cells, or None if COCR is faster."""
        scaling = self._scaling[0, 0].expand(self._green.kernel.component_count, *self._scaling.shape[3:])
        support = (scaling != 0).any(dim=0).expand(scaling.shape)
        unknown_count = int(support.count_nonzero())
        is_faster = unknown_count**3 < _FACTORIZATION_SPEED_RATIO * source_count * scaling.numel()
        if not is_faster or unknown_count > _MAX_FACTORIZED_UNKNOWNS:
            return None
        factors = scaling[support]
        matrix = self._green.build_nonlocal_matrix(support[0].nonzero())
        matrix.diagonal().sub_(self._self_term)
        matrix.mul_(factors).mul_(-factors[:, None]).diagonal().add_(1)
        return SupportFactorization(matrix, support)


def _refine_solution(
    factorization: SupportFactorization,
    apply_matrix: LinearOperator,
    rhs: Tensor,
    *,
    relative_tolerance: float,
    max_iterations: int,
) -> Tensor:
    """Solve for `rhs`, (1, S, C, *cells), and then for the true residual until it meets the tolerance."""

    def run_cycle(residual: Tensor, *_: object) -> CycleResult:
        return CycleResult(factorization(residual[0].clone())[None], iteration_count=1, has_converged=False)

    return solve_with_restarts(
        apply_matrix, rhs, run_cycle, relative_tolerance=relative_tolerance, max_iterations=max_iterations
    )
