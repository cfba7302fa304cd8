"""The static part of the Green tensor on a lattice, which determines the accuracy at high contrast.

In the continuum, -∇∇·(g₀ * w) with the static Green's function g₀ projects a current w onto its curl-free
part. A discretization that passes a fraction δ of the divergence-free part has a relative error of about
χδ. This one is an exact projection: w lies at the cell centers, charges and potentials lie at the cell
corners, and g₀ inverts the Laplacian of those finite differences. It is the rotated staggered grid of
Saenger, Gold and Shapiro (2000) and Willot (2015). Lengths are in cells.
"""

import itertools
import math
from threading import Lock

import numpy as np
import scipy.fft
import scipy.ndimage
from cachetools import LRUCache, cached
from scipy import special

from invscat.problem.array_types import FloatArray
from invscat.problem.grid import compute_vector_length

# Ewald's filter is exp(-width² |q|²) for q in radians per cell, which is 4e-7 at the Nyquist frequency.
_EWALD_WIDTH = math.sqrt(1.5)
# Periodic images of the lattice term lie at least twice this many cells beyond the largest offset.
_IMAGE_MARGIN = 16
# The filtered potential is even and smooth at 0, so this distance gives its limit to 1e-12.
_MIN_DISTANCE = 1e-6
# By derivative order along an axis: two averages, an average and a difference, two differences.
_STENCILS = ((0.25, 0.5, 0.25), (-0.5, 0.0, 0.5), (1.0, -2.0, 1.0))
# A large volume's corrections take hundreds of megabytes, and are not kept.
_MAX_CACHED_OFFSET_COUNT = 2**21


@cached(LRUCache(_MAX_CACHED_OFFSET_COUNT, getsizeof=lambda corrections: corrections[0, 0].size), lock=Lock())
def compute_static_corrections(shape: tuple[int, ...]) -> dict[tuple[int, int], FloatArray]:
    """Return the lattice's static field ∇∇g₀ minus a point dipole's, at cell offsets from 0 up to `shape`.

    The keys are the tensor's entries (i, j) with i ≤ j, in the order x, y(, z). The values at offset 0 are
    undefined. The arrays are cached, and must not be modified.
    """
    ndim = len(shape)
    potential = _compute_potential(tuple(length + 1 for length in shape))
    corrections = {}
    for row, column in itertools.combinations_with_replacement(range(ndim), 2):
        field = potential
        for coordinate_index in range(ndim):
            stencil = _STENCILS[(row, column).count(coordinate_index)]
            field = scipy.ndimage.correlate1d(field, stencil, axis=-1 - coordinate_index, mode="mirror")
        corrections[row, column] = field[*map(slice, shape)] - _compute_dipole_field(shape, row, column)
    return corrections


def _compute_dipole_field(shape: tuple[int, ...], row: int, column: int) -> FloatArray:
    """Return an entry of (d r̂ r̂ - I) / (Ω r^d) in d dimensions, where Ω is the full solid angle."""
    ndim = len(shape)
    offsets = np.ix_(*(np.arange(length, dtype=float) for length in shape))[::-1]
    squared_distance = np.maximum(sum(x**2 for x in offsets), 1)
    numerator = ndim * offsets[row] * offsets[column] / squared_distance
    if row == column:
        numerator -= 1
    solid_angle = 2 * math.pi * (ndim - 1)
    return numerator / squared_distance ** (ndim / 2) / solid_angle


def _compute_potential(shape: tuple[int, ...]) -> FloatArray:
    """Return the potential g₀ of a unit charge on the lattice, at offsets from 0 up to `shape`.

    It is the inverse Fourier transform of 1 / |d|², where d is the symbol of the gradient. Ewald's method
    takes the pole at q = 0 in closed form. The remainder is integrated by the midpoint rule, which is a
    DCT-II and avoids the zeros of d at the Nyquist frequency.
    """
    node_counts = [scipy.fft.next_fast_len(length + _IMAGE_MARGIN, real=True) for length in shape]
    frequencies = np.ix_(*(np.pi * (np.arange(count) + 0.5) / count for count in node_counts))
    squared_frequency = sum(q**2 for q in frequencies)
    averaging_symbol = math.prod(np.cos(q / 2) ** 2 for q in frequencies)
    laplacian_symbol = averaging_symbol * sum(4 * np.tan(q / 2) ** 2 for q in frequencies)
    filtered_pole = np.exp(-(_EWALD_WIDTH**2) * squared_frequency) / squared_frequency
    remainder = scipy.fft.dctn(1 / laplacian_symbol - filtered_pole)[*map(slice, shape)]
    return remainder / math.prod(2 * count for count in node_counts) + _compute_filtered_potential(shape)


def _compute_filtered_potential(shape: tuple[int, ...]) -> FloatArray:
    """Return the inverse Fourier transform of exp(-width² |q|²) / |q|²; in 2D, up to a constant."""
    offsets = np.ix_(*(np.arange(length, dtype=float) for length in shape))
    distance = np.maximum(compute_vector_length(offsets), _MIN_DISTANCE)
    scaled_distance = distance / (2 * _EWALD_WIDTH)
    if len(shape) == 2:
        return -(2 * np.log(distance) + special.exp1(scaled_distance**2)) / (4 * math.pi)
    return special.erf(scaled_distance) / (4 * math.pi * distance)
