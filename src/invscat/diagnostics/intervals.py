"""The interval of each region's permittivity, and the variance of each cell's, in units of the parameters.

The constants are empirical, from simulated objects of 0.1 to 1.6 wavelengths. docs/accuracy.md has the rates.
"""

import numpy as np
from scipy import ndimage

from invscat.diagnostics.region_fit import RegionFit
from invscat.diagnostics.regions import Regions, compute_diameter, compute_systematic_error
from invscat.inversion.inverse_problem import InverseProblem
from invscat.problem.array_types import FloatArray

# The half width of an interval, in standard deviations.
STD_COUNT = 2.0
# Standard deviations that the fit cannot see, as fractions of a region's contrast: that of the linearisation,
# and that of an unknown shape if the data resolve nothing.
_LINEARIZATION_ERROR = 0.03
_UNRESOLVED_ERROR = 0.5
# A region of diameter d adds (this / d)² of its contrast, with both in length scales.
_SCALAR_BLUR_LENGTH = 0.06
_VECTOR_BLUR_LENGTH = 0.085
# Stronger objects are not quasi-static.
_MAX_DEPOLARIZATION = 2.0
# The fraction of the image's rms ripple that counts as a standard deviation.
_RIPPLE_FRACTION = 0.4
# An edge may lie this many length scales away, and at least one cell. This fraction of the image's range
# within that distance counts as a standard deviation.
_EDGE_DISTANCE = 0.05
_EDGE_FRACTION = 0.15
# If the data resolve nothing, every cell has this fraction of the strongest contrast as a standard deviation.
_UNRESOLVED_CELL_ERROR = 0.2


def compute_intervals(problem: InverseProblem, fit: RegionFit, mean_resolution: float) -> FloatArray:
    """Return the lowest and highest parameter (N, 2) of each region's channel, before any bounds.

    The data fix the product of a small region's contrast χ and its volume, so 1 / χ is Gaussian: a linear
    error t becomes t / (1 - t / χ). Where the data allow a volume of 0, the interval has no outer end.
    """
    regions = fit.regions
    indices = np.arange(regions.count)
    channels = regions.channels[1:]
    # At the ends of an interval, all the systematic error of the data is an error of χ.
    model_variance = _LINEARIZATION_ERROR**2 + (compute_systematic_error(problem) / STD_COUNT) ** 2
    shape_variances = (
        _compute_blur_errors(problem, fit) ** 2 + (_UNRESOLVED_ERROR * (1 - mean_resolution)) ** 2
    )
    ripple_variances = _RIPPLE_FRACTION**2 * regions.compute_means(regions.ripple**2)[1:].sum(axis=1)
    stds = np.sqrt(
        fit.covariance[indices, channels, indices, channels]
        + (model_variance + shape_variances) * np.vecdot(fit.steps, fit.steps)
        + ripple_variances
    )
    changes = fit.mean[indices, channels]
    # However far the linear step leads, the interval keeps one standard deviation about its start.
    errors = np.array(
        [np.minimum(changes - STD_COUNT * stds, -stds), np.maximum(changes + STD_COUNT * stds, stds)]
    )
    volume_ratios = np.maximum(1 - errors * fit.inverse_steps[indices, channels], np.finfo(float).eps)
    fitted_ends = fit.values[1 + indices, channels] + errors / volume_ratios

    # A fit of regions that misrepresent the object may be worse than the image, which therefore counts too.
    image_stds = np.sqrt(model_variance * np.vecdot(regions.values, regions.values)[1:] + ripple_variances)
    image_ends = regions.values[1 + indices, channels] + np.outer([-STD_COUNT, STD_COUNT], image_stds)
    return np.column_stack([np.minimum(fitted_ends, image_ends)[0], np.maximum(fitted_ends, image_ends)[1]])


def compute_cell_variances(regions: Regions, intervals: FloatArray, mean_resolution: float) -> FloatArray:
    """Return the variance (K - 1, *cells) of each channel of permittivity, given the regions' `intervals`.

    It is the sum for the region's value, the image's ripple, the position of edges and unresolved detail.
    """
    contrast = regions.contrast[:-1]
    squared_ripple = regions.ripple[:-1] ** 2
    magnitudes = np.linalg.norm(regions.values, axis=1)
    # An interval may reach a distant bound of the material, and counts as far as the region's own contrast.
    extents = abs(intervals - regions.select_channels(regions.values)).max(axis=1)
    value_variances = np.minimum(extents / STD_COUNT, magnitudes[1:]) ** 2
    background_variance = _RIPPLE_FRACTION**2 * regions.compute_means(squared_ripple)[0].max()
    window = (1, *[2 * max(round(_EDGE_DISTANCE * regions.length_scale), 1) + 1] * regions.labels.ndim)
    return np.asarray(
        np.r_[background_variance, value_variances][regions.labels]
        + _RIPPLE_FRACTION**2 * ndimage.maximum_filter(squared_ripple, window)
        + (_EDGE_FRACTION * ndimage.morphological_gradient(contrast, window)) ** 2
        + (_UNRESOLVED_CELL_ERROR * (1 - mean_resolution) * magnitudes.max()) ** 2
    )


def _compute_blur_errors(problem: InverseProblem, fit: RegionFit) -> FloatArray:
    """Return the relative standard deviation (N,) of each contrast from the blur of its outline.

    A vector field sees V χ / (1 + χ / ndim) of a small ball, so an error of V weighs 1 + χ / ndim times more.
    """
    ndim = problem.grid.ndim
    diameters = compute_diameter(fit.volumes[1:], ndim) / fit.regions.length_scale
    if any(len(data.setup.components) == 1 for data in problem.frequency_data):
        return (_SCALAR_BLUR_LENGTH / diameters) ** 2
    depolarization = np.minimum(1 + np.linalg.norm(fit.steps, axis=1) / ndim, _MAX_DEPOLARIZATION)
    return np.asarray(depolarization * (_VECTOR_BLUR_LENGTH / diameters) ** 2)
