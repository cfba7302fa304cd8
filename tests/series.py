"""Exact series for scattering by a cylinder and a sphere, which share no code with the solver.

The time factor is exp(-iωt). Lengths are in meters, `wavenumber` is the background's, and a
permittivity ratio is object over background.
"""

import numpy as np
from scipy.special import h1vp, hankel1, jv, jvp, spherical_jn, spherical_yn

# Far above twice the highest order of any series here, so that the harmonics do not alias.
_BOUNDARY_POINT_COUNT = 256


def compute_cylinder_fields(
    wavenumber,
    permittivity_ratio,
    radius,
    center,
    sources,
    receivers,
    source_directions=None,
    receiver_directions=None,
):
    """Return scattered fields (source, receiver): of line sources in TM, or with directions in TE."""
    size_parameter = wavenumber * radius
    refractive_index = np.sqrt(complex(permittivity_ratio))
    max_order = int(abs(size_parameter) * max(abs(refractive_index), 1)) + 15
    orders = np.arange(-max_order, max_order + 1)
    # The normal derivative of the axial field is continuous in TM, and is so after division by ε in TE.
    derivative_factor = refractive_index if source_directions is None else 1 / refractive_index
    interior = jv(orders, refractive_index * size_parameter)
    interior_derivative = derivative_factor * jvp(orders, refractive_index * size_parameter)
    numerator = interior_derivative * jv(orders, size_parameter) - interior * jvp(orders, size_parameter)
    denominator = interior * h1vp(orders, size_parameter) - interior_derivative * hankel1(
        orders, size_parameter
    )
    # Graf's addition theorem expands each source's field about the center.
    source_waves = _evaluate_outgoing_waves(wavenumber, -orders, sources, center, source_directions)
    incident_coefficients = 0.25j * (-1.0) ** orders * source_waves
    receiver_waves = _evaluate_outgoing_waves(wavenumber, orders, receivers, center, receiver_directions)
    return (incident_coefficients * numerator / denominator) @ receiver_waves.T


def compute_anisotropic_cylinder_fields(
    wavenumber, permittivity_ratios, radius, center, angles, receivers, directions
):
    """Return the TE fields (wave, receiver) of a cylinder with ratios (ε_x, ε_y), for propagation `angles`.

    Inside, H_z is a sum of the medium's plane waves. Outside it is a series, and the two are matched in
    H_z and E_φ, order by order. H_z = exp(ik·r) has E = ẑ × k̂, which is i curl(H_z ẑ) / k.
    """
    size_parameter = wavenumber * radius
    max_order = int(size_parameter * max(permittivity_ratios) ** 0.5) + 10
    orders = np.arange(-max_order, max_order + 1)
    magnetic, electric = _compute_interior_boundary_fields(size_parameter, permittivity_ratios, orders)
    system = np.block(
        [
            [magnetic, -np.diag(hankel1(orders, size_parameter))],
            [1j * electric, -np.diag(h1vp(orders, size_parameter))],
        ]
    )
    # The Jacobi-Anger expansion of each plane wave about the center.
    center_phases = np.exp(1j * wavenumber * np.c_[np.cos(angles), np.sin(angles)] @ center)
    incident_coefficients = 1j ** orders[:, None] * np.exp(-1j * np.outer(orders, angles)) * center_phases
    rhs = np.r_[
        jv(orders, size_parameter)[:, None] * incident_coefficients,
        jvp(orders, size_parameter)[:, None] * incident_coefficients,
    ]
    column_norms = np.linalg.norm(system, axis=0)
    solution = np.linalg.solve(system / column_norms, rhs) / column_norms[:, None]
    scattered_coefficients = solution[len(orders) :]
    receiver_waves = _evaluate_outgoing_waves(wavenumber, orders, receivers, center, directions)
    return 1j * scattered_coefficients.T @ receiver_waves.T


def compute_sphere_fields(wavenumber, permittivity_ratio, radius, receivers, directions):
    """Return the Mie series along each receiver's direction, for a sphere at the origin under x̂ exp(ikz).

    The notation is that of Bohren and Huffman (1983), chapter 4.
    """
    size_parameter = wavenumber * radius
    refractive_index = np.sqrt(complex(permittivity_ratio))
    orders = np.arange(1, int(abs(size_parameter * refractive_index)) + 12)
    a, b = _compute_mie_coefficients(orders, size_parameter, refractive_index)
    fields = [_evaluate_mie_series(wavenumber, orders, a, b, position) for position in receivers]
    return np.sum(np.array(fields) * directions, axis=1)


def _evaluate_outgoing_waves(wavenumber, orders, points, center, directions):
    """Return H_n(kρ) exp(inφ), (point, order), or with `directions` that component of its curl over k."""
    x, y = (np.asarray(points) - center).T[:, :, None]
    argument = wavenumber * np.hypot(x, y)
    azimuth = np.arctan2(y, x)
    harmonics = np.exp(1j * orders * azimuth)
    if directions is None:
        return hankel1(orders, argument) * harmonics
    direction_x, direction_y = np.asarray(directions).T[:, :, None]
    radial_component = direction_x * np.cos(azimuth) + direction_y * np.sin(azimuth)
    azimuthal_component = direction_y * np.cos(azimuth) - direction_x * np.sin(azimuth)
    radial_curl = 1j * orders / argument * hankel1(orders, argument)
    azimuthal_curl = -h1vp(orders, argument)
    return (radial_curl * radial_component + azimuthal_curl * azimuthal_component) * harmonics


def _compute_interior_boundary_fields(size_parameter, permittivity_ratios, orders):
    """Return the harmonics (rows) of H_z and of E_φ on the boundary, for each interior solution (columns)."""
    ratio_x, ratio_y = permittivity_ratios
    angles = np.arange(_BOUNDARY_POINT_COUNT) * 2 * np.pi / _BOUNDARY_POINT_COUNT
    # The terms of r̂ · k / k_background, for each boundary point and plane wave.
    x_term = np.sqrt(ratio_y) * np.outer(np.cos(angles), np.cos(angles))
    y_term = np.sqrt(ratio_x) * np.outer(np.sin(angles), np.sin(angles))
    magnetic = np.exp(1j * size_parameter * (x_term + y_term))
    electric = magnetic * (x_term / ratio_y + y_term / ratio_x)
    fourier_matrix = np.exp(-1j * np.outer(orders, angles)) / _BOUNDARY_POINT_COUNT
    return [fourier_matrix @ field @ fourier_matrix.conj().T for field in (magnetic, electric)]


def _compute_riccati_bessel(orders, argument, is_outgoing=False):
    """Return ψ_n(z) = z j_n(z), or ξ_n(z) = z h_n(z) if `is_outgoing`, and its derivative."""
    value = spherical_jn(orders, argument)
    derivative = spherical_jn(orders, argument, derivative=True)
    if is_outgoing:
        value = value + 1j * spherical_yn(orders, argument)
        derivative = derivative + 1j * spherical_yn(orders, argument, derivative=True)
    return argument * value, value + argument * derivative


def _compute_mie_coefficients(orders, size_parameter, refractive_index):
    """Return the electric and magnetic multipole coefficients a_n and b_n."""
    psi, psi_derivative = _compute_riccati_bessel(orders, size_parameter)
    xi, xi_derivative = _compute_riccati_bessel(orders, size_parameter, is_outgoing=True)
    interior, interior_derivative = _compute_riccati_bessel(orders, refractive_index * size_parameter)

    def compute_coefficient(factor):
        numerator = factor * interior * psi_derivative - psi * interior_derivative
        return numerator / (factor * interior * xi_derivative - xi * interior_derivative)

    return compute_coefficient(refractive_index), compute_coefficient(1 / refractive_index)


def _compute_angular_functions(orders, cos_theta):
    """Return π_n and τ_n by upward recurrence."""
    values = [0.0, 1.0]
    for order in orders[1:]:
        values.append(((2 * order - 1) * cos_theta * values[-1] - order * values[-2]) / (order - 1))
    pi = np.array(values)
    return pi[1:], orders * cos_theta * pi[1:] - (orders + 1) * pi[:-1]


def _evaluate_mie_series(wavenumber, orders, a, b, position):
    """Return the scattered field's Cartesian components at `position`."""
    distance = np.linalg.norm(position)
    cos_theta = position[2] / distance
    sin_theta = np.sqrt(1 - cos_theta**2)
    phi = np.arctan2(position[1], position[0])
    pi, tau = _compute_angular_functions(orders, cos_theta)
    argument = wavenumber * distance
    xi, xi_derivative = _compute_riccati_bessel(orders, argument, is_outgoing=True)
    weights = 1j**orders * (2 * orders + 1) / (orders * (orders + 1)) / argument
    radial = np.cos(phi) * np.sum(weights * 1j * a * orders * (orders + 1) * sin_theta * pi * xi / argument)
    polar = np.cos(phi) * np.sum(weights * (1j * a * tau * xi_derivative - b * pi * xi))
    azimuthal = np.sin(phi) * np.sum(weights * (b * tau * xi - 1j * a * pi * xi_derivative))
    polar_direction = np.array([cos_theta * np.cos(phi), cos_theta * np.sin(phi), -sin_theta])
    azimuthal_direction = np.array([-np.sin(phi), np.cos(phi), 0])
    return radial * position / distance + polar * polar_direction + azimuthal * azimuthal_direction
