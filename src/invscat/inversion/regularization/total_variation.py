"""Finite differences, and the convex penalty built on them."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from invscat.inversion.regularization.regularizer import Regularizer


def compute_forward_differences(parameters: Tensor) -> Tensor:
    """Return ∇p, (axis, K, *(cells + 1)), of parameters (K, *cells) that are 0 outside their grid."""
    ndim = parameters.ndim - 1
    padded = pad(parameters, (1, 1) * ndim)
    shifted = [
        padded[:, *(slice(1, None) if other == axis else slice(-1) for other in range(ndim))]
        for axis in range(ndim)
    ]
    return torch.stack(shifted).sub_(padded[:, *[slice(-1)] * ndim])


def apply_differences_adjoint(differences: Tensor) -> Tensor:
    """Apply the adjoint of `compute_forward_differences`, which is minus the divergence."""
    ndim = len(differences)
    result = -differences.sum(dim=0)[:, *[slice(1, None)] * ndim]
    for axis, values in enumerate(differences):
        result += values[:, *(slice(-1) if other == axis else slice(1, None) for other in range(ndim))]
    return result


def compute_gradient_magnitude(differences: Tensor) -> Tensor:
    """Return |∇p| in each channel and cell."""
    return differences.square().sum(dim=0).sqrt_()


@dataclass(frozen=True, eq=False, kw_only=True)
class Penalty:
    """Σ tv_weights (|∇p| - edge_normals · ∇p) + regularizer_weight R(p).

    Attributes:
        tv_weights: (K, 1, ...), the weight of each channel's total variation.
        edge_normals: shaped like ∇p, with lengths below 1. Edges along them cost less (Lysaker, Osher and
            Tai, 2004).
        regularizer: R, which is used through its proximal operator.
        curvature: the penalty's typical second derivative, which scales ADMM's penalty parameters.
    """

    tv_weights: Tensor
    edge_normals: Tensor
    regularizer: Regularizer
    regularizer_weight: float = 1.0
    curvature: float

    @classmethod
    def from_regularizer(cls, regularizer: Regularizer, parameters: Tensor) -> Self:
        """Return R alone, with the curvature of the quadratic that has its value at `parameters` ≠ 0."""
        increase = regularizer.compute_value(parameters) - regularizer.compute_value(0 * parameters)
        return cls(
            tv_weights=parameters.new_zeros(()),
            edge_normals=torch.zeros_like(compute_forward_differences(parameters)),
            regularizer=regularizer,
            curvature=float(2 * abs(increase) / parameters.square().sum()),
        )

    def compute_value(self, parameters: Tensor) -> float:
        differences = compute_forward_differences(parameters)
        alignment = (self.edge_normals * differences).sum(dim=0)
        total_variation = (self.tv_weights * (compute_gradient_magnitude(differences) - alignment)).sum()
        return float(total_variation + self.regularizer_weight * self.regularizer.compute_value(parameters))

    def scale_weights(self, factor: float) -> Self:
        return replace(
            self,
            tv_weights=factor * self.tv_weights,
            regularizer_weight=factor * self.regularizer_weight,
            curvature=factor * self.curvature,
        )
