"""ADMM's p-update: approximate solutions δ of (H + ρ_z ∇ᵀ∇ + ρ_w I) δ = r, one for each iteration."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from invscat.inversion.regularization.total_variation import (
    apply_differences_adjoint,
    compute_forward_differences,
)
from invscat.linalg.norms import compute_real_inner_product, compute_squared_norm
from invscat.linalg.recycled_subspace import RecycledSubspace

# A subspace has at most this many directions, and this many values in them: 256 MiB in single precision.
_MAX_DIRECTION_COUNT = 200
_MAX_SUBSPACE_VALUES = 2**25
# It is complete once this many of the latest directions together gain less than this, in nats. Empirical.
_GAIN_WINDOW = 10
_MIN_GAIN = 0.02


class UpdateSystem(NamedTuple):
    """H, a preconditioner of the whole matrix, ρ_z and ρ_w."""

    apply_hessian: Callable[[Tensor], Tensor]
    apply_preconditioner: Callable[[Tensor], Tensor]
    gradient_rho: float
    bounds_rho: float

    def apply_matrix(self, step: Tensor) -> Tensor:
        """Return (H + ρ_z ∇ᵀ∇ + ρ_w I) δ."""
        return self.apply_penalty_terms(step, compute_forward_differences(step)).add_(
            self.apply_hessian(step)
        )

    def apply_penalty_terms(self, step: Tensor, differences: Tensor) -> Tensor:
        """Return (ρ_z ∇ᵀ∇ + ρ_w I) δ, given ∇δ."""
        return (
            apply_differences_adjoint(differences).mul_(self.gradient_rho).add_(step, alpha=self.bounds_rho)
        )


class DescentUpdate:
    """One step of preconditioned steepest descent in each of `iteration_count` iterations."""

    def __init__(self, system: UpdateSystem, iteration_count: int) -> None:
        self._system = system
        self._remaining_count = iteration_count

    @property
    def is_finished(self) -> bool:
        return self._remaining_count == 0

    def solve(self, residual: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return δ, ∇δ and H δ."""
        self._remaining_count -= 1
        direction = self._system.apply_preconditioner(residual)
        hessian_product = self._system.apply_hessian(direction)
        differences = compute_forward_differences(direction)
        curvature = (
            compute_real_inner_product(direction, hessian_product)
            + self._system.gradient_rho * compute_squared_norm(differences)
            + self._system.bounds_rho * compute_squared_norm(direction)
        )
        # The preconditioner is exact for high spatial frequencies, which a step above 1 would amplify.
        slope = compute_real_inner_product(direction, residual)
        step_size = min(slope / curvature, 1.0) if curvature > 0 else 0.0
        return direction.mul_(step_size), differences.mul_(step_size), step_size * hessian_product


class SubspaceUpdate:
    """The best step in the span of all directions so far, which resolves what the preconditioner misses.

    It continues beyond `iteration_count` iterations until new directions gain little.
    """

    def __init__(self, system: UpdateSystem, iteration_count: int, like: Tensor) -> None:
        self._system = system
        self._min_count = iteration_count
        self._max_count = max(
            min(_MAX_DIRECTION_COUNT, _MAX_SUBSPACE_VALUES // like.numel()), iteration_count
        )
        self._subspace = RecycledSubspace(
            system.apply_matrix, system.apply_preconditioner, like, self._max_count
        )

    @property
    def is_finished(self) -> bool:
        gains = self._subspace.gains
        is_complete = len(gains) >= self._min_count and sum(gains[-_GAIN_WINDOW:]) < _MIN_GAIN
        return is_complete or len(gains) == self._max_count

    def solve(self, residual: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return δ, ∇δ and H δ."""
        step, product = self._subspace.solve(residual)
        differences = compute_forward_differences(step)
        return step, differences, product.sub_(self._system.apply_penalty_terms(step, differences))
