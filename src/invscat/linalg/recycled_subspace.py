"""Galerkin solutions of one positive definite system for a sequence of right-hand sides."""

from collections.abc import Callable

import torch
from torch import Tensor


class RecycledSubspace:
    """Approximates B⁻¹ r in the span of all earlier search directions and one new one.

    After n solves it has resolved as many of B's outlying eigenvalues as n steps of conjugate gradients,
    although every solve has another right-hand side.

    Args:
        apply_matrix, apply_preconditioner: real symmetric maps of tensors shaped like `like`.
        capacity: the number of solves.

    Attributes:
        gains: for each solve, how much its new direction lowered ½ xᵀBx - rᵀx.
    """

    def __init__(
        self,
        apply_matrix: Callable[[Tensor], Tensor],
        apply_preconditioner: Callable[[Tensor], Tensor],
        like: Tensor,
        capacity: int,
    ) -> None:
        self.gains: list[float] = []
        self._apply_matrix = apply_matrix
        self._apply_preconditioner = apply_preconditioner
        # The rows of the first are orthonormal in the inner product of B, and the second holds B times each.
        self._directions, self._products = like.new_empty((2, capacity, like.numel()))

    def solve(self, rhs: Tensor) -> tuple[Tensor, Tensor]:
        """Return x ≈ B⁻¹ `rhs`, and B x."""
        count = len(self.gains)
        directions = self._directions[:count]
        products = self._products[:count]
        coefficients = directions @ rhs.flatten()
        solution_product = coefficients @ products
        residual = rhs.flatten() - solution_product

        direction = self._apply_preconditioner(residual.view(rhs.shape)).flatten()
        overlaps = products @ direction
        solution, projection = torch.stack([coefficients, overlaps]) @ directions
        direction = direction - projection
        product = self._apply_matrix(direction.view(rhs.shape)).flatten()
        curvature = float(direction @ product)
        if curvature < float(overlaps @ overlaps):
            # Gram-Schmidt has removed most of the direction, and so amplified the rounding errors.
            overlaps = directions @ product
            direction -= overlaps @ directions
            product = product - overlaps @ products
            curvature = float(direction @ product)
        # A direction that a second pass halves again lies in the span, and is dropped.
        scale = curvature**-0.5 if curvature > 0 and curvature >= float(overlaps @ overlaps) else 0.0
        direction = torch.mul(direction, scale, out=self._directions[count])
        product = torch.mul(product, scale, out=self._products[count])

        step_size = float(direction @ residual)
        self.gains.append(step_size**2 / 2)
        solution.add_(direction, alpha=step_size)
        solution_product.add_(product, alpha=step_size)
        return solution.view(rhs.shape), solution_product.view(rhs.shape)
