"""Bayesian A-optimal selection of a rig's transmitters, for a class of scenes.

The scenes' principal components are a Gaussian prior. About a few sample scenes, each transmitter adds its
Fisher information, and a set's expected error is that of the posterior, averaged over the samples.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from invscat import limits
from invscat.diagnostics.fisher_information import compute_fisher_information, compute_whitened_responses
from invscat.errors import InputError
from invscat.inversion.frequency_data import FrequencyData, subsample_frequencies
from invscat.inversion.jacobian import Jacobian
from invscat.inversion.parameterization import MaterialParameterization, compute_contrast
from invscat.physics.operator_cache import FrequencyOperatorCache
from invscat.preprocessing.noise_estimation import SOLVER_ERROR, NoiseModel
from invscat.problem.array_types import ComplexArray
from invscat.problem.grid import Grid
from invscat.problem.material import Material
from invscat.progress import Progress

# The scenes of the prior, and the first of them about which the problem is linearized. With the numbers of
# principal components and frequencies, they bound the cost; more do not change the selection.
PRIOR_SCENE_COUNT = 1500
SAMPLE_SCENE_COUNT = 16
_COMPONENT_COUNT = 192
_MAX_FREQUENCY_COUNT = 9
# Ranking sets of transmitters needs no more accurate a solve.
_SOLVE_TOLERANCE = 1e-2
# In larger sets, exchanging one transmitter for another gains nothing measurable.
_MAX_EXCHANGE_SET_SIZE = 8


class PosteriorErrorModel:
    """The expected relative RMSE of the permittivity, for any set of the transmitters.

    Args:
        scenes: the prior's scenes, on `grid`.
        sample_fields: (scenes, F, T, R), the noise-free fields of the first of them.
        noise: relative to the rms field.
    """

    def __init__(
        self,
        operator_caches: Sequence[FrequencyOperatorCache],
        grid: Grid,
        scenes: Sequence[Material],
        sample_fields: ComplexArray,
        *,
        noise: float,
        anisotropy: str,
        progress: Progress,
    ) -> None:
        setup = operator_caches[0].setup
        self.transmitter_count = setup.transmitters.count
        samples = [_create_frequency_data(fields, operator_caches, noise) for fields in sample_fields]
        if len(scenes) < 2 or not any(samples):
            raise InputError("the scenes do not differ from each other or from the background. Give others.")
        sampled_caches = [data.operator_cache for data in next(filter(None, samples))]
        parameterization = MaterialParameterization.from_operators(sampled_caches, grid, anisotropy)
        parameters = torch.stack(
            [parameterization.clamp_parameters(parameterization.encode_material(scene)) for scene in scenes]
        )
        centered = (parameters - parameters.mean(dim=0)).flatten(1) / math.sqrt(len(scenes))
        eigenvectors = torch.linalg.eigh(centered @ centered.T)[1][:, -_COMPONENT_COUNT:]
        components = (eigenvectors.T @ centered).unflatten(1, parameters.shape[1:])

        # The error is that of the first channel of permittivity, relative to each cell's typical value.
        permittivities = Material.stack(scenes).get_permittivity(setup.components[0])
        cell_weights = parameterization.backend.to_real(np.sqrt(np.mean(permittivities**-2.0, axis=0)))
        cell_weights = cell_weights.flatten() * (
            parameterization.scaling.scale[0] / math.sqrt(grid.cell_count)
        )
        weighted_components = components[:, 0].flatten(1) * cell_weights
        self._error_metric = (weighted_components @ weighted_components.T).double()
        prior_variance = (centered[:, : grid.cell_count] * cell_weights).square().sum()
        self._truncated_variance = max(float(prior_variance - self._error_metric.trace()), 0)

        informations = []
        for index, frequency_data in enumerate(samples):
            progress("Sampling the scenes", index / len(samples))
            terms = [
                _compute_transmitter_information(data, parameterization, parameters[index], components)
                for data in frequency_data
            ]
            if terms:
                informations.append(reduce(torch.add, terms))
        self._informations = torch.stack(informations, dim=1)

    def predict_error(self, transmitters: Sequence[int]) -> float:
        """Return the mean over the samples of √tr(metric x posterior covariance), for these transmitters."""
        precision = self._informations[list(transmitters)].sum(dim=0).double()
        precision.diagonal(dim1=1, dim2=2).add_(1)
        covariance = torch.cholesky_inverse(torch.linalg.cholesky(precision))
        variances = (covariance * self._error_metric).sum(dim=(1, 2)) + self._truncated_variance
        return float(variances.sqrt().mean())


def check_problem_size(transmitter_count: int, grid: Grid) -> None:
    """Raise `InputError` if the selection would exceed the limits, before any scene is drawn."""
    limits.check_limit(transmitter_count, limits.MAX_CANDIDATES, "transmitters to choose from", "List fewer.")
    # Two real parameters take the memory of one complex field value.
    limits.check_field_memory(PRIOR_SCENE_COUNT * grid.cell_count // 2)


def _create_frequency_data(
    fields: ComplexArray, operator_caches: Sequence[FrequencyOperatorCache], noise: float
) -> list[FrequencyData]:
    """Return one scene's noise-free fields (F, T, R) with a stated noise; none if they are all zero."""
    solver_error = SOLVER_ERROR[operator_caches[0].setup.mode]
    noise_model = NoiseModel(noise=noise, systematic_error=solver_error, min_systematic_error=solver_error)
    frequency_data = [
        FrequencyData(
            operator_cache=operator_cache,
            fields_with_outliers=values.astype(np.complex128),
            outlier_mask=np.zeros(values.shape, bool),
            noise_model=noise_model,
        )
        for operator_cache, values in zip(operator_caches, fields, strict=True)
    ]
    frequency_data = [data for data in frequency_data if data.squared_norm > 0]
    return subsample_frequencies(frequency_data, _MAX_FREQUENCY_COUNT) if frequency_data else []


def _compute_transmitter_information(
    data: FrequencyData, parameterization: MaterialParameterization, parameters: Tensor, components: Tensor
) -> Tensor:
    """Return each transmitter's Fisher information (T, P, P) on the `components` (P, K, *cells)."""
    matrix = parameterization.build_contrast_matrix(data.operator_cache)
    jacobian = Jacobian(data, parameterization.grid, compute_contrast(matrix, parameters), _SOLVE_TOLERANCE)

    def create_patterns(chunk: slice) -> Tensor:
        return torch.stack([compute_contrast(matrix, component) for component in components[chunk]])

    responses = compute_whitened_responses(jacobian, create_patterns, len(components))
    return compute_fisher_information(responses.transpose(0, 1))


def select_transmitters(
    predict_error: Callable[[Sequence[int]], float], transmitter_count: int, max_size: int, progress: Progress
) -> list[list[int]]:
    """Return a set of each size up to `max_size`, by greedy addition and then pairwise exchange."""
    candidates = set(range(transmitter_count))
    selections = []
    best: list[int] = []
    for size in range(1, max_size + 1):
        progress("Selecting transmitters", (size - 1) / max_size)
        extended = [sorted([*best, added]) for added in sorted(candidates - set(best))]
        best = min([*extended, select_evenly_spaced(transmitter_count, size)], key=predict_error)
        previous = None
        while best != previous and 1 < size <= _MAX_EXCHANGE_SET_SIZE:
            previous = best
            unused = sorted(candidates - set(best))
            exchanged = [sorted({*best, added} - {removed}) for removed in best for added in unused]
            best = min([best, *exchanged], key=predict_error)
        selections.append(best)
    return selections


def select_evenly_spaced(transmitter_count: int, size: int) -> list[int]:
    """Return the middle index of each of `size` equal runs of the transmitters."""
    return [(2 * run + 1) * transmitter_count // (2 * size) for run in range(size)]
