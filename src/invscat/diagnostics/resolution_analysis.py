"""How much of an image the data determine, and how much is left to the prior."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from invscat.diagnostics.fisher_information import compute_fisher_information, compute_whitened_responses
from invscat.inversion.frequency_data import FrequencyData, subsample_frequencies
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.jacobian import Jacobian, solve_jacobians
from invscat.inversion.method import Estimate
from invscat.inversion.parameterization import MaterialParameterization, compute_contrast
from invscat.linalg.kronecker import KroneckerOperator
from invscat.linalg.norms import compute_squared_norm
from invscat.physics.resampling import resample_image
from invscat.problem.array_types import FloatArray, IntArray

# The analysed spatial frequencies, as a multiple of the wavenumber k. Scattered fields carry up to 2k.
_BANDWIDTH = 1.5
# However small the domain is, the modes of up to four half periods are analysed.
_MIN_MODE_ORDER = 4.5
# These bound the cost. The mean resolution changes little beyond them.
_MAX_MODE_COUNT = 400
_MAX_FREQUENCY_COUNT = 9


def compute_mean_resolution(problem: InverseProblem, estimate: Estimate) -> float:
    """Return the mean of the resolution matrix's diagonal at the estimate, from 0 to 1.

    The prior is white on the low cosine modes of every channel, with the estimate's mean square in total.
    The result is the mean of λ / (1 + λ) over the eigenvalues of the prior variance times the Fisher
    information: the fraction of the prior variance that the data remove.
    """
    parameterization = problem.parameterization
    mode_orders = _list_mode_orders(problem)
    information = reduce(
        torch.add,
        (
            _compute_mode_information(jacobian, parameterization, mode_orders)
            for jacobian in get_jacobians(problem, estimate)
        ),
    )
    prior_variance = compute_squared_norm(estimate.parameters) / problem.grid.cell_count / len(information)
    eigenvalues = torch.linalg.eigvalsh(prior_variance * information).clamp_min(0)
    mean_resolution = (eigenvalues / (1 + eigenvalues)).mean() / parameterization.region_mask.mean()
    return min(float(mean_resolution), 1.0)


def compute_resolution(problem: InverseProblem, mean_resolution: float) -> float:
    """Return the finest detail that the data decide, in metres.

    It is the half period up to which the analysed modes number `mean_resolution` of them all.
    """
    grid = problem.grid
    mode_count = len(_list_mode_orders(problem))
    # The orders up to n fill a quadrant or an octant of radius n + 1/2.
    order = (max(mean_resolution * mode_count, 1) * 2 * grid.ndim / math.pi) ** (1 / grid.ndim)
    return float(grid.spacing * grid.cell_count ** (1 / grid.ndim) / order)


def _list_mode_orders(problem: InverseProblem) -> IntArray:
    """Return the half periods along each axis, (modes, ndim), of the lowest cosine modes in the band."""
    grid = problem.grid
    frequency_data = subsample_frequencies(problem.frequency_data, _MAX_FREQUENCY_COUNT)
    wavenumber = float(np.mean([abs(data.medium.wavenumber) for data in frequency_data]))
    max_order = max(_BANDWIDTH * wavenumber * grid.longest_side / math.pi, _MIN_MODE_ORDER)
    orders = np.indices([min(math.ceil(max_order), 64)] * grid.ndim).reshape(grid.ndim, -1).T
    radial_orders = np.linalg.norm(orders * max(grid.shape) / np.array(grid.shape), axis=1)
    mode_count = min(int((radial_orders <= max_order).sum()), _MAX_MODE_COUNT)
    return orders[np.argsort(radial_orders, kind="stable")[:mode_count]]


def get_jacobians(problem: InverseProblem, estimate: Estimate) -> list[Jacobian]:
    """Return the Jacobians at `estimate` of the frequencies that are analysed.

    Raises:
        ConvergenceError: if a forward solve fails.
    """
    frequency_data = subsample_frequencies(problem.frequency_data, _MAX_FREQUENCY_COUNT)
    return [_get_jacobian(data, problem.parameterization, estimate) for data in frequency_data]


def _get_jacobian(
    data: FrequencyData, parameterization: MaterialParameterization, estimate: Estimate
) -> Jacobian:
    """Return the method's own Jacobian of `data` if it has one, and otherwise a coarse one."""
    for jacobian in estimate.jacobians:
        if jacobian.data is data:
            return jacobian
    contrast_matrix = parameterization.build_contrast_matrix(data.operator_cache)
    contrast = compute_contrast(contrast_matrix, parameterization.add_baseline(estimate.parameters))
    return solve_jacobians([data], [contrast], parameterization.grid)[0]


def compute_channel_responses(
    jacobian: Jacobian,
    parameterization: MaterialParameterization,
    create_patterns: Callable[[slice], Tensor],
    pattern_count: int,
) -> Tensor:
    """Return the whitened responses (K, P, measured pairs) to each of P real patterns in each channel.

    Args:
        create_patterns: returns a slice of the patterns, (P, *cells) on the Jacobian's grid.
    """
    contrast_matrix = parameterization.build_contrast_matrix(jacobian.data.operator_cache)
    # The responses are computed for each component of the contrast, of which there are fewer than channels.
    component_count = len(contrast_matrix)
    identity = torch.eye(component_count).to(contrast_matrix)
    identity = identity.view(component_count, component_count, *[1] * jacobian.grid.ndim)
    responses = compute_whitened_responses(
        jacobian, lambda indices: identity * create_patterns(indices)[:, None, None], pattern_count
    )
    return _convert_to_channels(responses, jacobian.data, contrast_matrix)


def _convert_to_channels(responses: Tensor, data: FrequencyData, contrast_matrix: Tensor) -> Tensor:
    """Return (K, P, measured pairs) from the responses (P, C or 1, T, R) to the contrast's components."""
    responses = responses.flatten(-2).index_select(-1, data.mask.flatten().nonzero()[:, 0])
    return torch.tensordot(contrast_matrix, responses, dims=([0], [1]))


def _compute_mode_information(
    jacobian: Jacobian, parameterization: MaterialParameterization, mode_orders: IntArray
) -> Tensor:
    """Return the Fisher information (K modes, K modes) on each cosine mode of each channel."""
    data = jacobian.data
    region_mask = resample_image(parameterization.region_mask, parameterization.grid, jacobian.grid)
    order_counts = tuple(mode_orders.max(axis=0) + 1)
    matrices = map(_build_cosine_modes, order_counts, jacobian.grid.shape, strict=True)
    mode_indices = torch.from_numpy(np.ravel_multi_index(tuple(mode_orders.T), order_counts))
    responses = jacobian.apply_to_modes(
        region_mask, KroneckerOperator(matrices, region_mask), mode_indices.to(region_mask.device)
    )
    contrast_matrix = parameterization.build_contrast_matrix(data.operator_cache)
    responses = _convert_to_channels(
        responses, data, contrast_matrix / math.sqrt(data.compute_variance() / 2)
    )
    return compute_fisher_information(responses.flatten(0, 1)).double()


def _build_cosine_modes(order_count: int, cell_count: int) -> FloatArray:
    """Return the first basis functions of the DCT-II, (order, cell), each with a mean square of 1."""
    orders = np.arange(order_count)[:, None]
    modes: FloatArray = np.cos(np.pi * orders * (np.arange(cell_count) + 0.5) / cell_count)
    return np.where(orders == 0, modes, math.sqrt(2) * modes)
