"""Inner products and squared magnitudes, without the slow `abs` of complex tensors."""

import torch
from torch import Tensor


def compute_squared_magnitude(values: Tensor) -> Tensor:
    """Return |values|² of a complex tensor, element by element."""
    return values.real.square().addcmul_(values.imag, values.imag)


def compute_squared_norm(values: Tensor) -> float:
    """Return Σ |values|²."""
    return compute_real_inner_product(values, values)


def compute_real_inner_product(left: Tensor, right: Tensor) -> float:
    """Return Re Σ conj(left) right."""
    return float(torch.vdot(left.reshape(-1), right.reshape(-1)).real)
