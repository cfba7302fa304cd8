"""Products with Jacobians that are stored as two factors of total fields, singly or in batches."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from torch import Tensor


class JacobianFactors(NamedTuple):
    """J δχ = weights · A (Σ_cells U δχ Vᵀ) Bᵀ between two groups of P and Q antennas, on N cells.

    The tensors may share a leading batch axis.

    Attributes:
        left_coefficients, left_fields: A, (P, L), and U, (L, C, N).
        right_coefficients, right_fields: B, (Q, M), and V, (M, C N).
        weights: (P, Q), real.
    """

    left_coefficients: Tensor
    left_fields: Tensor
    right_coefficients: Tensor
    right_fields: Tensor
    weights: Tensor

    @classmethod
    def stack(cls, items: Sequence[Self]) -> Self:
        """Return the batch of `items`, with the counts P, Q, L and M padded by zeros to the largest."""
        return cls(*map(_stack_padded_tensors, zip(*items, strict=True)))

    def apply(self, perturbation: Tensor) -> Tensor:
        """Return J δχ, (..., P, Q), for δχ (..., C or 1, N)."""
        return self.radiate_currents(self.left_fields * perturbation.unsqueeze(-3))

    def radiate_currents(self, currents: Tensor) -> Tensor:
        """Return the weighted fields (..., P, Q) of the `currents` U δχ, (..., L, C, N)."""
        return self.expand_projections(currents.flatten(-2) @ self.right_fields.mT)

    def expand_projections(self, projections: Tensor) -> Tensor:
        """Return the weighted fields (..., P, Q) of the `projections` Σ_cells U δχ Vᵀ, (..., L, M)."""
        return self.weights * (self.left_coefficients @ projections @ self.right_coefficients.mT)

    def apply_transpose(self, fields: Tensor) -> Tensor:
        """Return Jᵀ fields, (C, N), for fields (P, Q)."""
        coefficients = self.left_coefficients.mT @ (self.weights * fields) @ self.right_coefficients
        product = (coefficients @ self.right_fields).view(self.left_fields.shape)
        return product.mul_(self.left_fields).sum(dim=-3)


def _stack_padded_tensors(tensors: Sequence[Tensor]) -> Tensor:
    """Stack `tensors`, padded with zeros to the largest shape. A single one is not copied."""
    if len(tensors) == 1:
        return tensors[0][None]
    shape = map(max, zip(*(tensor.shape for tensor in tensors), strict=True))
    stacked = tensors[0].new_zeros((len(tensors), *shape))
    for index, tensor in enumerate(tensors):
        stacked[index][tuple(slice(length) for length in tensor.shape)] = tensor
    return stacked
