"""Scattering by uniform bodies, by the method of fundamental solutions. It shares no code with `physics`.

In each region the field is a sum of dipoles that lie outside it. Their moments make the tangential E and
curl E continuous across every boundary, in the least-squares sense. Vectors have three components in TM, TE
and 3D alike; only the scalar Green's function and the boundary's tangents differ.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.constants
import scipy.linalg
import scipy.special

from invscat.benchmarking.verdict.bodies import Body
from invscat.errors import ConvergenceError
from invscat.problem.antennas import Antennas
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.setup import Setup

# By dimension, the scale of the surface of dipoles inside a boundary. Those outside have its inverse. In 2D
# the surface must enclose the critical points of the boundary's conformal map.
_SOURCE_SCALE = {2: 0.84, 3: 0.5}
# By dimension, the dipoles on a surface: this many, and this many more per radian of k × radius. Empirical.
_MIN_SOURCE_COUNT = {2: 48, 3: 60}
_SOURCES_PER_RADIAN = {2: 2, 3: 16}
# The multiples of that count to try.
_SOURCE_DENSITIES = (1, 1.5, 2.5)
_COLLOCATION_POINTS_PER_SOURCE = 1.5
# The relative residual of the boundary conditions. The error of the scattered fields is several times less.
_MAX_RESIDUAL = 0.03


class _Dipoles(NamedTuple):
    """Positions and unit directions, (count, 3) each: of sources, or of the components to evaluate."""

    positions: FloatArray
    directions: FloatArray


def compute_reference_fields(setup: Setup, bodies: Sequence[Body]) -> ComplexArray:
    """Return the scattered fields (F, T, R) of `bodies` under the point sources of `setup`.

    Raises:
        ConvergenceError: if the boundary conditions cannot be met.
    """
    return np.array([_solve_to_tolerance(setup, bodies, frequency) for frequency in setup.frequencies])


def _solve_to_tolerance(setup: Setup, bodies: Sequence[Body], frequency: float) -> ComplexArray:
    for density in _SOURCE_DENSITIES:
        fields, residual = _solve_frequency(setup, bodies, frequency, density)
        if residual <= _MAX_RESIDUAL:
            return fields
    raise ConvergenceError(f"the reference solver's residual is {residual:.1%} at {frequency:g} Hz.")


def _solve_frequency(
    setup: Setup, bodies: Sequence[Body], frequency: float, density: float
) -> tuple[ComplexArray, float]:
    """Return the fields (T, R) from `density` times the usual number of dipoles, and the residual."""
    angular_frequency = math.tau * frequency
    permittivities: dict[int | None, complex] = {
        index: complex(body.permittivity, body.conductivity / angular_frequency / scipy.constants.epsilon_0)
        for index, body in enumerate(bodies)
    }
    permittivities[None] = setup.background.compute_complex_permittivity(frequency)
    wavenumbers = {
        region: angular_frequency / scipy.constants.c * permittivity**0.5
        for region, permittivity in permittivities.items()
    }
    ndim = setup.ndim
    sources: list[tuple[int | None, _Dipoles]] = []
    boundaries = []
    for index, body in enumerate(bodies):
        size = body.outer_radius * max(abs(wavenumbers[index]), abs(wavenumbers[body.parent]))
        count = math.ceil(density * (_MIN_SOURCE_COUNT[ndim] + _SOURCES_PER_RADIAN[ndim] * size))
        for region, scale in ((body.parent, _SOURCE_SCALE[ndim]), (index, 1 / _SOURCE_SCALE[ndim])):
            sources.append((region, _sample_tangents(body, setup.mode, count, scale)[0]))
        boundaries.append(_sample_tangents(body, setup.mode, round(_COLLOCATION_POINTS_PER_SOURCE * count)))

    def compute_jumps(region: int | None, dipoles: _Dipoles) -> ComplexArray:
        """Return the jumps across all boundaries of the fields that `dipoles` have in `region`."""
        blocks = []
        for index, (body, (tangents, normals)) in enumerate(zip(bodies, boundaries, strict=True)):
            block = np.zeros((2 * len(normals), len(dipoles.positions)), complex)
            if region in (index, body.parent):
                field, curl = _radiate_dipoles(wavenumbers[region], dipoles, tangents, normals, ndim)
                block = (1 if region == index else -1) * np.r_[field, curl / abs(wavenumbers[None])]
            blocks.append(block)
        return np.concatenate(blocks)

    matrices = [compute_jumps(region, dipoles) for region, dipoles in sources]
    matrix = np.concatenate(matrices, axis=1)
    column_norms = np.linalg.norm(matrix, axis=0)
    rhs = -compute_jumps(None, _convert_antennas(setup.transmitters, setup))
    moments = scipy.linalg.lstsq(matrix / column_norms, rhs, lapack_driver="gelsy")[0] / column_norms[:, None]
    residual = float(np.linalg.norm(matrix @ moments - rhs) / np.linalg.norm(rhs))
    receivers = _convert_antennas(setup.receivers, setup)
    radiation = [
        (region is None)
        * _radiate_dipoles(wavenumbers[None], dipoles, receivers, receivers.directions, ndim)[0]
        for region, dipoles in sources
    ]
    return (np.concatenate(radiation, axis=1) @ moments).T, residual


def _convert_antennas(antennas: Antennas, setup: Setup) -> _Dipoles:
    positions = np.zeros((antennas.count, 3))
    positions[:, : setup.ndim] = antennas.get_positions(setup.ndim)
    directions = np.zeros((antennas.count, 3))
    directions[:, ["xyz".index(axis) for axis in setup.components]] = antennas.get_polarizations(setup.mode)
    return _Dipoles(positions, directions)


def _sample_tangents(body: Body, mode: str, count: int, scale: float = 1.0) -> tuple[_Dipoles, FloatArray]:
    """Return the tangents that the mode's E has at `count` points of a surface, and the normal of each."""
    points, normals = body.sample_surface(count, scale)
    horizontal = np.cross([0, 0, 1], normals)
    horizontal /= np.linalg.norm(horizontal, axis=1, keepdims=True)
    vertical = np.cross(normals, horizontal)
    tangents = {"tm": [vertical], "te": [horizontal], "3d": [vertical, horizontal]}[mode]
    repeats = (len(tangents), 1)
    return _Dipoles(np.tile(points, repeats), np.concatenate(tangents)), np.tile(normals, repeats)


def _radiate_dipoles(
    wavenumber: complex, sources: _Dipoles, probes: _Dipoles, normals: FloatArray, ndim: int
) -> tuple[ComplexArray, ComplexArray]:
    """Return t · E and (n × t) · curl E, (probe, source), for E = (I + ∇∇ / k²) g p and probes along t."""
    offsets = probes.positions[:, None] - sources.positions
    distances = np.linalg.norm(offsets, axis=2)
    radial = offsets / distances[..., None]
    phases = wavenumber * distances
    if ndim == 2:
        green = 0.25j * scipy.special.hankel1(0, phases)
        slope = -0.25j * wavenumber * scipy.special.hankel1(1, phases)
    else:
        green = np.exp(1j * phases) / (2 * math.tau * distances)
        slope = green * (1j * wavenumber - 1 / distances)
    # ∇∇g = (g′ / r)(I - r̂r̂) + g″ r̂r̂ in the span of the offsets, and Helmholtz's equation gives g″.
    near_field = slope / (wavenumber * phases)
    is_in_span = np.arange(3) < ndim
    source_projections = (radial * sources.directions).sum(axis=2)
    probe_projections = (radial * probes.directions[:, None]).sum(axis=2)
    field = (
        green * (probes.directions @ sources.directions.T)
        + near_field * ((is_in_span * probes.directions) @ sources.directions.T)
        - (green + ndim * near_field) * source_projections * probe_projections
    )
    binormals = np.cross(normals, probes.directions)
    return field, slope * (np.cross(radial, sources.directions) * binormals[:, None]).sum(axis=2)
