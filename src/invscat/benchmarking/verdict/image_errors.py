"""Whether an image of known bodies is wrong. docs/accuracy.md gives the definition."""

import math
from collections.abc import Sequence

import numpy as np
import scipy.ndimage
import skimage.measure

from invscat.benchmarking.verdict.bodies import Body
from invscat.problem.array_types import FloatArray
from invscat.problem.grid import Grid
from invscat.problem.setup import Setup

# The definition: the mean ε of a body's inner part is off by too much, or a false object is too strong.
_MIN_DIAMETER_WAVELENGTHS = 0.5
_INNER_SCALE = 0.7
_MAX_RELATIVE_ERROR = 0.25
_MIN_CONTRAST_FRACTION = 1 / 3
# A false object is at least this far from every body, so it is no blurred edge, and this many cells wide.
_MARGIN_WAVELENGTHS = 0.25
_FALSE_OBJECT_CELL_COUNT = 3
_SAMPLES_PER_CELL_SIDE = 3


def rasterize_bodies(bodies: Sequence[Body], setup: Setup, grid: Grid) -> FloatArray:
    """Return the permittivity, averaged over each cell of `grid`."""
    fine_grid = grid.subdivide_cells(_SAMPLES_PER_CELL_SIDE)
    image = np.full(fine_grid.shape, setup.get_media()[0].permittivity)
    for body in bodies:
        image[body.compute_mask(fine_grid.get_coordinates())] = body.permittivity
    return np.asarray(skimage.measure.block_reduce(image, _SAMPLES_PER_CELL_SIDE, np.mean))


def is_image_wrong(permittivity: FloatArray, bodies: Sequence[Body], setup: Setup) -> bool:
    """Return whether the image misses a large body, misjudges its permittivity, or shows a false object."""
    grid = setup.domain.create_grid(permittivity.shape)
    coordinates = grid.get_coordinates()
    background = setup.get_media()[0].permittivity
    wavelength = setup.shortest_wavelength
    truth = rasterize_bodies(bodies, setup, grid)
    is_empty = np.ones(grid.shape, bool)
    for body in bodies:
        is_empty &= ~body.compute_mask(coordinates, margin=_MARGIN_WAVELENGTHS * wavelength)
        inner_mask = body.compute_mask(coordinates, scale=_INNER_SCALE)
        if 2 * body.radius < _MIN_DIAMETER_WAVELENGTHS * wavelength or not inner_mask.any():
            continue
        true_mean = truth[inner_mask].mean()
        surrounding = background if body.parent is None else bodies[body.parent].permittivity
        max_error = min(
            _MAX_RELATIVE_ERROR * true_mean,
            (1 - _MIN_CONTRAST_FRACTION) * math.fabs(body.permittivity - surrounding),
        )
        if abs(permittivity[inner_mask].mean() - true_mean) > max_error:
            return True
    local_means = scipy.ndimage.uniform_filter(permittivity - background, _FALSE_OBJECT_CELL_COUNT)
    true_contrast = max(abs(body.permittivity - background) for body in bodies)
    return bool((abs(local_means[is_empty]) >= _MIN_CONTRAST_FRACTION * true_contrast).any())
