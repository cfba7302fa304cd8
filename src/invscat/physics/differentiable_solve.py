"""The Lippmann-Schwinger solve as an autograd function, differentiated implicitly by further solves."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.autograd import forward_ad

from invscat.linalg.backend import isolate_torch_state
from invscat.physics.derivatives import AutogradContext, VmapInfo
from invscat.physics.green_operator import DomainGreenOperator
from invscat.physics.lippmann_schwinger import LippmannSchwingerSystem


def solve_induced_currents(
    green: DomainGreenOperator, contrast: Tensor, incident: Tensor, tolerance: float
) -> Tensor:
    """Return w = χE, (B, S, C, *cells), differentiable in the contrast and in the incident fields.

    Args:
        contrast: (B, C or 1, *cells).
        incident: (B or 1, S, C, *cells).

    Raises:
        ConvergenceError: if the solve, or later the adjoint solve, does not reach `tolerance`.
    """
    return _InducedCurrents.apply(contrast, incident, _LazySystem(green, tolerance))


@dataclass
class _LazySystem:
    """One contrast's `LippmannSchwingerSystem`, shared by its solve and all derivatives of that solve.

    The first solve builds it, because only there has `torch.func` unwrapped the contrast.
    """

    green: DomainGreenOperator
    tolerance: float
    system: LippmannSchwingerSystem | None = None

    @isolate_torch_state()
    def solve_currents(self, contrast: Tensor, incident: Tensor) -> Tensor:
        if self.system is None:
            self.system = LippmannSchwingerSystem(self.green, contrast, incident.shape[1], self.tolerance)
        return self.system.solve_currents(incident)


class _InducedCurrents(torch.autograd.Function):
    """w = S e for incident fields e, with the complex symmetric S = (I - χG)⁻¹ χ.

    With the total field E = e + G w and u = dχ E, the differential is dw = u + S (de + G u). It holds
    where χ = 0 too, and applies only S and G, so higher derivatives follow by recursion.
    """

    @staticmethod
    def forward(contrast: Tensor, incident: Tensor, system: _LazySystem) -> Tensor:
        return system.solve_currents(contrast, incident)

    @staticmethod
    def setup_context(
        ctx: AutogradContext, inputs: tuple[Tensor, Tensor, _LazySystem], output: Tensor
    ) -> None:
        contrast, incident, ctx.system = inputs
        ctx.save_for_backward(contrast, incident, output)
        ctx.save_for_forward(contrast, incident, output)

    @staticmethod
    @isolate_torch_state()
    def backward(ctx: AutogradContext, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        contrast, incident, currents = ctx.saved_tensors
        green = ctx.system.green
        # S is complex symmetric, so the adjoint solve is a forward solve with a conjugated source.
        adjoint_source = gradient.conj().resolve_conj()
        adjoint_currents = _InducedCurrents.apply(contrast, adjoint_source, ctx.system)
        contrast_gradient = None
        incident_gradient = None
        if ctx.needs_input_grad[0]:
            total_field = incident + green(currents)
            adjoint_field = adjoint_source + green(adjoint_currents)
            field_product = (total_field * adjoint_field).sum(dim=1)
            contrast_gradient = field_product.sum_to_size(contrast.shape).conj().resolve_conj()
        if ctx.needs_input_grad[1]:
            incident_gradient = adjoint_currents.sum_to_size(incident.shape).conj().resolve_conj()
        return contrast_gradient, incident_gradient, None

    @staticmethod
    @isolate_torch_state()
    def jvp(ctx: AutogradContext, contrast_tangent: Tensor, incident_tangent: Tensor, _: None) -> Tensor:
        green = ctx.system.green
        # PyTorch disables forward mode in `jvp`, which would make jacfwd(jacfwd(f)) silently wrong.
        with forward_ad._set_fwd_grad_enabled(True):
            contrast, incident, currents = (
                forward_ad.unpack_dual(saved).primal for saved in ctx.saved_tensors
            )
            source = contrast_tangent[:, None] * (incident + green(currents))
            return source + _InducedCurrents.apply(contrast, incident_tangent + green(source), ctx.system)

    @staticmethod
    def vmap(
        info: VmapInfo,
        in_dims: tuple[int | None, int | None, None],
        contrast: Tensor,
        incident: Tensor,
        system: _LazySystem,
    ) -> tuple[Tensor, int]:
        contrast_axis, incident_axis, _ = in_dims
        incident = incident[None] if incident_axis is None else incident.movedim(incident_axis, 0)
        if contrast_axis is None:
            # The mapped axis is merged with the sources, which share one preconditioner.
            currents = _InducedCurrents.apply(contrast, incident.movedim(0, 1).flatten(1, 2), system)
            return currents.unflatten(1, (info.batch_size, -1)), 1
        # The mapped axis is merged with the scenes.
        contrast = contrast.movedim(contrast_axis, 0)
        incident = incident.expand(*contrast.shape[:2], *incident.shape[2:])
        currents = solve_induced_currents(
            system.green, contrast.flatten(0, 1), incident.flatten(0, 1), system.tolerance
        )
        return currents.unflatten(0, (info.batch_size, -1)), 0
