"""The direct sampling method (Ito, Jin and Zou, 2012)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from invscat.inversion.batched_method import BatchedMethod, SceneSolver, create_finished_solver, stack_data
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate
from invscat.inversion.methods.back_propagation import compute_excitation_mask
from invscat.linalg.norms import compute_squared_magnitude
from invscat.physics.scattering_operators import ScatteringOperators
from invscat.progress import Progress


@dataclass(frozen=True, kw_only=True)
class DirectSampling(BatchedMethod):
    """An indicator for each channel of permittivity, which locates objects and does not measure them."""

    name = "dsm"

    def prepare_solvers(self, problems: Sequence[InverseProblem], progress: Progress) -> list[SceneSolver]:
        first = problems[0]
        parameterization = first.parameterization
        indicators = torch.stack([parameterization.create_zeros()[:-1]] * len(problems))
        for index, data in enumerate(first.frequency_data):
            progress("Direct sampling", index / len(first.frequency_data))
            visibility = parameterization.build_contrast_matrix(data.operator_cache)[:, :-1] != 0
            operators = data.get_operators(first.grid)
            indicators += compute_sampling_indicator(operators, *stack_data(problems, index), visibility)
        indicators *= parameterization.region_mask
        return [create_finished_solver(Estimate(indicator, is_indicator=True)) for indicator in indicators]


def compute_sampling_indicator(
    operators: ScatteringOperators, measured: Tensor, mask: Tensor, visibility: Tensor
) -> Tensor:
    """Return the mean over transmitters of |⟨d, g_x⟩| / (‖d‖ ‖g_x‖), (..., K, *cells).

    Here d is a transmitter's data, and g_x the field at its receivers of a point source in cell x.

    Args:
        measured, mask: (..., T, R). One mask (T, R) may serve all scenes.
        visibility: (C or 1, K). Channel k uses the point source's components `visibility[:, k]`, and the
            transmitters that excite one of them.
    """
    grid = operators.grid
    selection = visibility.to(mask).expand(operators.green.kernel.component_count, -1).T
    back_propagated = operators.receivers.superpose(measured.conj()).on_cells()
    squared_correlations = selection @ compute_squared_magnitude(back_propagated).flatten(-grid.ndim)
    # Most transmitters have the same receivers, so ‖g_x‖ is computed once for each distinct mask.
    distinct_masks, mask_indices = mask.flatten(0, -2).unique(dim=0, return_inverse=True)
    point_source_norms = selection @ operators.receivers.sum_intensities(distinct_masks).flatten(2)
    data_norms = compute_squared_magnitude(measured).sum(dim=-1)[..., None, None]
    squared_norms = point_source_norms[mask_indices.view(mask.shape[:-1])] * data_norms
    cosines = torch.where(squared_norms > 0, squared_correlations / squared_norms, 0).sqrt_()

    excitation = compute_excitation_mask(operators.transmitters.on_cells()).flatten(1)
    is_used = (excitation @ selection.T).sign() * mask.amax(dim=-1, keepdim=True)
    weights = is_used / is_used.sum(dim=-2, keepdim=True).clamp_min(1)
    return cosines.mul_(weights[..., None]).sum(dim=-3).unflatten(-1, grid.shape)
