"""The conjugate orthogonal conjugate residual method (Sogabe and Zhang, 2007), for many systems at once."""

from functools import partial

import torch
from torch import Tensor

from invscat.linalg.krylov import CycleResult, LinearOperator, compute_system_norms, solve_with_restarts

# The recurrence breaks down if bᵀb vanishes beside ‖b‖², as for a circular polarization on a round object.
# Below this ratio, the real and imaginary parts of b are solved separately. Empirical.
_MIN_RELATIVE_BILINEAR_FORM = 1e-3


def solve_cocr(
    apply_matrix: LinearOperator, rhs: Tensor, *, relative_tolerance: float, max_iterations: int
) -> Tensor:
    """Solve A x = rhs, (B, S, ...), for a complex symmetric A, until ‖r‖ ≤ relative_tolerance ‖rhs‖.

    Unlike GMRES it stores no basis, so the time and memory of an iteration are constant.

    Raises:
        ConvergenceError: if any system stagnates, or needs more than `max_iterations`.
    """
    solve = partial(
        solve_with_restarts,
        apply_matrix,
        run_cycle=partial(run_cocr_cycle, apply_matrix),
        relative_tolerance=relative_tolerance,
        max_iterations=max_iterations,
    )
    bilinear_forms = _compute_bilinear_form(rhs, rhs).abs().flatten()
    if (bilinear_forms < _MIN_RELATIVE_BILINEAR_FORM * compute_system_norms(rhs).square()).any():
        return solve(rhs.real.to(rhs.dtype)) + 1j * solve(rhs.imag.to(rhs.dtype))
    return solve(rhs)


def run_cocr_cycle(
    apply_matrix: LinearOperator, rhs: Tensor, absolute_tolerance: Tensor, max_iterations: int
) -> CycleResult:
    """Iterate p = r + βp, x += αp and r -= αAp, with ρ = rᵀAr, β = ρ / ρ_previous and α = ρ / (Ap)ᵀAp."""
    coefficient_shape = (*rhs.shape[:2], *[1] * (rhs.ndim - 2))
    # Unit norms keep the bilinear forms within the range of single precision.
    scale = compute_system_norms(rhs).clamp_min(torch.finfo(rhs.dtype).tiny)
    residual = rhs * scale.reciprocal().view(coefficient_shape)
    solution = torch.zeros_like(residual)
    direction = torch.zeros_like(residual)
    direction_product = torch.zeros_like(residual)
    rho = residual.new_zeros(coefficient_shape)
    for iteration in range(max_iterations + 1):
        # A converged system stops, because further iterations could increase its residual.
        is_active = (compute_system_norms(residual) * scale > absolute_tolerance).view(coefficient_shape)
        if iteration == max_iterations or not is_active.any():
            break
        residual_product = apply_matrix(residual)
        previous_rho = rho
        rho = _compute_bilinear_form(residual, residual_product)
        beta = _divide_where_active(rho, previous_rho, is_active)
        torch.addcmul(residual, direction, beta, out=direction)
        direction_product = residual_product.addcmul_(direction_product, beta)
        alpha = _divide_where_active(
            rho, _compute_bilinear_form(direction_product, direction_product), is_active
        )
        solution.addcmul_(direction, alpha)
        residual.addcmul_(direction_product, alpha, value=-1)
    # A NaN residual is not active either.
    has_converged = bool((compute_system_norms(residual) * scale <= absolute_tolerance).all())
    return CycleResult(solution.mul_(scale.view(coefficient_shape)), iteration, has_converged)


def _compute_bilinear_form(left: Tensor, right: Tensor) -> Tensor:
    """Return Σ left right of each system, without conjugation."""
    return (left * right).sum(dim=tuple(range(2, left.ndim)), keepdim=True)


def _divide_where_active(numerator: Tensor, denominator: Tensor, is_active: Tensor) -> Tensor:
    """Return the quotient, or 0 for a system that is inactive or has a zero denominator."""
    return torch.where(is_active & (denominator != 0), numerator / denominator, 0)
