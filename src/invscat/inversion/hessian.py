"""The terms of the Gauss-Newton Hessian, with small Jacobians in batches to save calls."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from invscat.inversion.jacobian import Jacobian
from invscat.inversion.jacobian_factors import JacobianFactors
from invscat.problem.grid import Grid

# The size of the right factors in one batch. Empirical: on a CPU, a larger batch exceeds the cache.
_CPU_BATCH_BYTES = 2**19
_GPU_BATCH_BYTES = 2**24


class HessianTerm(NamedTuple):
    """δp → 2 Re Σ_f w_f M_fᴴ J_fᴴ J_f M_f δp, for a batch of F Jacobians on `grid`.

    Attributes:
        contrast_matrix: each M_f, from a cell's parameters to its contrast, as (F C, K).
        weighted_transpose: each 2 w_f M_fᵀ, as (K, F C).
    """

    grid: Grid
    factors: JacobianFactors
    contrast_matrix: Tensor
    weighted_transpose: Tensor

    @classmethod
    def stack(cls, terms: Sequence[Self]) -> Self:
        """Return the terms of scenes with the same operators as one, with a leading axis of scenes."""
        factors = JacobianFactors.stack([term.factors for term in terms])
        weighted_transpose = torch.stack([term.weighted_transpose for term in terms])
        return cls(terms[0].grid, factors, terms[0].contrast_matrix, weighted_transpose)

    def __call__(self, perturbation: Tensor) -> Tensor:
        """Return the product with `perturbation`, ((B,) K, *cells), in the same shape."""
        contrast = self.contrast_matrix @ perturbation.flatten(-self.grid.ndim).to(self.contrast_matrix.dtype)
        fields = self.factors.apply(contrast.unflatten(-2, (self.factors.weights.shape[-3], -1)))
        # Re Mᴴ Jᴴ d = Re Mᵀ Jᵀ conj(d), which conjugates only the smallest tensor.
        product = self.factors.apply_transpose(fields.conj_physical_()).view(contrast.shape)
        return (self.weighted_transpose @ product).real.view(perturbation.shape)


def create_hessian_terms(
    jacobians: Sequence[Jacobian], contrast_matrices: Sequence[Tensor], weights: Sequence[float]
) -> list[HessianTerm]:
    """Return terms that sum to the Hessian, given each frequency's J_f, M_f (C or 1, K) and w_f."""

    def create_term(indices: Sequence[int]) -> HessianTerm:
        factors = JacobianFactors.stack([jacobians[index].factors for index in indices])
        matrices = [contrast_matrices[index].expand(factors.left_fields.shape[2], -1) for index in indices]
        weighted = [2 * weights[index] * matrix for index, matrix in zip(indices, matrices, strict=True)]
        return HessianTerm(jacobians[indices[0]].grid, factors, torch.cat(matrices), torch.cat(weighted).T)

    groups: defaultdict[tuple[Grid, str], list[int]] = defaultdict(list)
    for index, jacobian in enumerate(jacobians):
        groups[jacobian.grid, jacobian.data.setup.components].append(index)
    batch_bytes = _CPU_BATCH_BYTES if contrast_matrices[0].is_cpu else _GPU_BATCH_BYTES
    terms: list[HessianTerm] = []
    for indices in groups.values():
        item_bytes = max(jacobians[index].factors.right_fields.nbytes for index in indices)
        terms += map(create_term, itertools.batched(indices, max(batch_bytes // item_bytes, 1), strict=False))
    return terms
