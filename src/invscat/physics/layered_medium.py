"""The part of the Green's function that a circular or plane boundary reflects or transmits.

The boundary couples no two modes, so its part of the Green tensor is Σ c V(r) V(r')ᵀ. The field V of a mode
is u in TM and curl(u ẑ) / k² in TE, where the scalar u is regular at points inside the boundary and outgoing
at points outside. The coefficient c depends on the two points' sides.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from invscat.physics.boundary_geometry import CircleGeometry, Geometry, Orders, PlaneGeometry, Spectrum
from invscat.physics.layer_stack import LayerStack
from invscat.problem.array_types import ComplexArray, FloatArray, IntArray
from invscat.problem.setup import Setup

# Modes are summed until they have decayed by exp(-16) = 1e-7. In TE, their growth as ν² leaves 3e-5.
_DECAY_EXPONENT = 16.0
# The finest resolved distance, as a fraction of the points' extent. It bounds the mode count.
_MIN_RELATIVE_RESOLUTION = 2e-3
# Bounds the temporaries of one block of points or modes to a few MiB.
_BLOCK_VALUE_COUNT = 2**17


class SidePoints(NamedTuple):
    """P points on one side of the boundary, with their `distances` (P,) in metres from that side's face."""

    x: FloatArray
    y: FloatArray
    distances: FloatArray
    is_outside: bool

    def select(self, indices: IntArray) -> SidePoints:
        return SidePoints(self.x[indices], self.y[indices], self.distances[indices], self.is_outside)

    def split_by_distance(self, mode_count: int) -> list[IntArray]:
        """Return the indices in blocks of similar distance, at which `mode_count` modes fit in the cache."""
        block_count = math.ceil(mode_count * len(self.x) / _BLOCK_VALUE_COUNT)
        return np.array_split(np.argsort(self.distances, kind="stable"), min(block_count, len(self.x)))


class _ModeFactors(NamedTuple):
    """One component of V as a product: `profiles` (M, N) along s, and `harmonics` (M, 2, N') along t."""

    profiles: ComplexArray
    harmonics: ComplexArray | FloatArray


class LayeredMedium:
    """A setup's environment at one `frequency` in hertz, around a background of `wavenumber` in rad/m."""

    def __init__(self, setup: Setup, frequency: float, wavenumber: complex) -> None:
        assert setup.environment is not None
        self.environment = setup.environment
        self.domain = setup.domain
        self.mode = setup.mode
        self.component_count = len(setup.components)
        self.geometry: Geometry
        position = self.environment.position
        thickness = self.environment.thickness
        if self.environment.boundary == "circle":
            self.geometry = CircleGeometry(position, position + thickness)
        else:
            outward_sign = self.environment.get_outward_sign(self.domain)
            self.geometry = PlaneGeometry(thickness, outward_sign, self.domain.center_point[0])
        self.stack = LayerStack(
            geometry=self.geometry,
            faces=self.geometry.inner_face + self.environment.face_offsets,
            wavenumbers=[wavenumber, *self.environment.compute_wavenumbers(frequency)],
            is_metal=self.environment.is_metal,
            is_scalar=self.component_count == 1,
        )

    def locate_points(
        self, coordinates: Sequence[FloatArray], *, is_outside: bool, min_distance: float = 0.0
    ) -> SidePoints:
        """Return the points x, y, flat. One nearer than `min_distance`, or past its face, is that far."""
        x, y = (values.ravel() for values in np.broadcast_arrays(*coordinates))
        depths = self.environment.compute_depth(self.domain, [x, y])
        distances = -depths - self.environment.thickness if is_outside else depths
        return SidePoints(x, y, np.maximum(distances, min_distance), is_outside)

    def compute_boundary_fields(
        self, sources: SidePoints, polarizations: FloatArray, points: SidePoints, resolution: float
    ) -> ComplexArray:
        """Return the reflected or transmitted fields (S, C, P) of sources with `polarizations` (S, C).

        Args:
            resolution: in metres. The fields are exact at this distance from a source's image and beyond.
        """
        spectrum, coefficients = self.compute_coefficients(sources, points, resolution)
        source_modes = self.evaluate_modes(spectrum.orders, sources, coefficients)
        amplitudes = np.einsum("mhcs,sc->smh", source_modes, polarizations)
        is_on_grid = len(np.unique(points.x)) * len(np.unique(points.distances)) <= len(points.x)
        if is_on_grid and self.environment.boundary == "plane":
            return self._sum_modes_on_grid(spectrum, amplitudes, points)
        fields = np.empty((*polarizations.shape, len(points.x)), complex)
        for indices in points.split_by_distance(len(coefficients)):
            # Points further from the boundary need fewer modes.
            block = points.select(indices)
            count = (
                spectrum.tangential_wavenumbers.searchsorted(self._compute_decay_bandwidth(sources, block))
                + 1
            )
            modes = self.evaluate_modes(spectrum.orders[:count], block)
            fields[..., indices] = np.tensordot(amplitudes[:, :count], modes, axes=2)
        return fields

    def compute_coefficients(
        self, sources: SidePoints, points: SidePoints, resolution: float
    ) -> tuple[Spectrum, ComplexArray]:
        """Return the M modes that the two sets of points need, and c times each one's quadrature weight.

        Between points on a face the modes do not decay. A smooth window ends the sum, which convolves the
        field along the boundary with a Gaussian-modulated kernel that is negligible beyond `resolution`.
        """
        sides = (sources, points)
        width = sum(abs(side.x - self.domain.center_point[0]).max() for side in sides)
        height = self.environment.thickness + sum(side.distances.max() for side in sides)
        extent = max(width, height, resolution)
        resolution = max(resolution, _MIN_RELATIVE_RESOLUTION * extent)
        # A wave that is absorbed within the resolved distance, as in a metal sheet, needs no modes.
        wavenumbers = [abs(k) for k in self.stack.wavenumbers if k.imag * resolution < _DECAY_EXPONENT]
        half_width = 2 * _DECAY_EXPONENT / resolution
        window_center = max(wavenumbers, default=0.0) + half_width
        bandwidth = min(window_center + half_width, self._compute_decay_bandwidth(sources, points))
        spectrum = self.geometry.create_spectrum(bandwidth, extent, min(map(abs, self.stack.wavenumbers)))
        offsets = (spectrum.tangential_wavenumbers - window_center) / half_width
        window = special.erfc(math.sqrt(_DECAY_EXPONENT) * offsets) / 2
        coefficients = self.stack.compute_face_response(
            spectrum.orders, sources.is_outside, points.is_outside
        )
        return spectrum, coefficients * spectrum.weights * window

    def evaluate_modes(
        self, orders: Orders, points: SidePoints, amplitudes: ComplexArray | float = 1.0
    ) -> ComplexArray:
        """Return V, (M, 2, C, P), of each order's cosine and sine mode, with u = `amplitudes` on the face."""
        # The cells of a centred grid share their radii, and each Bessel function is evaluated once.
        distances, indices = np.unique(points.distances, return_inverse=True)
        tangential_coordinates = self.geometry.compute_frame(points.x, points.y).tangential_coordinates
        factors = self._factorize_modes(orders, distances, tangential_coordinates, points.is_outside)
        components = [
            (profiles.T * amplitudes).T.take(indices, axis=1)[:, None] * harmonics
            for profiles, harmonics in factors
        ]
        return self._convert_to_cartesian(components, points)

    def _sum_modes_on_grid(
        self, spectrum: Spectrum, amplitudes: ComplexArray, points: SidePoints
    ) -> ComplexArray:
        """Return Σ amplitudes (S, M, 2) V, (S, C, P), as matrix products over a plane's rows and columns."""
        distances, rows = np.unique(points.distances, return_inverse=True)
        frame = self.geometry.compute_frame(points.x, points.y)
        coordinates, columns = np.unique(frame.tangential_coordinates, return_inverse=True)
        sums = np.zeros((self.component_count, len(distances), len(amplitudes) * len(coordinates)), complex)
        wavenumber = abs(self.stack.get_wavenumber(points.is_outside))
        block_size = math.ceil(_BLOCK_VALUE_COUNT / max(sums.shape))
        for start in range(0, len(spectrum.orders), block_size):
            block = slice(start, start + block_size)
            # Modes of high order reach only the nearest rows.
            decay_rate = spectrum.tangential_wavenumbers[start] - wavenumber
            reached = distances[distances * decay_rate < _DECAY_EXPONENT]
            factors = self._factorize_modes(spectrum.orders[block], reached, coordinates, points.is_outside)
            for component, (profiles, harmonics) in zip(sums, factors, strict=True):
                weighted = amplitudes[:, block].swapaxes(0, 1) @ harmonics
                component[: len(reached)] += profiles.T @ weighted.reshape(len(weighted), -1)
        fields = sums.reshape(*sums.shape[:2], len(amplitudes), -1).swapaxes(1, 2)
        return self._convert_to_cartesian(list(fields[..., rows, columns]), points)

    def _factorize_modes(
        self, orders: Orders, distances: FloatArray, tangential_coordinates: FloatArray, is_outside: bool
    ) -> list[_ModeFactors]:
        """Return the factors of V along z in TM, and along s and t in TE, for u = 1 on the face."""
        geometry = self.geometry
        wavenumber = self.stack.get_wavenumber(is_outside)
        distances = np.append(0, distances)
        coordinates = geometry.outer_face + distances if is_outside else geometry.inner_face - distances
        waves = geometry.compute_waves(wavenumber, orders, coordinates, is_outgoing=is_outside)
        harmonics = _compute_harmonics(np.outer(orders, tangential_coordinates))
        values = waves.values[:, 1:]
        if self.stack.is_scalar:
            return [_ModeFactors(values, harmonics)]
        values = values * wavenumber**-2
        tangential_rates = np.outer(orders, 1 / geometry.compute_scale_factors(coordinates[1:]))
        return [
            # The derivative of (cos, sin) is (-sin, cos).
            _ModeFactors(values * tangential_rates, harmonics[:, ::-1] * [[-1], [1]]),
            _ModeFactors(-values * waves.log_derivatives[:, 1:], harmonics),
        ]

    def _convert_to_cartesian(self, components: Sequence[ComplexArray], points: SidePoints) -> ComplexArray:
        """Return fields (..., C, P), given the `components` (..., P) that `_factorize_modes` lists."""
        if self.stack.is_scalar:
            return components[0][..., None, :]
        frame = self.geometry.compute_frame(points.x, points.y)
        normal, tangential = (component[..., None, :] for component in components)
        return normal * frame.normals + tangential * frame.tangents

    def _compute_decay_bandwidth(self, sources: SidePoints, points: SidePoints) -> float:
        """Return the tangential wavenumber above which a mode decays on its way between any two points."""
        sides = (sources, points)
        distance = sum(min(float(side.distances.min()), self.geometry.max_decay_distance) for side in sides)
        wavenumber = max(abs(self.stack.get_wavenumber(side.is_outside)) for side in sides)
        bandwidth = wavenumber + _DECAY_EXPONENT / distance if distance else math.inf
        if sources.is_outside == points.is_outside or not self.environment.layers:
            return bandwidth
        # Above the layers' wavenumbers, a mode decays in them too.
        distance += min(self.environment.thickness, self.geometry.max_decay_distance)
        return min(bandwidth, max(map(abs, self.stack.wavenumbers)) + _DECAY_EXPONENT / distance)


def _compute_harmonics(phases: ComplexArray | FloatArray) -> ComplexArray | FloatArray:
    """Return the cosines and sines (M, 2, N) of `phases` (M, N)."""
    if not np.iscomplexobj(phases):
        return np.stack([np.cos(phases), np.sin(phases)], axis=1)
    # One complex exponential takes half the time of a complex sine and cosine.
    forward = np.exp(1j * phases)
    backward = 1 / forward
    return np.stack([0.5 * (forward + backward), 0.5j * (backward - forward)], axis=1)
