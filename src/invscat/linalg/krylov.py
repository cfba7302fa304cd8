"""The scaling, restarts and verification of the true residual that the Krylov methods have in common.

Vectors are shaped (B, S, ...), and the first two axes index K = B S independent systems.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from invscat.errors import ConvergenceError

type LinearOperator = Callable[[Tensor], Tensor]

# Up to this many iterations, the estimated residual norm equals the true one to rounding. Empirical.
_MAX_UNVERIFIED_ITERATIONS = 12
# A cycle that leaves more than this fraction of the residual norm has stagnated.
_STAGNATION_RATIO = 0.999
# Below this norm, the squares of a residual's entries can underflow in single precision.
_MIN_UNSCALED_NORM = 1e-10


class CycleResult(NamedTuple):
    """The result of a Krylov method between two restarts."""

    solution: Tensor
    iteration_count: int
    has_converged: bool


def solve_with_restarts(
    apply_matrix: LinearOperator,
    rhs: Tensor,
    run_cycle: Callable[[Tensor, Tensor, int], CycleResult],
    *,
    relative_tolerance: float,
    max_iterations: int,
) -> Tensor:
    """Solve A x = rhs until ‖r‖ ≤ relative_tolerance ‖rhs‖ in every system.

    Args:
        run_cycle: takes a residual, the residual norms (K,) to reach, and the remaining iteration count.

    Raises:
        ConvergenceError: if any system stagnates, or needs more than `max_iterations` over all cycles.
    """
    rhs, rhs_norm, scale = _prevent_underflow(rhs)
    solution = None
    residual = rhs
    relative_residual = 1.0
    iteration_count = 0
    while True:
        cycle = run_cycle(residual, relative_tolerance * rhs_norm, max_iterations - iteration_count)
        solution = cycle.solution if solution is None else solution + cycle.solution
        iteration_count += cycle.iteration_count
        if cycle.has_converged and iteration_count <= _MAX_UNVERIFIED_ITERATIONS:
            break
        residual = rhs - apply_matrix(solution)
        previous_relative_residual = relative_residual
        relative_residual = float((compute_system_norms(residual) / rhs_norm).max())
        if relative_residual <= relative_tolerance:
            break
        is_decreasing = relative_residual < _STAGNATION_RATIO * previous_relative_residual  # False for NaN.
        if iteration_count >= max_iterations or not is_decreasing:
            raise ConvergenceError(
                f"the field solve stopped at a relative residual of {relative_residual:.1e} after "
                f"{iteration_count} iterations, above its tolerance of {relative_tolerance:.1e}. The object "
                'may be resonant, or its contrast too high for the grid: try `precision="double"` or more '
                "cells."
            )
    return solution if scale is None else solution * scale


def _prevent_underflow(rhs: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return rhs / scale, its norms, and the scale: each system's largest entry, or None for no scaling."""
    rhs_norm = compute_system_norms(rhs)
    if not rhs_norm.min() < _MIN_UNSCALED_NORM:
        return rhs, rhs_norm, None
    max_magnitude = rhs.abs().amax(dim=tuple(range(2, rhs.ndim)), keepdim=True)
    scale = torch.where(max_magnitude > torch.finfo(max_magnitude.dtype).tiny, max_magnitude, 1)
    scaled_rhs = rhs * scale.reciprocal()
    # Only a zero right-hand side has a norm below 1 after scaling.
    return scaled_rhs, compute_system_norms(scaled_rhs).clamp_min(1), scale


def compute_system_norms(vectors: Tensor) -> Tensor:
    """Return the 2-norm of each system's vector, (K,)."""
    return torch.linalg.vector_norm(torch.view_as_real(vectors).flatten(2), dim=-1).flatten()
