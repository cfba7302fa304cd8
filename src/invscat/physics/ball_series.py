"""The multipole series of uniform cylinders and spheres in an unbounded background.

It needs no grid, so a fit can try thousands of radii and materials. For one ball the scattered field is
Σ_n T_n K_n[t, r], where the transition coefficients T depend on its radius and material alone, and K on its
centre alone. Leading axes, written "...", are a batch.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from invscat.problem.antennas import Antennas, Transmitters
from invscat.problem.array_types import ComplexArray, FloatArray, IntArray
from invscat.problem.setup import Setup

# The downward recurrence of J_(ν-1) / J_ν forgets its start within this many orders above the argument.
_RECURRENCE_MARGIN = 12
# Keeps 1 / sin θ finite for an antenna on a sphere's polar axis, in radians.
_MIN_POLAR_ANGLE = 1e-6


@dataclass(frozen=True)
class BallSeries:
    """The series at one background `wavenumber` in rad/m, up to the multipoles of `max_order`."""

    setup: Setup
    wavenumber: complex
    max_order: int

    @classmethod
    def from_radius(cls, setup: Setup, wavenumber: complex, max_radius: float) -> BallSeries:
        """Return the series with the orders x + 2∛x + 1 for x = |k| `max_radius`, accurate to about 0.1%."""
        size = abs(wavenumber) * max_radius
        return cls(setup, wavenumber, math.ceil(size + 2 * math.cbrt(size)) + 1)

    def compute_fields(self, centers: FloatArray, radii: FloatArray, contrasts: ComplexArray) -> ComplexArray:
        """Return the fields (..., T, R) of N balls: centres (..., N, ndim), radii and contrasts (..., N).

        Cylinders scatter onto each other. Between spheres that is neglected.
        """
        incident, outgoing = (
            waves.swapaxes(-3, -2).reshape(*radii.shape[:-1], waves.shape[-2], -1)
            for waves in self._expand_antennas(centers)
        )
        transition = self.compute_transition(radii, contrasts)[..., self._multipole_indices]
        transition = transition.reshape(*radii.shape[:-1], -1, 1)
        scattered = transition * incident.mT
        if radii.shape[-1] > 1 and self.setup.ndim == 2:
            system = np.eye(transition.shape[-2]) - transition * self._translate_waves(centers)
            scattered = np.linalg.solve(system, scattered)
        return (outgoing @ scattered).mT

    def compute_multipole_fields(self, centers: FloatArray) -> ComplexArray:
        """Return K (..., multipoles, T, R) about `centers` (..., ndim). One ball's fields are Σ_n T_n K_n."""
        incident, outgoing = self._expand_antennas(centers)
        indices = self._multipole_indices
        masks = (indices == index for index in range(indices.max() + 1))
        return np.stack([incident[..., mask] @ outgoing[..., mask].mT for mask in masks], axis=-3)

    @cached_property
    def _multipole_indices(self) -> IntArray:
        """The multipole of each mode: its order |n| in 2D, and in 3D its degree and kind."""
        if self.setup.ndim == 2:
            return abs(np.arange(-self.max_order, self.max_order + 1))
        degrees = np.arange(1, self.max_order + 1)
        magnetic = np.repeat(2 * degrees - 2, 2 * degrees + 1)
        return np.concatenate([magnetic, magnetic + 1])

    def _expand_antennas(self, centers: FloatArray) -> tuple[ComplexArray, ComplexArray]:
        """Return incident (..., T, modes) and outgoing (..., R, modes), about `centers` (..., ndim)."""
        setup = self.setup
        if setup.ndim == 3:
            incident = self._sample_spherical_waves(setup.transmitters, centers, is_conjugate=True)
            return 1j * self.wavenumber * incident, self._sample_spherical_waves(setup.receivers, centers)
        signs = (-1.0) ** np.arange(-self.max_order, self.max_order + 1)
        incident = 0.25j * signs * self._sample_cylindrical_waves(setup.transmitters, centers)[..., ::-1]
        return incident, self._sample_cylindrical_waves(setup.receivers, centers)

    def compute_transition(self, radii: FloatArray, contrasts: ComplexArray) -> ComplexArray:
        """Return T (..., multipoles), the ratio of each outgoing multipole to the incident one.

        With x = k radius, the index m = √(1 + χ) and ν = n (+ ½ for a sphere), T = -Z(J) / Z(H), where
        Z(f) = f_(ν-1)(x) - (n / x + m^±1 D) f_ν(x) and D = J_(ν-1)(mx) / J_ν(mx) - n / mx. The power is +1
        for TM waves and magnetic multipoles, and -1 for TE waves and electric ones.
        """
        orders = np.arange(self.max_order + 1)
        offset = self.setup.ndim / 2 - 1
        size = self.wavenumber * radii[..., None]
        index = np.sqrt(1 + contrasts)[..., None]
        derivative = _compute_bessel_ratios(index * size, offset, self.max_order) - orders / (index * size)
        bessel_orders = np.arange(-1, self.max_order + 1) + offset
        regular = special.jv(bessel_orders, size)
        radiating = special.hankel1(bessel_orders, size)

        def match_boundary(factor: ComplexArray) -> ComplexArray:
            admittance = orders / size + factor * derivative
            numerator = admittance * regular[..., 1:] - regular[..., :-1]
            return numerator / (radiating[..., :-1] - admittance * radiating[..., 1:])

        if self.setup.ndim == 2:
            return match_boundary(index if self.setup.mode == "tm" else 1 / index)
        pairs = np.stack([match_boundary(index), match_boundary(1 / index)], axis=-1)[..., 1:, :]
        return pairs.reshape(*pairs.shape[:-2], -1)

    def _translate_waves(self, centers: FloatArray) -> ComplexArray:
        """Return the matrix from all cylinders' outgoing waves to the incident waves of the others (Graf)."""
        count = centers.shape[-2]
        is_pair = ~np.eye(count, dtype=bool)
        offsets = (centers[..., :, None, :] - centers[..., None, :, :])[..., is_pair, :]
        distances = np.linalg.norm(offsets, axis=-1)
        waves = np.zeros((*centers.shape[:-1], count, 4 * self.max_order + 1), complex)
        radial = _compute_hankel_functions(self.wavenumber * distances, 2, 2 * self.max_order)
        waves[..., is_pair, :] = _attach_harmonics(radial, offsets)
        indices = np.arange(2 * self.max_order + 1)
        blocks = waves[..., 2 * self.max_order + indices - indices[:, None]]
        return blocks.swapaxes(-3, -2).reshape(*centers.shape[:-2], count * len(indices), -1)

    def _compute_radial_waves(
        self, antennas: Antennas, centers: FloatArray, max_order: int
    ) -> tuple[FloatArray, ComplexArray, ComplexArray]:
        """Return each antenna's offset r from each centre, 1 / k|r|, and H_n(k|r|) or h_n(k|r|) from n = 0.

        A plane wave is a source at infinity, whose field at the origin is 1.
        """
        ndim = self.setup.ndim
        if isinstance(antennas, Transmitters) and antennas.kind == "plane":
            directions = antennas.get_propagation_directions(ndim)
            green_factor = 0.25j if ndim == 2 else 0.25j * self.wavenumber / math.pi
            amplitudes = np.exp(1j * self.wavenumber * centers @ directions.T)[..., None] / green_factor
            offsets = np.broadcast_to(-directions, (*amplitudes.shape[:-1], ndim))
            return offsets, np.zeros_like(amplitudes), amplitudes * (-1j) ** np.arange(max_order + 1)
        offsets = antennas.get_positions(ndim) - centers[..., None, :]
        phases = self.wavenumber * np.linalg.norm(offsets, axis=-1)
        return offsets, 1 / phases[..., None], _compute_hankel_functions(phases, ndim, max_order)

    def _sample_cylindrical_waves(self, antennas: Antennas, centers: FloatArray) -> ComplexArray:
        """Return V_n = H_n(kρ) exp(inφ) at the antennas or, in TE, their component of curl(V_n ẑ) / k."""
        offsets, _, radial = self._compute_radial_waves(antennas, centers, self.max_order + 1)
        waves = _attach_harmonics(radial, offsets)
        if self.setup.mode == "tm":
            return waves[..., 1:-1]
        polarizations = antennas.get_polarizations("te") @ np.array([[1], [1j]])
        return 0.5j * (polarizations * waves[..., :-2] + polarizations.conj() * waves[..., 2:])

    def _sample_spherical_waves(
        self, antennas: Antennas, centers: FloatArray, *, is_conjugate: bool = False
    ) -> ComplexArray:
        """Return the antennas' components of the magnetic and then the electric outgoing waves, M and N.

        Args:
            is_conjugate: whether to conjugate the spherical harmonics, as for a source.
        """
        offsets, inverse_phases, radial = self._compute_radial_waves(antennas, centers, self.max_order)
        x, y, z = np.moveaxis(offsets, -1, 0)
        polar = np.arctan2(np.hypot(x, y), z).clip(_MIN_POLAR_ANGLE, math.pi - _MIN_POLAR_ANGLE)
        azimuth = np.arctan2(y, x)
        pairs = [(n, m) for n in range(1, self.max_order + 1) for m in range(-n, n + 1)]
        degrees, orders = np.array(pairs).T
        legendre = special.sph_legendre_p_all(self.max_order, self.max_order, polar, diff_n=1)
        values, slopes = np.moveaxis(legendre[:, degrees, orders], 1, -1)
        phase_rates = (-1j if is_conjugate else 1j) * orders
        rotations = np.exp(1j * azimuth)[..., None] ** phase_rates.imag.astype(int)
        harmonics = values * rotations
        polar_slopes = slopes * rotations
        azimuthal_slopes = phase_rates * harmonics / np.sin(polar)[..., None]
        p_x, p_y, p_z = antennas.get_polarizations("3d").T
        horizontal = p_x * np.cos(azimuth) + p_y * np.sin(azimuth)
        p_radial = (horizontal * np.sin(polar) + p_z * np.cos(polar))[..., None]
        p_polar = (horizontal * np.cos(polar) - p_z * np.sin(polar))[..., None]
        p_azimuthal = (p_y * np.cos(azimuth) - p_x * np.sin(azimuth))[..., None]
        norms = np.sqrt(degrees * (degrees + 1))
        hankel = radial[..., degrees]
        derivative = radial[..., degrees - 1] - degrees * inverse_phases * hankel
        magnetic = hankel * (p_azimuthal * polar_slopes - p_polar * azimuthal_slopes) / norms
        tangential = derivative * (p_polar * polar_slopes + p_azimuthal * azimuthal_slopes) / norms
        electric = tangential + norms * inverse_phases * hankel * p_radial * harmonics
        return np.concatenate([magnetic, electric], axis=-1)


def _compute_hankel_functions(phases: ComplexArray, ndim: int, max_order: int) -> ComplexArray:
    """Return H_n in 2D or h_n in 3D, (..., n), by upward recurrence, which is stable for them."""
    if ndim == 2:
        values = [special.hankel1(0, phases), special.hankel1(1, phases)]
    else:
        first = np.exp(1j * phases) / (1j * phases)
        values = [first, first * (1 / phases - 1j)]
    for order in range(1, max_order):
        values.append((2 * order + ndim - 2) / phases * values[-1] - values[-2])
    return np.stack(values, axis=-1)


def _attach_harmonics(radial: ComplexArray, offsets: FloatArray) -> ComplexArray:
    """Return H_n exp(inφ) for n from -N to N, given H_n for n from 0 to N and offsets (..., 2)."""
    directions = np.exp(1j * np.arctan2(offsets[..., 1:], offsets[..., :1]))
    orders = np.arange(radial.shape[-1])
    harmonics = directions**orders
    negative = (-1.0) ** orders * radial * harmonics.conj()
    return np.concatenate([negative[..., :0:-1], radial * harmonics], axis=-1)


def _compute_bessel_ratios(arguments: ComplexArray, offset: float, max_order: int) -> ComplexArray:
    """Return J_(ν-1)(z) / J_ν(z), (..., n), for z (..., 1) and ν = n + `offset`, by downward recurrence."""
    start = max(max_order, math.ceil(abs(arguments).max())) + _RECURRENCE_MARGIN
    twice_inverse = 2 / arguments
    ratios = [(start + offset) * twice_inverse]
    for order in range(start - 1, -1, -1):
        ratios.append((order + offset) * twice_inverse - 1 / ratios[-1])
    return np.concatenate(ratios[: -max_order - 2 : -1], axis=-1)
