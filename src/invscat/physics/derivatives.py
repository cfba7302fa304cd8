"""Support for PyTorch's reverse mode, forward mode and function transforms, to any order."""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd import forward_ad

from invscat.linalg.backend import isolate_torch_state
from invscat.linalg.krylov import LinearOperator

type AutogradContext = Any
"""The `ctx` of a `torch.autograd.Function`, which takes arbitrary attributes."""


class VmapInfo(Protocol):
    """The `info` that PyTorch passes to a `vmap` rule."""

    batch_size: int


def is_tracked(values: Tensor) -> bool:
    """Return whether autograd, in either mode, or a `torch.func` transform tracks `values`."""
    return (
        (values.requires_grad and torch.is_grad_enabled())
        or torch.func.debug_unwrap(values, recurse=False) is not values
        or forward_ad.unpack_dual(values).tangent is not None
    )


class LinearMap(torch.autograd.Function):
    """y = A x for a constant A, given as functions for A and Aᴴ that accept any leading axes.

    The functions receive untracked tensors only, so they may work in place.
    """

    @staticmethod
    def forward(values: Tensor, operator: LinearOperator, adjoint: LinearOperator) -> Tensor:
        # A backward pass runs under the caller's state, outside the call that built the graph.
        with isolate_torch_state():
            # Autograd forbids in-place changes to an output that is a view; `detach` drops that relation.
            return operator(values.detach()).detach()

    @staticmethod
    def setup_context(
        ctx: AutogradContext, inputs: tuple[Tensor, LinearOperator, LinearOperator], output: Tensor
    ) -> None:
        _, ctx.operator, ctx.adjoint = inputs

    @staticmethod
    def backward(ctx: AutogradContext, gradient: Tensor) -> tuple[Tensor, None, None]:
        return LinearMap.apply(gradient, ctx.adjoint, ctx.operator), None, None

    @staticmethod
    def jvp(ctx: AutogradContext, tangent: Tensor, *_: None) -> Tensor:
        return LinearMap.apply(tangent, ctx.operator, ctx.adjoint)

    @staticmethod
    def vmap(
        info: VmapInfo,
        in_dims: tuple[int, None, None],
        values: Tensor,
        operator: LinearOperator,
        adjoint: LinearOperator,
    ) -> tuple[Tensor, int]:
        return LinearMap.apply(values.movedim(in_dims[0], 0), operator, adjoint), 0
