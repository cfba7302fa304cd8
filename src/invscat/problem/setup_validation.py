"""The checks that span several sections of a setup."""

import math
from typing import TYPE_CHECKING

from invscat import limits
from invscat.problem.antennas import AXIAL_ANTENNA_CAUSE, Antennas, format_position

if TYPE_CHECKING:
    from invscat.problem.setup import Setup

# A smaller domain means wrong units: MHz in place of Hz makes the ratio 1e6 times too small.
_MIN_DOMAIN_WAVELENGTHS = 1e-4
# Antennas on a hemisphere may be this fraction of its radius inside it, as rounded positions are.
_MAX_RELATIVE_ANTENNA_DEPTH = 0.1


def validate_sections(setup: Setup) -> None:
    """Raise `ValueError` unless the sections of `setup` agree with each other."""
    if len(setup.domain.size) != setup.ndim:
        raise ValueError(f"mode '{setup.mode}' needs {setup.ndim} entries in `domain.size`.")
    limits.check_limit(math.prod(setup.shape), limits.MAX_VALUES, "field values", "Use fewer frequencies.")
    _validate_electrical_size(setup)
    _validate_bounds(setup)
    validate_antennas(setup, is_radar_array=setup.domain.region == "hemisphere")
    if not setup.compute_measured_mask().any():
        raise ValueError("`pairs` leaves no pair to measure.")
    _validate_ports(setup)
    if setup.environment:
        setup.environment.validate_setup(setup)


def _validate_electrical_size(setup: Setup) -> None:
    remedy = "Sizes are in metres and frequencies in hertz: check the units."
    size = setup.size_in_wavelengths
    limits.check_limit(size, limits.MAX_WAVELENGTHS, "wavelengths across the domain", remedy)
    if size < _MIN_DOMAIN_WAVELENGTHS:
        raise ValueError(f"the domain is only {size:.1e} wavelengths across. {remedy}")


def _validate_bounds(setup: Setup) -> None:
    medium = setup.get_media()[0]
    for name, (lower, upper) in setup.bounds:
        background_value = getattr(medium, name)
        if not lower <= background_value <= upper:
            raise ValueError(
                f"`bounds.{name}` is [{lower:g}, {upper:g}], which excludes the background's "
                f"{background_value:g}. Widen it."
            )


def validate_antennas(setup: Setup, is_radar_array: bool = False) -> None:
    """A radar array may touch the region, and may have antennas on the z axis without a direction."""
    _validate_antenna_group(setup, "transmitters", setup.transmitters, is_radar_array)
    _validate_antenna_group(setup, "receivers", setup.receivers, is_radar_array)


def _validate_antenna_group(setup: Setup, key: str, antennas: Antennas, is_radar_array: bool) -> None:
    try:
        positions = antennas.get_positions(setup.ndim)
        antennas.get_polarizations(setup.mode)
        if setup.ndim == 3 and not is_radar_array and (is_axial := antennas.find_axial_antennas()).any():
            raise ValueError(f"antenna {is_axial.argmax()} {AXIAL_ANTENNA_CAUSE}.")
        if key == "transmitters" and setup.transmitters.kind == "plane":
            # The position of a plane wave gives only its direction, so it may be inside the domain.
            setup.transmitters.get_propagation_directions(setup.ndim)
            return
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from error
    max_depth = _MAX_RELATIVE_ANTENNA_DEPTH * setup.domain.radius if is_radar_array else 0
    is_inside = setup.domain.compute_signed_distance(list(positions.T)) <= -max_depth
    if is_inside.any():
        index = int(is_inside.argmax())
        raise ValueError(
            f"{key.removesuffix('s')} {index} at {format_position(positions[index])} is inside the "
            'domain. Move the antenna out, shrink the domain, or set `region = "circle"` if the antenna '
            "is in a corner."
        )


def _validate_ports(setup: Setup) -> None:
    if setup.ports is None:
        return
    for key, port_numbers in setup.ports:
        antenna_count = getattr(setup, key).count
        if not len(port_numbers) == len(set(port_numbers)) == antenna_count:
            raise ValueError(f"`ports.{key}` must hold {antenna_count} different numbers.")
