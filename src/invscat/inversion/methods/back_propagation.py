"""Back-propagation: currents w ∝ G_Sᴴ d, then the contrast that minimises ‖χE - w‖²."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from invscat.inversion.batched_method import BatchedMethod, SceneSolver, create_finished_solver, stack_data
from invscat.inversion.contrast_fit import ContrastFit
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate
from invscat.linalg.norms import compute_squared_magnitude, compute_squared_norm
from invscat.physics.scattering_operators import ScatteringOperators
from invscat.progress import Progress

# Power fractions that are equal by symmetry differ by rounding, and must still pass the same threshold.
_EXCITATION_TOLERANCE = 0.99


@dataclass(frozen=True, kw_only=True)
class BackPropagation(BatchedMethod):
    """A non-iterative first image, which underestimates all but weak scatterers."""

    name = "bp"

    def prepare_solvers(self, problems: Sequence[InverseProblem], progress: Progress) -> list[SceneSolver]:
        first = problems[0]
        parameterization = first.parameterization
        fits = [ContrastFit(parameterization, parameterization.create_zeros()) for _ in problems]
        for index, data in enumerate(first.frequency_data):
            progress("Back-propagation", index / len(first.frequency_data))
            operators = data.get_operators(first.grid)
            currents, total_fields = back_propagate_fields(
                operators, *stack_data(problems, index), parameterization.region_mask
            )
            contrast_matrix = parameterization.build_contrast_matrix(data.operator_cache)
            incident = operators.transmitters.on_cells()
            if len(contrast_matrix) > 1:
                total_fields *= compute_excitation_mask(incident)
            weight = 1 / compute_squared_norm(incident)
            for fit, scene_currents, scene_fields in zip(fits, currents, total_fields, strict=True):
                fit.add_fields(contrast_matrix, scene_currents, scene_fields, weight)
        return [create_finished_solver(Estimate(fit.solve_parameters())) for fit in fits]


def compute_excitation_mask(incident: Tensor) -> Tensor:
    """Return 1 where an incident field (T, C, *cells) excites a component and 0 elsewhere, (T, C, 1, ...).

    The component must hold 1 / C of the field's power or, if it does so in no field, its largest fraction.
    """
    powers = compute_squared_magnitude(incident).sum(dim=tuple(range(2, incident.ndim)), keepdim=True)
    fractions = powers / powers.sum(dim=1, keepdim=True)
    threshold = fractions.amax(dim=0).clamp_max(1 / fractions.shape[1])
    return (fractions >= _EXCITATION_TOLERANCE * threshold).to(fractions)


def back_propagate_currents(
    operators: ScatteringOperators, measured: Tensor, mask: Tensor, region_mask: Tensor
) -> Tensor:
    """Return w = γ G_Sᴴ d, (..., T, C, *cells), for data d (..., T, R). Each γ minimises ‖d - G_S w‖."""
    currents = operators.radiate_adjoint(measured) * region_mask
    # Without this normalisation, the squares below underflow for weakly coupled antennas.
    currents /= torch.view_as_real(currents).abs().max().clamp_min(1e-30)
    radiated = mask * operators.radiate(currents)
    squared_norms = compute_squared_magnitude(radiated).sum(dim=-1)
    scales = torch.where(squared_norms > 0, torch.linalg.vecdot(radiated, measured) / squared_norms, 0)
    return currents.mul_(scales[..., *[None] * (region_mask.ndim + 1)])


def back_propagate_fields(
    operators: ScatteringOperators, measured: Tensor, mask: Tensor, region_mask: Tensor
) -> tuple[Tensor, Tensor]:
    """Return `back_propagate_currents` and their total fields E_inc + G_D w."""
    currents = back_propagate_currents(operators, measured, mask, region_mask)
    # A transmitter without data has w = 0. With its incident field kept, it would bias χ towards 0.
    has_data = mask.amax(dim=-1)[..., *[None] * (region_mask.ndim + 1)]
    return currents, operators.green(currents).add_(operators.transmitters.on_cells() * has_data)
