"""The separable solutions u(s) cos(νt) and u(s) sin(νt) of the Helmholtz equation at a circle or a plane.

The normal coordinate s, in metres, grows away from the domain, and t runs along the boundary. In a uniform
medium u is either regular on the domain's side, or outgoing. Only ratios of u are formed, because u itself
overflows at high orders ν.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from invscat.problem.array_types import ComplexArray, FloatArray

# A Bessel function below this is too near to underflow for a ratio. Its order then far exceeds its argument.
_MIN_BESSEL_MAGNITUDE = 1e-280
# Up to this many arguments, a recurrence is faster on Python's numbers than on arrays. Empirical.
_MAX_SCALAR_ARGUMENT_COUNT = 12
# Relative to the wall's radius. At this radius every mode has its value at the centre to 1e-9.
_MIN_RELATIVE_RADIUS = 1e-9
# The Sommerfeld path runs this far below the real axis, divided by the extent of the points. The
# harmonics grow by exp(3) on it, and the poles and branch points lie on or above the axis.
_PATH_OFFSET = 3.0
# The length of a panel as a multiple of that offset, and its Gauss-Legendre rule: the error is about 1e-6.
_PANEL_LENGTH = 4.0
_PANEL_NODES, _PANEL_WEIGHTS = np.polynomial.legendre.leggauss(14)


type Orders = ComplexArray | FloatArray
type Geometry = CircleGeometry | PlaneGeometry


class Spectrum(NamedTuple):
    """A quadrature rule over the modes, for which Σ weights cos(ν (t - t')) tends to δ(t - t').

    Attributes:
        orders: ν, (M,).
        tangential_wavenumbers: each mode's wavenumber along the boundary in rad/m, ascending.
    """

    orders: Orders
    weights: ComplexArray | FloatArray
    tangential_wavenumbers: FloatArray


class NormalWaves(NamedTuple):
    """u(s) / u(s₀) and u'(s) / u(s), (M, N), for M orders at N coordinates, of which the first is s₀."""

    values: ComplexArray
    log_derivatives: ComplexArray


class LocalFrame(NamedTuple):
    """The coordinate t, (P,), and the x and y components of the unit vectors along s and t, (2, P or 1)."""

    tangential_coordinates: FloatArray
    normals: FloatArray
    tangents: FloatArray


@dataclass(frozen=True)
class CircleGeometry:
    """s is the radius, t the azimuth, and u a Bessel function Jₙ(ks) or a Hankel function Hₙ(ks)."""

    inner_face: float
    outer_face: float

    @property
    def max_decay_distance(self) -> float:
        """In metres. Further from a face, a mode decays more slowly than exp(-distance ν / radius)."""
        return self.inner_face / 3

    def compute_scale_factors(self, normal_coordinates: FloatArray) -> FloatArray:
        """Return the arc length per unit of t."""
        return np.maximum(normal_coordinates, _MIN_RELATIVE_RADIUS * self.inner_face)

    def compute_frame(self, x: FloatArray, y: FloatArray) -> LocalFrame:
        azimuths = np.arctan2(y, x)
        cosines = np.cos(azimuths)
        sines = np.sin(azimuths)
        return LocalFrame(azimuths, np.array([cosines, sines]), np.array([-sines, cosines]))

    def create_spectrum(self, bandwidth: float, extent: float, min_wavenumber: float) -> Spectrum:
        """Return the Fourier series up to a tangential wavenumber of `bandwidth`."""
        orders = np.arange(math.ceil(bandwidth * self.outer_face) + 1.0)
        weights = np.where(orders == 0, 1, 2) / (2 * math.pi)
        return Spectrum(orders, weights, orders / self.outer_face)

    def compute_waves(
        self,
        wavenumber: complex,
        orders: Orders,
        normal_coordinates: FloatArray,
        *,
        is_outgoing: bool,
    ) -> NormalWaves:
        """Return the waves of `orders`, which are 0, 1, 2 and so on."""
        arguments = wavenumber * self.compute_scale_factors(normal_coordinates)
        if is_outgoing:
            zero_order = special.hankel1e(0, arguments) * np.exp(1j * (arguments - arguments[0]))
            ratios = _compute_hankel_ratios(arguments, len(orders))
        else:
            zero_order = special.jve(0, arguments) * np.exp(arguments.imag - arguments[0].imag)
            ratios = _compute_bessel_ratios(arguments, len(orders))
        factors = np.vstack([zero_order, ratios[:-1]])
        values = np.cumprod(factors * (1 / factors[:, :1]), axis=0)
        return NormalWaves(values, wavenumber * (orders[:, None] * (1 / arguments) - ratios))


@dataclass(frozen=True)
class PlaneGeometry:
    """s is ±y from the inner face, t is x - `origin`, and u is exp(∓iβs) with β = √(k² - ν²).

    Attributes:
        outward_sign: that of y along s.
        origin: near the points, since harmonics of complex order grow away from it.
    """

    outer_face: float
    outward_sign: int
    origin: float
    inner_face = 0.0
    max_decay_distance = math.inf

    def compute_scale_factors(self, normal_coordinates: FloatArray) -> FloatArray:
        """Return the arc length per unit of t."""
        return np.ones_like(normal_coordinates)

    def compute_frame(self, x: FloatArray, y: FloatArray) -> LocalFrame:
        return LocalFrame(x - self.origin, np.array([[0.0], [self.outward_sign]]), np.array([[1.0], [0.0]]))

    def create_spectrum(self, bandwidth: float, extent: float, min_wavenumber: float) -> Spectrum:
        """Return a rule for the Sommerfeld integral up to `bandwidth`, for points within `extent` metres.

        The path leaves 0 at -45°, in panels that double from the scale of `min_wavenumber`, and then runs
        parallel to the real axis.
        """
        offset = _PATH_OFFSET / extent
        halving_count = max(math.ceil(math.log2(2 * offset / min_wavenumber)), 0)
        corner = offset * (1 - 1j)
        diagonal_edges = corner * 0.5 ** np.arange(halving_count, 0, -1)
        panel_length = _PANEL_LENGTH * offset
        parallel_edges = corner + panel_length * np.arange(math.ceil(bandwidth / panel_length) + 1)
        edges = np.concatenate([[0], diagonal_edges, parallel_edges])
        half_lengths = np.diff(edges)[:, None] / 2
        orders = (edges[:-1, None] + half_lengths * (1 + _PANEL_NODES)).ravel()
        return Spectrum(orders, (half_lengths * _PANEL_WEIGHTS).ravel() / math.pi, orders.real)

    def compute_waves(
        self,
        wavenumber: complex,
        orders: Orders,
        normal_coordinates: FloatArray,
        *,
        is_outgoing: bool,
    ) -> NormalWaves:
        # On the path, k² - ν² is in the upper half plane, so the principal root has Im β ≥ 0.
        exponents = (1j if is_outgoing else -1j) * np.sqrt(wavenumber**2 - orders[:, None] ** 2)
        values = np.exp(exponents * (normal_coordinates - normal_coordinates[0]))
        return NormalWaves(values, np.broadcast_to(exponents, values.shape))


def _compute_hankel_ratios(arguments: ComplexArray, count: int) -> ComplexArray:
    """Return Hₙ₊₁ / Hₙ, (count, N), by the recurrence in ascending n, which is stable for H."""
    first_ratios = special.hankel1e(1, arguments) / special.hankel1e(0, arguments)
    return _run_recurrence(first_ratios, 2 / arguments, range(1, count))


def _compute_bessel_ratios(arguments: ComplexArray, count: int) -> ComplexArray:
    """Return Jₙ₊₁ / Jₙ, (count, N), by the recurrence in descending n, which is stable for J."""
    inverse_ratios = 2 * count / arguments
    highest = special.jve(count, arguments)
    is_representable = abs(highest) > _MIN_BESSEL_MAGNITUDE
    np.divide(special.jve(count - 1, arguments), highest, out=inverse_ratios, where=is_representable)
    return 1 / _run_recurrence(inverse_ratios, 2 / arguments, range(count - 1, 0, -1))[::-1]


def _run_recurrence(first_values: ComplexArray, steps: ComplexArray, orders: range) -> ComplexArray:
    """Return `first_values`, (N,), and then each x ← n step - 1 / x for n in `orders`, as rows."""

    def list_values[T: (complex, ComplexArray)](first_value: T, step: T) -> list[T]:
        values = [first_value]
        for order in orders:
            values.append(order * step - 1 / values[-1])
        return values

    if len(steps) > _MAX_SCALAR_ARGUMENT_COUNT:
        return np.array(list_values(first_values, steps))
    return np.array(list(map(list_values, first_values.tolist(), steps.tolist(), strict=True))).T
