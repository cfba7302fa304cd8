"""Detecting whether an image is piecewise constant, and at which values (levels).

The thresholds are empirical, from simulated scenes of discs, polygons and graded media.
"""

import numpy as np
import scipy.ndimage
import torch
from torch import Tensor

from invscat.problem.array_types import FloatArray

# Values within this fraction of the contrast scale count as one material. It is the histogram's bandwidth.
_RELATIVE_BANDWIDTH = 0.06
_BINS_PER_BANDWIDTH = 4
# The histogram's margin, in bandwidths, beyond which its Gaussian kernel is negligible.
_MARGIN_BANDWIDTHS = 3
# Values within this many bandwidths of 0 are the background's ripple.
_BACKGROUND_BANDWIDTHS = 2.5
# A material must fill this many square or cubic wavelengths, or half as much as the largest does.
_MIN_VOLUME = 0.2
# The density of values at the levels over that of a uniform distribution, for scores of 0 and 1.
_CONCENTRATION_RANGE = (1.5, 2.2)
# The fraction of an object's interior at its one level, for scores of 0 and 1.
_HOMOGENEITY_RANGE = (0.83, 0.93)


def find_levels(channel: Tensor, cell_volumes: Tensor, contrast_scale: float) -> Tensor:
    """Return 0 and the peaks of the smoothed histogram of `channel` (*cells), ascending.

    Args:
        cell_volumes: each cell's weight in the histogram, in square or cubic wavelengths.
    """
    bandwidth = _RELATIVE_BANDWIDTH * contrast_scale
    bin_width = bandwidth / _BINS_PER_BANDWIDTH
    values = channel.flatten().cpu().numpy()
    first_bin = values.min() - _MARGIN_BANDWIDTHS * bandwidth
    weights = cell_volumes.flatten().cpu().numpy() * (abs(values) > bandwidth)
    counts = np.bincount(((values - first_bin) / bin_width).round().astype(int), weights)
    counts = np.pad(counts, (0, _MARGIN_BANDWIDTHS * _BINS_PER_BANDWIDTH))
    # With a kernel of height 1, a peak is as high as its material's volume.
    kernel_sum = _BINS_PER_BANDWIDTH * np.sqrt(2 * np.pi)
    volumes = scipy.ndimage.gaussian_filter1d(counts, _BINS_PER_BANDWIDTH) * kernel_sum
    min_prominence = min(_MIN_VOLUME, volumes.max() / 2)
    is_peak = (volumes[1:-1] > volumes[:-2]) & (volumes[1:-1] >= volumes[2:])
    levels = [0.0]
    for index in np.flatnonzero(is_peak) + 1:
        left, center, right = volumes[index - 1 : index + 2]
        parabola_vertex = index + (right - left) / (2 * center - right - left) / 2
        level = first_bin + bin_width * parabola_vertex
        is_prominent = _compute_prominence(volumes, int(index)) >= min_prominence
        if is_prominent and abs(level) > _BACKGROUND_BANDWIDTHS * bandwidth:
            levels.append(level)
    return torch.tensor(sorted(levels)).to(channel)


def _compute_prominence(values: FloatArray, peak_index: int) -> float:
    # SciPy has this, but importing scipy.signal takes longer than a small inversion.
    peak = values[peak_index]
    sides = (values[peak_index:], values[peak_index::-1])
    return float(peak - max(side[np.maximum.accumulate(side) <= peak].min() for side in sides))


def score_piecewise_constancy(channel: Tensor, levels: Tensor, contrast_scale: float) -> float:
    """Return from 0, for a graded medium, to 1, for one whose values are concentrated at the `levels`."""
    bandwidth = _RELATIVE_BANDWIDTH * contrast_scale
    values = channel[channel.abs() > _BACKGROUND_BANDWIDTHS * bandwidth]
    if len(levels) < 2 or not len(values):
        return 0.0
    fraction_at_levels = ((values[:, None] - levels).abs().amin(dim=1) < bandwidth).float().mean()
    value_range = values.abs().max() - (_BACKGROUND_BANDWIDTHS - 1) * bandwidth
    uniform_fraction = (len(levels) - 1) * 2 * bandwidth / value_range
    return float(np.interp(float(fraction_at_levels / uniform_fraction), _CONCENTRATION_RANGE, (0, 1)))


def score_homogeneity(channel: Tensor, levels: Tensor, contrast_scale: float, margin_cells: int) -> float:
    """Return from 0 to 1 how surely the object is of one material, `margin_cells` inside its boundary."""
    if len(levels) != 2:
        return 0.0
    tolerance = _BACKGROUND_BANDWIDTHS * _RELATIVE_BANDWIDTH * contrast_scale
    values = channel.cpu().numpy()
    interior = values[scipy.ndimage.minimum_filter(abs(values), 2 * margin_cells + 1) > tolerance]
    if not len(interior):
        return 0.0
    fraction_at_level = np.mean(abs(interior - float(levels[levels != 0])) < tolerance)
    return float(np.interp(fraction_at_level, _HOMOGENEITY_RANGE, (0, 1)))


def quantize_to_levels(channel: Tensor, levels: Tensor) -> Tensor:
    """Move each value to its nearest level, with a linear ramp over the middle half between two levels."""
    upper_indices = torch.bucketize(channel, levels).clamp(1, len(levels) - 1)
    lower = levels[upper_indices - 1]
    upper = levels[upper_indices]
    return lower.lerp(upper, (2 * (channel - lower) / (upper - lower) - 0.5).clamp(0, 1))
