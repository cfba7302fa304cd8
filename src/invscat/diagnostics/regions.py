"""An image as a few regions of one material each."""

import statistics
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from torch import Tensor

from invscat.diagnostics.segmentation import (
    SATURATION_CONTRAST,
    compute_region_means,
    compute_slope,
    grow_markers,
    list_adjacent_labels,
    segment_image,
)
from invscat.inversion.inverse_problem import InverseProblem
from invscat.physics.resampling import has_conductor
from invscat.problem.array_types import BoolArray, FloatArray, IntArray

# Antennas close to a small domain resolve more than the wavelength suggests, so the length scale of the
# constants below is the wavelength or this fraction of the domain's side, whichever is shorter.
_MAX_LENGTH_FRACTION = 2 / 3
# In length scales, and empirical: the Gaussian filter that removes ripples from cell to cell, and the width
# under which a region between a stronger and a weaker one is only a step in their blurred edge.
_SMOOTHING_STD = 0.05
_MAX_FRINGE_WIDTH = 0.22


@dataclass(frozen=True, eq=False)
class Regions:
    """N regions with the labels 1 to N, the strongest first, and the background with the label 0.

    Attributes:
        contrast: (K, *cells), an estimate's parameters.
        labels: (*cells).
        length_scale: the length in cells to which the image's blur is proportional.
    """

    contrast: FloatArray
    labels: IntArray
    length_scale: float

    @cached_property
    def count(self) -> int:
        return int(self.labels.max())

    @cached_property
    def cell_counts(self) -> FloatArray:
        """(N + 1,)."""
        return np.bincount(self.labels.ravel()).astype(float)

    @cached_property
    def values(self) -> FloatArray:
        """(N + 1, K), the contrast of each label, which is 0 for the background."""
        values = self.compute_means(self.contrast)
        values[0] = 0
        return values

    @cached_property
    def ripple(self) -> FloatArray:
        """(K, *cells), the difference of `contrast` from its region's value."""
        return np.asarray(self.contrast - self.values.T[:, self.labels])

    @cached_property
    def neighbors(self) -> IntArray:
        """(N + 1,), for each label the one with which it shares the most faces."""
        return np.asarray(self._face_counts.argmax(axis=1))

    @cached_property
    def channels(self) -> IntArray:
        """(N + 1,), the channel of permittivity in which each label has the largest contrast."""
        return np.asarray(abs(self.values[:, :-1]).argmax(axis=1))

    def compute_means(self, channels: FloatArray) -> FloatArray:
        """Return each label's mean (N + 1, K) of `channels` (K, *cells), away from its blurred boundary."""
        return compute_region_means(channels, self.labels, self._depths**2)

    def select_channels(self, values: FloatArray) -> FloatArray:
        """Return the column (N, 1) of each region's own channel in `values` (N + 1, K)."""
        return np.take_along_axis(values, self.channels[:, None], axis=1)[1:]

    def find_fringes(self) -> BoolArray:
        """Return which labels (N + 1,) are narrow, and between a stronger and a weaker one."""
        widths = np.zeros(self.count + 1)
        np.maximum.at(widths, self.labels.ravel(), 2 * self._depths.ravel())
        magnitudes = np.linalg.norm(self.values, axis=1)
        differences = np.where(self._face_counts, magnitudes - magnitudes[:, None], 0)
        is_narrow = widths < _MAX_FRINGE_WIDTH * self.length_scale
        return np.asarray(is_narrow & (differences.max(axis=1) > 0) & (differences.min(axis=1) < 0))

    def remove_labels(self, is_removed: BoolArray) -> Regions:
        """Return the regions that remain when adjacent ones take over those of `is_removed` (N + 1,)."""
        if not is_removed.any():
            return self
        markers = np.where(is_removed, 0, np.cumsum(~is_removed))
        return replace(self, labels=grow_markers(compute_slope(self.contrast), markers[self.labels]))

    def join_conductors(self) -> Regions:
        """Return the regions with each connected metal as one, since its loss tells only its outline."""
        is_conductor = np.array([has_conductor(values[:-1] + 1j * values[-1]) for values in self.values])
        if is_conductor.sum() < 2:
            return self
        # A wall that is thinner than a cell has a fraction of the loss, and may have no label.
        is_wall = (self.labels == 0) & (self.contrast[-1] > SATURATION_CONTRAST)
        is_metal = is_conductor[self.labels]
        components, _ = ndimage.label(is_metal | is_wall, np.ones([3] * self.labels.ndim))
        targets = np.arange(self.count + 1)
        for component in np.unique(components[is_metal]):
            members = np.unique(targets[self.labels[is_metal & (components == component)]])
            targets[np.isin(targets, members)] = members[0]
        return replace(self, labels=np.unique(targets, return_inverse=True)[1][self.labels])

    @cached_property
    def _face_counts(self) -> FloatArray:
        """(N + 1, N + 1), the number of cell faces that each two labels share."""
        counts = np.zeros((self.count + 1,) * 2)
        np.add.at(counts, tuple(list_adjacent_labels(self.labels).T), 1)
        return np.asarray(counts + counts.T)

    @cached_property
    def _depths(self) -> FloatArray:
        """(*cells), the distance from the nearest boundary in cells."""
        is_interior = ndimage.minimum_filter(self.labels, 3) == ndimage.maximum_filter(self.labels, 3)
        return np.asarray(ndimage.distance_transform_edt(is_interior) + 0.5)


def find_regions(problem: InverseProblem, parameters: Tensor) -> Regions:
    """Return the regions of `parameters` (K, *cells), which may include clutter that the data do not need."""
    contrast = parameters.double().cpu().numpy()
    grid = problem.grid
    length_scale = min(problem.shortest_wavelength, _MAX_LENGTH_FRACTION * grid.longest_side) / grid.spacing
    smoothed = ndimage.gaussian_filter(contrast, _SMOOTHING_STD * length_scale, axes=range(1, contrast.ndim))
    regions = Regions(contrast, segment_image(smoothed, compute_systematic_error(problem)), length_scale)
    return regions.remove_labels(regions.find_fringes()).join_conductors()


def compute_systematic_error(problem: InverseProblem) -> float:
    """Return the data's relative error that is not noise: the median over the frequencies."""
    return statistics.median(data.noise_model.systematic_error for data in problem.frequency_data)


def compute_diameter(volume: FloatArray, ndim: int) -> FloatArray:
    """Return the diameter of the disc or ball with the area or volume `volume`."""
    return np.asarray((2 * ndim * volume / np.pi) ** (1 / ndim))
