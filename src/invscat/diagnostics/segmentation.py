"""The division of an image into regions of one material each."""

import math

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from invscat.problem.array_types import FloatArray, IntArray

# The strength of a contrast χ is ln(1 + |χ|). These empirical fractions of the image's largest strength
# bound the cells that are surely background, and the regions that are clutter.
_BACKGROUND_FRACTION = 0.08
_CLUTTER_FRACTION = 0.15
# Side lobes grow with the systematic error of the data, up to this fraction.
_MAX_CLUTTER_FRACTION = 1 / 3
# Scattering saturates, so the largest strength counts only up to this. A foam is then listed beside a metal.
SATURATION_CONTRAST = 5.0
_MAX_STRENGTH = math.log1p(SATURATION_CONTRAST)
# A smaller contrast is round-off: 1000 times that of single precision.
_MIN_STRENGTH = 1e-4
# Adjacent regions are one material if they differ by less than this fraction of the stronger. Empirical.
_MERGE_FRACTION = 0.25
# It bounds the cost of the intervals, and the length of a table.
MAX_OBJECT_COUNT = 20


def segment_image(contrast: FloatArray, systematic_error: float = 0.0) -> IntArray:
    """Return labels (*cells) for real contrast channels (K, *cells): 0 for the background, then 1, 2, ...

    A watershed of the gradient puts the boundaries on the steepest slopes, so that a blurred edge is no
    region of its own. Nested and touching materials get separate labels, the strongest first.

    Args:
        systematic_error: the relative error of the image's data that is not noise.
    """
    strength = np.log1p(np.linalg.norm(contrast, axis=0))
    if strength.max() < _MIN_STRENGTH:
        return np.zeros(strength.shape, int)
    is_background = strength < _BACKGROUND_FRACTION * min(strength.max(), _MAX_STRENGTH)
    slope = compute_slope(contrast)
    # An object of a few cells has no plateau, and is marked by its maximum.
    is_extremum = (slope == ndimage.minimum_filter(slope, 3)) | (
        strength == ndimage.maximum_filter(strength, 3)
    )
    seeds, _ = ndimage.label(is_extremum & ~is_background)
    basins = grow_markers(slope, np.where(seeds, seeds + 1, is_background))
    values = compute_region_means(contrast, basins, np.where(seeds, 1.0, 0.0))
    regions, values = _merge_basins(basins, values, _compute_clutter_contrast(values, systematic_error))

    magnitudes = np.linalg.norm(values, axis=1)
    significant_count = int((magnitudes > _compute_clutter_contrast(values, systematic_error)).sum())
    count = min(significant_count, MAX_OBJECT_COUNT)
    labels = np.zeros(len(values), int)
    labels[np.argsort(-magnitudes)[:count]] = 1 + np.arange(count)
    return np.asarray(labels[regions][basins])


def grow_markers(slope: FloatArray, markers: IntArray) -> IntArray:
    """Return labels from 0 for all cells, given `markers` (*cells): a label plus 1, or 0 if undecided."""
    # Flooding only around the undecided cells saves most of the time.
    is_flooded = ndimage.maximum_filter(markers == 0, 3)
    return np.where(is_flooded, watershed(slope, markers, mask=is_flooded), markers) - 1


def compute_gradient(channels: FloatArray) -> FloatArray:
    """Return the central differences (ndim, K, *cells) of `channels` (K, *cells), per cell."""
    return np.array([ndimage.correlate1d(channels, [-0.5, 0, 0.5], axis) for axis in range(1, channels.ndim)])


def compute_region_means(channels: FloatArray, labels: IntArray, weights: FloatArray) -> FloatArray:
    """Return the weighted means (labels, K) of `channels` (K, *cells), from label 0 to the highest."""
    totals = np.bincount(labels.ravel(), weights.ravel())
    sums = np.array([np.bincount(labels.ravel(), (weights * channel).ravel()) for channel in channels])
    return np.asarray(np.divide(sums, totals, out=np.zeros_like(sums), where=totals > 0).T)


def compute_slope(channels: FloatArray) -> FloatArray:
    """Return the norm (*cells) of the gradient of `channels` (K, *cells)."""
    return np.asarray(np.linalg.vector_norm(compute_gradient(channels), axis=(0, 1)))


def list_adjacent_labels(labels: IntArray) -> IntArray:
    """Return the labels (faces, 2) on both sides of each face between cells of different labels."""
    pairs = []
    for axis in range(labels.ndim):
        rows = labels.swapaxes(0, axis)
        is_boundary = rows[:-1] != rows[1:]
        pairs.append(np.column_stack([rows[:-1][is_boundary], rows[1:][is_boundary]]))
    return np.concatenate(pairs)


def _compute_clutter_contrast(values: FloatArray, systematic_error: float) -> float:
    """Return the largest |χ| that may be a side lobe of the strongest of `values` (regions, K)."""
    max_strength = min(math.log1p(np.linalg.norm(values, axis=1).max()), _MAX_STRENGTH)
    return math.expm1(max_strength * min(max(systematic_error, _CLUTTER_FRACTION), _MAX_CLUTTER_FRACTION))


def _merge_basins(
    basins: IntArray, values: FloatArray, clutter_contrast: float
) -> tuple[IntArray, FloatArray]:
    """Join adjacent basins of similar `values` (basins, K), the most similar first.

    Side lobes lie on other objects too, so two objects that differ by under `clutter_contrast` are joined.

    Returns:
        The basin that represents each basin's region, and the values, which are 0 for all other basins.
    """
    values = values.copy()
    cell_counts = np.bincount(basins.ravel())
    regions = np.arange(len(values))
    faces = np.sort(list_adjacent_labels(basins))
    pairs = np.column_stack(np.divmod(np.unique(faces[faces[:, 0] > 0] @ [len(values), 1]), len(values)))
    order = np.argsort(np.linalg.norm(values[pairs[:, 0]] - values[pairs[:, 1]], axis=1))
    for pair in pairs[order]:
        first, second = regions[pair]
        if first == second:
            continue
        weaker, stronger = sorted((math.hypot(*values[first]), math.hypot(*values[second])))
        max_difference = max(_MERGE_FRACTION * stronger, clutter_contrast if weaker > clutter_contrast else 0)
        if math.dist(values[first], values[second]) < max_difference:
            cell_counts[first] += cell_counts[second]
            values[first] += (values[second] - values[first]) * cell_counts[second] / cell_counts[first]
            values[second] = 0
            regions[regions == second] = first
    return regions, values
