"""The rays of radar imaging. A path is in metres of background: its phase is Re k times its length."""

import numpy as np
from scipy.spatial.distance import cdist

from invscat.physics.direct_coupling import compute_direct_coupling
from invscat.physics.refraction import compute_refracted_paths
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.background import SPEED_OF_LIGHT
from invscat.problem.setup import Setup

# Cross-polarized antennas have a product of 0 up to this rounding error, whose sign means nothing.
_POLARIZATION_TOLERANCE = 1e-6


def compute_wavenumbers(setup: Setup, frequencies: FloatArray) -> FloatArray:
    """Return Re k of the background in rad/m, at `frequencies` that need not be the setup's."""
    permittivities = [setup.background.compute_complex_permittivity(frequency) for frequency in frequencies]
    return np.asarray(2 * np.pi * frequencies / SPEED_OF_LIGHT * np.sqrt(permittivities).real)


def compute_antenna_paths(setup: Setup, points: FloatArray) -> FloatArray:
    """Return the paths (T + R, P) from the transmitters, and then the receivers, to `points` (P, ndim)."""
    if setup.environment is not None:
        positions, indices = np.unique(setup.get_antenna_positions(), axis=0, return_inverse=True)
        return compute_refracted_paths(setup, positions, points)[indices]
    paths: FloatArray = cdist(setup.get_antenna_positions(), points)
    if setup.transmitters.kind != "plane":
        return paths
    return np.concatenate([setup.transmitters.get_propagation_directions(setup.ndim) @ points.T, paths])


def compute_direct_paths(setup: Setup) -> FloatArray:
    """Return the path (T, R) of each pair's direct wave."""
    return compute_antenna_paths(setup, setup.receivers.get_positions(setup.ndim))[: setup.transmitters.count]


def compute_direct_phasors(setup: Setup, frequencies: FloatArray) -> ComplexArray:
    """Return ±exp(ik path), (F, T, R): the direct wave's far-field phase, up to one constant.

    In an environment, the phase is that of the exact direct wave with its reflections.
    """
    if setup.environment is not None:
        return np.sign(compute_direct_coupling(setup.model_copy(update={"frequencies": tuple(frequencies)})))
    phases = np.multiply.outer(compute_wavenumbers(setup, frequencies), compute_direct_paths(setup))
    receivers = setup.receivers.get_positions(setup.ndim)
    directions = _compute_transmitted_directions(setup, receivers)
    fields = _remove_longitudinal_part(setup.transmitters.get_polarizations(setup.mode)[:, None], directions)
    products = (fields * setup.receivers.get_polarizations(setup.mode)).sum(axis=-1)
    return _compute_signs(products) * np.exp(1j * phases)


def compute_ray_directions(setup: Setup) -> FloatArray:
    """Return the unit vectors (T + R, ndim) in which each antenna's wave crosses the domain's centre."""
    center = np.array([setup.domain.center_point])
    received = _normalize_vectors(center - setup.receivers.get_positions(setup.ndim))
    return np.concatenate([_compute_transmitted_directions(setup, center)[:, 0], received])


def compute_echo_signs(setup: Setup) -> FloatArray:
    """Return the sign (T, R) that polarization gives the echo of a small object at the domain's centre."""
    polarizations = [
        antennas.get_polarizations(setup.mode) for antennas in (setup.transmitters, setup.receivers)
    ]
    fields = _remove_longitudinal_part(np.concatenate(polarizations), compute_ray_directions(setup))
    transmitted, received = np.split(fields, [setup.transmitters.count])
    return _compute_signs(transmitted @ received.T)


def _compute_transmitted_directions(setup: Setup, points: FloatArray) -> FloatArray:
    """Return the unit wave vectors at `points`, which broadcast to (T, P, ndim)."""
    if setup.transmitters.kind == "plane":
        return setup.transmitters.get_propagation_directions(setup.ndim)[:, None]
    return _normalize_vectors(points - setup.transmitters.get_positions(setup.ndim)[:, None])


def _normalize_vectors(vectors: FloatArray) -> FloatArray:
    """Return unit vectors along the last axis, and 0 for a zero vector."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))


def _remove_longitudinal_part(polarizations: FloatArray, directions: FloatArray) -> FloatArray:
    """Return p - (p · u) u. The single component of TM is normal to every direction."""
    if polarizations.shape[-1] == 1:
        return polarizations
    return np.asarray(polarizations - directions * (polarizations * directions).sum(axis=-1, keepdims=True))


def _compute_signs(products: FloatArray) -> FloatArray:
    return np.where(products < -_POLARIZATION_TOLERANCE, -1.0, 1.0)
