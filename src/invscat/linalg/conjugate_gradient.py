"""The conjugate-gradient method."""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def solve_conjugate_gradient(
    apply_matrix: Callable[[Tensor], Tensor],
    rhs: Tensor,
    *,
    relative_tolerance: float,
    max_iterations: int,
    batch_ndim: int = 0,
) -> Tensor:
    """Solve A x = rhs for a symmetric positive definite A, until ‖r‖ ≤ relative_tolerance ‖rhs‖.

    After `max_iterations` it returns the last iterate: truncating an inner solve is its intended use.
    Each residual is orthogonalised against the earlier ones, which are kept. Otherwise the iterations
    amplify rounding errors of 1e-7 to 1e-2.

    Args:
        batch_ndim: how many leading axes index independent systems. Each stops as it would alone.
    """
    residual = rhs.reshape(math.prod(rhs.shape[:batch_ndim]), 1, -1)
    direction = residual
    solution = residual.new_zeros(residual.shape)
    basis = residual.new_empty((max_iterations, *residual[:, 0].shape)).transpose(0, 1)
    squared_norm = _compute_inner_products(residual, residual)
    target_squared_norm = relative_tolerance**2 * squared_norm
    for index in range(max_iterations):
        is_converged = squared_norm <= target_squared_norm
        if is_converged.all():
            break
        basis[:, index, None] = residual * squared_norm.rsqrt().masked_fill_(is_converged, 0)
        matrix_product = apply_matrix(direction.view(rhs.shape)).reshape(residual.shape)
        curvature = _compute_inner_products(direction, matrix_product)
        step_size = (squared_norm / curvature).masked_fill_(is_converged, 0)
        solution.addcmul_(direction, step_size)
        residual = residual.addcmul(matrix_product, step_size, value=-1)
        earlier_residuals = basis[:, : index + 1]
        residual -= (residual @ earlier_residuals.mH) @ earlier_residuals
        previous_squared_norm = squared_norm
        squared_norm = _compute_inner_products(residual, residual)
        norm_ratio = (squared_norm / previous_squared_norm).masked_fill_(is_converged, 0)
        direction = residual.addcmul(direction, norm_ratio)
    return solution.view(rhs.shape)


def _compute_inner_products(left: Tensor, right: Tensor) -> Tensor:
    """Return Re Σ conj(left) right, (B, 1, 1), for vectors (B, 1, N)."""
    return torch.linalg.vecdot(left, right).real[..., None]
