"""The Gauss-Newton step under a Gaussian prior whose standard deviation varies from cell to cell."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import scipy.fft
from torch import Tensor

from invscat.linalg.conjugate_gradient import solve_conjugate_gradient
from invscat.linalg.kronecker import KroneckerOperator


class CorrelationFilter(Protocol):
    """B, which maps white noise (K, *cells) to a correlated field with a mean variance of 1."""

    def __call__(self, values: Tensor) -> Tensor: ...

    def apply_transpose(self, values: Tensor) -> Tensor: ...


class MapStep(NamedTuple):
    """The step δp = σ B z, (K, *cells), and z, whose squared norm is its squared Mahalanobis distance."""

    change: Tensor
    whitened_change: Tensor


class GaussianMixtureFilter:
    """The filter of a sum of independent fields with Gaussian correlations. It is diagonal in cosine modes.

    Args:
        components: for each field, the standard deviation of its blur in cells and its share of the variance.
        like: parameters (K, *cells) with the shape, device and precision of the operands.
    """

    def __init__(self, components: Sequence[tuple[float, float]], like: Tensor) -> None:
        shape = like.shape[1:]
        matrices = (scipy.fft.dct(np.eye(count), axis=0, norm="ortho") for count in shape)
        self._cosine_transform = KroneckerOperator(matrices, like)
        wavenumbers = np.ix_(*(math.pi * np.arange(count) / count for count in shape))
        squared_wavenumbers = sum(wavenumber**2 for wavenumber in wavenumbers)
        power = np.zeros(shape)
        for width, share in components:
            component_power = np.exp(-squared_wavenumbers * width**2)
            power += share * component_power / component_power.mean()
        self._amplitudes = like.new_tensor(np.sqrt(power))

    def __call__(self, values: Tensor) -> Tensor:
        return self._cosine_transform.apply_transpose(self._amplitudes * values)

    def apply_transpose(self, values: Tensor) -> Tensor:
        return self._amplitudes * self._cosine_transform(values)


def solve_map_step(
    apply_hessian: Callable[[Tensor], Tensor],
    negative_gradient: Tensor,
    prior_std: Tensor,
    correlation_filter: CorrelationFilter,
    *,
    relative_tolerance: float,
    max_iterations: int,
    batch_ndim: int = 0,
) -> MapStep:
    """Solve (I + Bᵀσ H σB) z = Bᵀσ `negative_gradient` by conjugate gradients, where σ is `prior_std`.

    Args:
        batch_ndim: how many leading axes of the tensors index scenes.
    """

    def apply_posterior_precision(whitened: Tensor) -> Tensor:
        product = apply_hessian(prior_std * correlation_filter(whitened))
        return correlation_filter.apply_transpose(prior_std * product).add_(whitened)

    whitened_change = solve_conjugate_gradient(
        apply_posterior_precision,
        correlation_filter.apply_transpose(prior_std * negative_gradient),
        relative_tolerance=relative_tolerance,
        max_iterations=max_iterations,
        batch_ndim=batch_ndim,
    )
    return MapStep(prior_std * correlation_filter(whitened_change), whitened_change)
