"""The exact fields of antennas and a rod at a layered circle or plane, sharing no code with the solver.

Each harmonic's amplitudes in all media solve one dense system of the continuity conditions. The plane's
integral runs along the real axis, so every medium must be lossy. The time factor is exp(-iωt).
"""

import numpy as np
from scipy.special import h1vp, hankel1, jv, jvp

# The harmonics have decayed to 1e-5 at these limits, for points about a third of a wavelength apart.
_MAX_ORDER = 60
_TANGENTIAL_WAVENUMBERS = np.arange(0.1, 200, 0.2)
# A TE dipole is two opposite line sources of H_z, this many metres apart.
_DIPOLE_LENGTH = 1e-4
# Line sources on a circle within the rod radiate its scattered field. An odd count pairs all harmonics.
_ROD_SOURCE_COUNT = 21


class LayeredSeries:
    """Media of `wavenumbers`, from the inside outwards, between `faces`: radii, or ascending heights y.

    With as many media as faces, the last face is metal.
    """

    def __init__(self, mode, boundary, faces, wavenumbers):
        self.is_te = mode == "te"
        self.is_circle = boundary == "circle"
        self.faces = faces
        self.wavenumbers = np.array(wavenumbers, complex)
        # The normal derivative of E_z is continuous, and that of H_z is so after division by ε.
        self.flux_factors = self.wavenumbers**-2 if self.is_te else np.ones(len(wavenumbers))
        self.orders = (np.arange(_MAX_ORDER) if self.is_circle else _TANGENTIAL_WAVENUMBERS)[:, None]

    def compute_coupling(self, positions, directions):
        """Return the field (source, receiver) between antennas, which is meaningless on the diagonal."""
        return self._measure(positions, directions, lambda points: self._compute_green(points, points))

    def compute_rod_fields(self, permittivity_ratio, radius, center, positions, directions):
        """Return the scattered fields (source, receiver) of a rod in the innermost medium."""
        orders = np.arange(_ROD_SOURCE_COUNT) - _ROD_SOURCE_COUNT // 2
        angles = 2 * np.pi * np.arange(_ROD_SOURCE_COUNT) / _ROD_SOURCE_COUNT
        unit_circle = np.c_[np.cos(angles), np.sin(angles)]
        surface = center + radius * unit_circle
        rod_sources = center + radius / 2 * unit_circle
        size = self.wavenumbers[0] * radius
        index = np.sqrt(complex(permittivity_ratio))
        interior = (1 / index if self.is_te else index) * jvp(orders, index * size) / jv(orders, index * size)
        # The scattered field on the surface over the incident one, for each harmonic.
        response = (interior - jvp(orders, size) / jv(orders, size)) / (
            h1vp(orders, size) / hankel1(orders, size) - interior
        )
        fourier_matrix = np.exp(-1j * np.outer(orders, angles))
        excitation = response[:, None] * fourier_matrix
        direct = self._compute_uniform_green(0, surface, rod_sources)
        system = fourier_matrix @ direct - excitation @ (self._compute_green(surface, rod_sources) - direct)

        def compute_scattered(points):
            strengths = np.linalg.solve(system, excitation @ self._compute_green(surface, points))
            return self._compute_green(points, rod_sources) @ strengths

        return self._measure(positions, directions, compute_scattered)

    def _measure(self, positions, directions, compute_matrix):
        """Return what antennas record, given the map from points to their matrix of the axial field."""
        if not self.is_te:
            return compute_matrix(positions).T
        offsets = _DIPOLE_LENGTH / 2 * directions[:, ::-1] * [-1, 1]
        weights = np.diag(self.flux_factors[self._find_media(positions)] / _DIPOLE_LENGTH)
        differences = np.c_[weights, -weights]
        return differences @ compute_matrix(np.r_[positions + offsets, positions - offsets]).T @ differences.T

    def _separate(self, points):
        """Return the normal and the tangential coordinates."""
        x, y = points.T
        return (np.hypot(x, y), np.arctan2(y, x)) if self.is_circle else (y, x)

    def _find_media(self, points):
        return np.searchsorted(self.faces, self._separate(points)[0])

    def _evaluate_waves(self, medium, normal):
        """Return the regular and the outgoing wave, and their fluxes, each (2, harmonic, point)."""
        k = self.wavenumbers[medium]
        if self.is_circle:
            arguments = (self.orders, k * np.asarray(normal))
            values = np.array([jv(*arguments), hankel1(*arguments)])
            derivatives = k * np.array([jvp(*arguments), h1vp(*arguments)])
        else:
            exponents = np.multiply.outer([-1j, 1j], np.sqrt(k**2 - self.orders**2))
            values = np.exp(exponents * (np.asarray(normal) - self.faces[0]))
            derivatives = exponents * values
        return values, self.flux_factors[medium] * derivatives

    def _compute_uniform_green(self, medium, points, sources):
        distances = np.linalg.norm(points[:, None] - sources, axis=2).clip(1e-9)
        return 0.25j * hankel1(0, self.wavenumbers[medium] * distances) / self.flux_factors[medium]

    def _solve_amplitudes(self, source_medium):
        """Return the amplitudes (harmonic, medium, 2) for a unit wave that goes towards the boundary."""
        count = len(self.wavenumbers)
        rows = np.zeros((len(self.orders), 2 * count, count, 2), complex)
        # The inside's outgoing wave and the outside's regular wave are the sources' own.
        rows[:, 0, 0, 1] = 1
        for medium in range(count - 1):
            for side, sign in ((medium, 1), (medium + 1, -1)):
                waves = np.array(self._evaluate_waves(side, [self.faces[medium]]))[..., 0]
                rows[:, 2 * medium + 1 : 2 * medium + 3, side] = sign * waves.transpose(2, 0, 1)
        if count == len(self.faces):
            rows[:, -1, -1] = self._evaluate_waves(count - 1, self.faces[-1:])[self.is_te][..., 0].T
        else:
            rows[:, -1, -1, 0] = 1
        matrix = rows.reshape(-1, 2 * count, 2 * count)
        # Scaling the columns equilibrates Bessel functions of high order.
        scales = abs(matrix[:, 1 : None if count == len(self.faces) else -1]).max(axis=1, keepdims=True)
        matrix = matrix / scales
        row_scales = abs(matrix).max(axis=2, keepdims=True)
        rhs = np.eye(2 * count)[-1 if source_medium else 0, :, None]
        solution = np.linalg.solve(matrix / row_scales, rhs / row_scales)[..., 0] / scales[:, 0]
        return solution.reshape(-1, count, 2)

    def _compute_green(self, points, sources):
        """Return the axial field (point, source) of line sources, in the first or the last medium."""
        green = np.zeros((len(points), len(sources)), complex)
        point_media = self._find_media(points)
        source_media = self._find_media(sources)
        for source_medium in set(source_media):
            amplitudes = self._solve_amplitudes(source_medium)
            is_source = source_media == source_medium
            source_normal, source_tangential = self._separate(sources[is_source])
            if self.is_circle:
                weights = 0.25j * np.where(self.orders == 0, 1, 2)
            else:
                step = self.orders[1] - self.orders[0]
                weights = 0.5j * step / np.pi / np.sqrt(self.wavenumbers[source_medium] ** 2 - self.orders**2)
            source_waves = self._evaluate_waves(source_medium, source_normal)[0][min(source_medium, 1)]
            source_waves = weights * source_waves / self.flux_factors[source_medium]
            for medium in set(point_media):
                is_point = point_media == medium
                normal, tangential = self._separate(points[is_point])
                wave_index = min(medium, 1)
                waves = (
                    amplitudes[:, medium, wave_index, None]
                    * self._evaluate_waves(medium, normal)[0][wave_index]
                )
                harmonics = np.cos(self.orders[..., None] * (tangential[:, None] - source_tangential))
                block = np.einsum("np,ns,nps->ps", waves, source_waves, harmonics)
                if medium == source_medium:
                    block += self._compute_uniform_green(medium, points[is_point], sources[is_source])
                green[np.ix_(is_point, is_source)] = block
        return green
