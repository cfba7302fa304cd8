"""The direct solution of a system that is the identity outside a subset of its unknowns."""

import torch
from torch import Tensor


class SupportFactorization:
    """Applies A⁻¹ by a dense LU factorization on the support, which serves every right-hand side.

    Args:
        transposed_matrix: Aᵀ between the unknowns in the support, which is A in LAPACK's column-major order.
        support: True for those unknowns, in the shape of one right-hand side.
    """

    def __init__(self, transposed_matrix: Tensor, support: Tensor) -> None:
        self._unknown_indices = support.flatten().nonzero()[:, 0]
        self._lu_factors, self._pivots, _ = torch.linalg.lu_factor_ex(transposed_matrix.T)

    def __call__(self, rhs: Tensor) -> Tensor:
        """Return the solutions for `rhs`, (S, ...), which is overwritten."""
        flat_rhs = rhs.flatten(1)
        selected = flat_rhs.index_select(1, self._unknown_indices)
        solution = torch.linalg.lu_solve(self._lu_factors, self._pivots, selected.T).T
        return flat_rhs.index_copy_(1, self._unknown_indices, solution).view(rhs.shape)
