"""The centre and size of a ball of any material, from the rotational symmetry of its fields."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from invscat.inversion.balls.model import WhitenedData
from invscat.physics.ball_series import BallSeries
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.domain import Domain

# The peak of the symmetric energy is about a third of a wavelength wide.
_CENTERS_PER_WAVELENGTH = 4
# By dimension, the centres along a side. The upper limit bounds the cost.
_CENTER_COUNT_RANGE = {2: (6, 24), 3: (4, 8)}
# Each refinement halves the step between the centres.
_REFINEMENT_COUNT = 2
# The search uses the multipoles of a ball of this many wavelengths in radius, which outweigh higher ones.
_SEARCH_RADIUS_WAVELENGTHS = 0.25
# A ball of radius a scatters this fraction of its energy into the multipoles up to the order ka. Empirical.
_SIZE_ENERGY_FRACTION = 0.9
# Makes the multipoles of a few antennas, which are linearly dependent, safe to orthogonalize.
_DAMPING = 1e-6
# Bounds the temporaries to 32 MiB.
_MAX_CHUNK_VALUES = 2**21


class BallLocation(NamedTuple):
    """A centre (ndim,) and a rough radius in metres, and the fraction of the energy that is symmetric."""

    center: FloatArray
    radius: float
    symmetric_fraction: float


def project_onto_multipoles(
    series: BallSeries, weights: FloatArray, fields: ComplexArray, centers: FloatArray
) -> tuple[ComplexArray, ComplexArray]:
    """Return KᴴK (..., n, n) and Kᴴ fields (..., n), for the whitened multipole fields K about `centers`."""
    multipoles = weights * series.compute_multipole_fields(centers)
    rows = multipoles.reshape(*multipoles.shape[:-2], -1)
    conjugate_rows = rows.conj()
    return conjugate_rows @ rows.mT, conjugate_rows @ fields.ravel()


def locate_ball(whitened: WhitenedData, fields: ComplexArray, domain: Domain) -> BallLocation:
    """Return where in `domain` a body of rotational symmetry explains most of the whitened `fields`."""
    medium = whitened.data.medium
    ndim = len(domain.size)
    count = _CENTERS_PER_WAVELENGTH * max(domain.size) / medium.wavelength
    grid = domain.create_covering_grid(math.ceil(np.clip(count, *_CENTER_COUNT_RANGE[ndim])))
    centers = np.stack(np.broadcast_arrays(*grid.get_coordinates()), axis=-1)[
        domain.compute_region_mask(grid)
    ]
    series = whitened.create_series(_SEARCH_RADIUS_WAVELENGTHS * medium.wavelength)
    offsets = grid.spacing * np.array(list(itertools.product((-1, 0, 1), repeat=ndim)))
    for level in range(_REFINEMENT_COUNT + 1):
        chunk_count = math.ceil(len(centers) * fields.size * series.max_order / _MAX_CHUNK_VALUES)
        energies = [
            _compute_multipole_energies(series, whitened.weights, fields, chunk).sum(axis=-1)
            for chunk in np.array_split(centers, min(chunk_count, len(centers)))
        ]
        center = centers[np.concatenate(energies).argmax()]
        centers = center + offsets / 2 ** (level + 1)
    series = whitened.create_series(min(domain.size) / 2)
    cumulative = _compute_multipole_energies(series, whitened.weights, fields, center).cumsum()
    multipole_count = np.searchsorted(cumulative, _SIZE_ENERGY_FRACTION * cumulative[-1]) + 1
    # In 3D each order has a magnetic and an electric multipole.
    radius = math.ceil(multipole_count / (ndim - 1)) / abs(medium.wavenumber)
    return BallLocation(center, radius, float(cumulative[-1] / np.vdot(fields, fields).real))


def _compute_multipole_energies(
    series: BallSeries, weights: FloatArray, fields: ComplexArray, centers: FloatArray
) -> FloatArray:
    """Return the energy (..., n) of `fields` that each multipole explains beyond the lower ones."""
    gram, projections = project_onto_multipoles(series, weights, fields, centers)
    norms = np.sqrt(np.diagonal(gram, axis1=-2, axis2=-1).real)
    correlations = gram / norms[..., None] / norms[..., None, :]
    factor = np.linalg.cholesky(correlations + _DAMPING * np.eye(norms.shape[-1]))
    return abs(np.linalg.solve(factor, (projections / norms)[..., None])[..., 0]) ** 2
