"""The Green's function of each mode: TM, TE and 3D.

Every mode's tensor is Γ(r) = a(|r|) I + b(|r|) r̂ r̂, with the wavenumber k in rad/m and the cell side h in m.
Kernels are built with SciPy in double precision, because PyTorch's Bessel functions are less accurate
and reject complex arguments.
"""

import cmath
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.grid import compute_vector_length

# Weights of the singular cell that make the midpoint rule fourth-order accurate for ln r and 1/r:
# the regularized sums of those functions over a square and a cubic lattice.
_LOG_LATTICE_SUM = -math.log(math.gamma(0.25) ** 2 / (2 * math.sqrt(math.pi)))
_INVERSE_LATTICE_SUM = 2.837297479480619
# Σ 1 / |2πm|⁴ over the points m ≠ 0 of the square lattice, which is 4 ζ(2) β(2) / (2π)⁴.
_ALIAS_LATTICE_SUM = 6.026812039691940 / (2 * math.pi) ** 4
# Distances that differ only in these last bits, by 1e-14 of their value, count as equal.
_IGNORED_MANTISSA_BITS = 6


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """One mode's Green tensor.

    Attributes:
        component_count: of the field.
        compute_radial_terms: maps (k, r) to (a, b), where b is None for a scalar field.
        self_term: maps (k, h) to k² ∫Γ over the cell that holds the singularity, without `depolarization`.
        depolarization: L, where -L w is the static field that a cell's current w induces in that cell.
    """

    component_count: int
    compute_radial_terms: Callable[[complex, FloatArray], tuple[ComplexArray, ComplexArray | None]]
    self_term: Callable[[complex, float], complex]
    depolarization: float

    def compute_field(
        self,
        wavenumber: complex,
        offsets: Sequence[FloatArray],
        polarization: Sequence[FloatArray],
        min_distance: float,
    ) -> list[ComplexArray]:
        """Return the components of Γ(offset) · polarization, with distances clamped to `min_distance`."""
        distance = np.maximum(compute_vector_length(offsets), min_distance)
        identity_term, dyadic_term = self.compute_radial_terms(wavenumber, distance)
        if dyadic_term is None:
            return [identity_term * polarization[0]]
        components = list(zip(offsets, polarization, strict=True))
        dyadic_term *= sum(x * p for x, p in components) / distance**2
        return [identity_term * p + dyadic_term * x for x, p in components]


def _compute_hankel(order: int, wavenumber: complex, distance: FloatArray) -> ComplexArray:
    """Return the Hankel function of the first kind at k r, for `order` 0 or 1."""
    if wavenumber.imag:
        # A complex argument costs far more than a sort, and a symmetric rig repeats most distances.
        keys = np.ravel(distance).view(np.int64) >> _IGNORED_MANTISSA_BITS
        _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        values: ComplexArray = special.hankel1(order, wavenumber * np.ravel(distance)[first_indices])
        return values[inverse].reshape(np.shape(distance))
    # The routines for real arguments are several times faster.
    argument = wavenumber.real * distance
    if order == 0:
        return special.j0(argument) + 1j * special.y0(argument)
    return special.j1(argument) + 1j * special.y1(argument)


def _compute_tm_terms(wavenumber: complex, distance: FloatArray) -> tuple[ComplexArray, None]:
    """Return a = g, the scalar Green's function g = (i/4) H₀(kr)."""
    return 0.25j * _compute_hankel(0, wavenumber, distance), None


def _compute_te_terms(wavenumber: complex, distance: FloatArray) -> tuple[ComplexArray, ComplexArray]:
    """Return (a, b) of Γ = (I + ∇∇ / k²) g for g = (i/4) H₀(kr)."""
    scalar_green: ComplexArray = 0.25j * _compute_hankel(0, wavenumber, distance)
    near_field: ComplexArray = 0.25j / wavenumber * _compute_hankel(1, wavenumber, distance) / distance
    return scalar_green - near_field, 2 * near_field - scalar_green


def _compute_3d_terms(wavenumber: complex, distance: FloatArray) -> tuple[ComplexArray, ComplexArray]:
    """Return (a, b) of Γ = (I + ∇∇ / k²) g for g = exp(ikr) / (4πr)."""
    phase_factor = np.exp(1j * wavenumber * distance)
    scalar_green = phase_factor / (4 * math.pi * distance)
    inverse_phase = (1 / wavenumber) / distance
    near_field = scalar_green * inverse_phase * (inverse_phase - 1j)
    return np.subtract(scalar_green, near_field), np.subtract(3 * near_field, scalar_green)


def _integrate_square_cell(wavenumber: complex, spacing: float) -> complex:
    """Return k² ∫g over the singular cell in 2D."""
    phase = wavenumber * spacing
    return phase**2 * (0.25j - (cmath.log(phase / 2) + np.euler_gamma + _LOG_LATTICE_SUM) / (2 * math.pi))


def correct_scalar_quadrature(weights: ComplexArray, phase: complex) -> None:
    """Make the 2D weights k²h² g, given at cell offsets from 0, accurate to sixth order in `phase` = kh.

    Sampling g adds its aliases to the symbol (kh)² / (q² - (kh)²) at q radians per cell. The self term
    cancels their constant part. This cancels the next one, `_ALIAS_LATTICE_SUM` (kh)² ((kh)² + q²), with the
    five-point Laplacian for -q².
    """
    correction = _ALIAS_LATTICE_SUM * phase**2
    weights[0, 0] -= correction * (phase**2 + 4)
    weights[:1, 1:2] += correction
    weights[1:2, :1] += correction


def _integrate_cubic_cell(wavenumber: complex, spacing: float) -> complex:
    """Return k² ∫g over the singular cell in 3D."""
    phase = wavenumber * spacing
    return phase**2 * (_INVERSE_LATTICE_SUM + 1j * phase) / (4 * math.pi)


# In d dimensions, a vector field has L = 1 / d, and (d - 1) / d of the scalar self term.
KERNELS = {
    "tm": Kernel(
        component_count=1,
        compute_radial_terms=_compute_tm_terms,
        self_term=_integrate_square_cell,
        depolarization=0.0,
    ),
    "te": Kernel(
        component_count=2,
        compute_radial_terms=_compute_te_terms,
        self_term=lambda wavenumber, spacing: _integrate_square_cell(wavenumber, spacing) / 2,
        depolarization=1 / 2,
    ),
    "3d": Kernel(
        component_count=3,
        compute_radial_terms=_compute_3d_terms,
        self_term=lambda wavenumber, spacing: _integrate_cubic_cell(wavenumber, spacing) * 2 / 3,
        depolarization=1 / 3,
    ),
}
