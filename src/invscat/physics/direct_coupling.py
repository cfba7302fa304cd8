"""The incident field at the receivers: the coupling between ideal antennas with no object present."""

from collections.abc import Sequence

import numpy as np

from invscat.physics.antenna_fields import compute_antenna_field
from invscat.physics.layered_antenna_fields import compute_layered_fields, split_by_side
from invscat.physics.layered_medium import LayeredMedium
from invscat.problem.array_types import ComplexArray, FloatArray, IntArray
from invscat.problem.setup import Setup


def compute_direct_coupling(
    setup: Setup,
    wavenumbers: Sequence[complex] | ComplexArray | None = None,
    *,
    transmitter_indices: slice = slice(None),
    receiver_indices: slice | IntArray = slice(None),
    rotation_degrees: float = 0.0,
) -> ComplexArray:
    """Return p_r · E_t(r_r), (F, T, R): each transmitter's field along each receiver's polarization.

    Args:
        wavenumbers: the background's in rad/m at each of the setup's frequencies; by default the stated.
        transmitter_indices: the indices of the transmitters to include.
        receiver_indices: the indices of the receivers to include.
        rotation_degrees: the rotation of the transmitters about z, in degrees.
    """
    if wavenumbers is None:
        wavenumbers = [medium.wavenumber for medium in setup.get_media()]
    transmitters = (
        setup.transmitters.scale_and_rotate(1.0, rotation_degrees) if rotation_degrees else setup.transmitters
    )
    receiver_positions = setup.receivers.get_positions(setup.ndim)[receiver_indices]
    polarizations = setup.receivers.get_polarizations(setup.mode)[receiver_indices].T
    if setup.environment:
        fields = [
            _compute_receiver_fields(
                LayeredMedium(setup, frequency, complex(wavenumber)),
                transmitters.get_positions(setup.ndim)[transmitter_indices],
                transmitters.get_polarizations(setup.mode)[transmitter_indices],
                receiver_positions,
            )
            for frequency, wavenumber in zip(setup.frequencies, wavenumbers, strict=True)
        ]
    else:
        coordinates = list(receiver_positions.T)
        fields = [
            compute_antenna_field(setup.mode, transmitters, complex(k), coordinates, transmitter_indices)
            for k in wavenumbers
        ]
    return (np.array(fields) * polarizations).sum(axis=2)


def _compute_receiver_fields(
    medium: LayeredMedium, positions: FloatArray, polarizations: FloatArray, receiver_positions: FloatArray
) -> ComplexArray:
    """Return the fields (T, C, R) of transmitters at `positions`, for receivers on either side."""
    fields = np.empty((*polarizations.shape, len(receiver_positions)), complex)
    for is_outside, mask in split_by_side(medium, receiver_positions):
        coordinates = list(receiver_positions[mask].T)
        fields[..., mask] = compute_layered_fields(
            medium, positions, polarizations, coordinates, is_outside=is_outside
        )
    return fields
