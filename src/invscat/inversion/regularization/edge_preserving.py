"""The default regularizer of Gauss-Newton: regions with smooth boundaries, often of a few materials.

Weights are in nats, lengths in wavelengths and values relative to the image's contrast scale, so that one
set of constants serves every size and contrast. They are empirical, from varied simulated scenes.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.parameterization import estimate_contrast_scale
from invscat.inversion.regularization.material_levels import (
    find_levels,
    quantize_to_levels,
    score_homogeneity,
    score_piecewise_constancy,
)
from invscat.inversion.regularization.regularizer import Tikhonov
from invscat.inversion.regularization.total_variation import (
    Penalty,
    compute_forward_differences,
    compute_gradient_magnitude,
)
from invscat.linalg.kronecker import KroneckerOperator, build_gaussian_matrix

# The cost of an edge that is one wavelength long. The conductivity, which is noisier, pays more.
_TV_WEIGHT = 16.0
_CONDUCTIVITY_TV_FACTOR = 2.0
# ADMM's soft threshold on the differences, relative to the contrast scale.
_RELATIVE_SHRINKAGE = 0.2
# With edge normals, all edges cost this factor more, and those along the normals get this fraction off.
_EDGE_NORMAL_TV_FACTOR = 2.0
_EDGE_NORMAL_LENGTH = 0.9
# A slope below this many contrast scales per wavelength defines no normal.
_MIN_EDGE_SLOPE = 0.8
# Cells with a slope above this belong to an edge, and do not count towards the levels.
_MAX_FLAT_SLOPE = 1.6
# The standard deviation of the Gaussian filter that is applied before levels are found or assigned.
_LEVEL_SMOOTHING = 0.03
# The next two are for a heterogeneous and a homogeneous object: the Tikhonov weight towards the levels, and
# the Gaussian filter of the edge normals. The stronger prior would bias a heterogeneous object.
_LEVEL_WEIGHTS = (1500.0, 6000.0)
_EDGE_NORMAL_SMOOTHINGS = (0.1, 0.05)
# The boundary layer that is ignored when homogeneity is scored.
_BOUNDARY_WIDTH = 0.04


@dataclass(frozen=True)
class EdgePreservingRegularizer:
    """A non-convex prior, which builds its convex approximation about an image. Plain, it is total variation.

    Attributes:
        cells_per_wavelength: the unit of length.
        use_edge_normals: whether edges that follow the smoothed image's are cheaper, which prevents loss of
            contrast and staircasing.
        level_confidences: for each channel, from 0 to 1, how strongly values are drawn to its levels.
    """

    cells_per_wavelength: float
    use_edge_normals: bool = False
    level_confidences: tuple[float, ...] = ()

    @classmethod
    def from_problem(cls, problem: InverseProblem, *, use_edge_normals: bool = False) -> Self:
        # A domain under two wavelengths across is resolved more finely than its wavelength suggests.
        return cls(min(problem.cells_per_wavelength, max(problem.grid.shape) / 2), use_edge_normals)

    def with_levels(self, parameters: Tensor) -> Self:
        """Return the regularizer that also favours the levels at which `parameters` ≠ 0 are concentrated."""
        contrast_scale = estimate_contrast_scale(parameters)
        confidences = (
            score_piecewise_constancy(channel, levels, contrast_scale)
            for channel, levels in zip(parameters, self._find_levels(parameters, contrast_scale), strict=True)
        )
        return replace(self, level_confidences=tuple(confidences))

    def build_penalty(self, parameters: Tensor) -> Penalty:
        """Return the convex approximation about `parameters` ≠ 0, (K, *cells)."""
        ndim = parameters.ndim - 1
        contrast_scale = estimate_contrast_scale(parameters)
        tv_weight = _TV_WEIGHT / contrast_scale / self.cells_per_wavelength ** (ndim - 1)
        tv_weights = parameters.new_full((len(parameters), *[1] * ndim), tv_weight)
        tv_weights[-1] *= _CONDUCTIVITY_TV_FACTOR

        levels = self._find_levels(parameters, contrast_scale) if self.level_confidences else []
        margin_cells = math.ceil(_BOUNDARY_WIDTH * self.cells_per_wavelength)
        homogeneity = (
            score_homogeneity(parameters[0], levels[0], contrast_scale, margin_cells) if levels else 0
        )

        differences = compute_forward_differences(parameters)
        edge_normals = torch.zeros_like(differences)
        if self.use_edge_normals:
            smoothed = self._smooth_values(
                differences, _interpolate(_EDGE_NORMAL_SMOOTHINGS, homogeneity), ndim
            )
            min_slope = _MIN_EDGE_SLOPE * contrast_scale / self.cells_per_wavelength
            magnitude = (compute_gradient_magnitude(smoothed).square() + min_slope**2).sqrt()
            edge_normals = _EDGE_NORMAL_LENGTH * smoothed / magnitude
            tv_weights *= _EDGE_NORMAL_TV_FACTOR

        level_weight = _interpolate(_LEVEL_WEIGHTS, homogeneity)
        tikhonov_weights = torch.zeros_like(tv_weights)
        reference = torch.zeros_like(parameters)
        for index, channel_levels in enumerate(levels):
            if len(channel_levels) > 1:
                smoothed = self._smooth_values(parameters[index], _LEVEL_SMOOTHING, ndim)
                reference[index] = quantize_to_levels(smoothed, channel_levels)
                weight = self.level_confidences[index] * level_weight
                tikhonov_weights[index] = weight / contrast_scale**2 / self.cells_per_wavelength**ndim
        return Penalty(
            tv_weights=tv_weights,
            edge_normals=edge_normals,
            regularizer=Tikhonov(tikhonov_weights, reference),
            curvature=float(tv_weights.min()) / (_RELATIVE_SHRINKAGE * contrast_scale),
        )

    def _find_levels(self, parameters: Tensor, contrast_scale: float) -> list[Tensor]:
        """Find each channel's levels from its flat regions, since edges pass through every value."""
        ndim = parameters.ndim - 1
        slopes = compute_gradient_magnitude(compute_forward_differences(parameters))
        slopes = self._smooth_values(slopes, _LEVEL_SMOOTHING, ndim)[:, *[slice(1, None)] * ndim]
        flatness = 1 / (1 + (slopes * self.cells_per_wavelength / (_MAX_FLAT_SLOPE * contrast_scale)) ** 4)
        cell_volumes = flatness / self.cells_per_wavelength**ndim
        return [
            find_levels(channel, volumes, contrast_scale)
            for channel, volumes in zip(parameters, cell_volumes, strict=True)
        ]

    def _smooth_values(self, values: Tensor, width_in_wavelengths: float, ndim: int) -> Tensor:
        width = width_in_wavelengths * self.cells_per_wavelength
        matrices = (build_gaussian_matrix(n, width) for n in values.shape[-ndim:])
        return KroneckerOperator(matrices, values)(values)


def _interpolate(end_values: tuple[float, float], fraction: float) -> float:
    return end_values[0] + fraction * (end_values[1] - end_values[0])
