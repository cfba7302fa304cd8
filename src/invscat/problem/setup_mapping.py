"""Index maps from the fields of one setup into those of another, directly or by a symmetry of the grid."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from invscat.errors import InputError
from invscat.problem.antennas import Antennas, format_position
from invscat.problem.array_types import FloatArray, IntArray
from invscat.problem.domain import Domain
from invscat.problem.setup import Setup

# In wavelengths. Closer antennas are the same: the phase error is below 0.4°.
_POSITION_TOLERANCE = 1e-3
# Of frequencies, sizes, media and polarizations. It accepts values that are typed with five digits.
_RELATIVE_TOLERANCE = 1e-4
# Keeps a message about a long sweep short.
_MAX_LISTED_FREQUENCIES = 9


@dataclass(frozen=True, eq=False)
class SetupMapping:
    """The fields of a subset of a full setup: `subset_fields = signs * full_fields.ravel()[indices]`.

    Attributes:
        indices: (F, T, R) of the subset.
        signs: ±1, (T, R), for antennas whose polarization is reversed.
        axes, flips: the subset's scene is `np.flip(full_scene.transpose(axes), flips)`.
        transmitter_signs: the transmitters' factor of `signs`, (T,).
    """

    indices: IntArray
    signs: FloatArray
    axes: tuple[int, ...]
    flips: tuple[int, ...]
    transmitter_signs: FloatArray


class _AntennaMatches(NamedTuple):
    """For each antenna, the index of the equal one and the sign between their polarizations, or sign 0."""

    indices: IntArray
    signs: FloatArray


def find_setup_mapping(subset: Setup, full: Setup, transform: FloatArray | None = None) -> SetupMapping:
    """Find the fields of `subset` among those of `full`.

    Args:
        transform: a signed permutation matrix (ndim, ndim) that is applied to the geometry of `subset`.

    Raises:
        InputError: which lists each difference between the two.
    """
    if subset.mode != full.mode:
        raise InputError(f"the mode is {subset.mode}, not {full.mode}")
    if transform is None:
        transform = np.eye(subset.ndim)
    transmitters = _match_antennas(subset.transmitters, full.transmitters, full, transform)
    receivers = _match_antennas(subset.receivers, full.receivers, full, transform)
    frequency_indices = _match_frequencies(subset, full)
    comparisons = [
        _describe_domain_difference(subset.domain, full.domain, transform),
        _describe_medium_difference(subset, full, frequency_indices),
        _describe_environment_difference(subset, full, transform),
        _describe_source_difference(subset, full),
        _describe_antenna_difference("transmitters", subset, full, transmitters),
        _describe_antenna_difference("receivers", subset, full, receivers),
    ]
    differences = [text for text in comparisons if text]
    if differences:
        raise InputError("; ".join(differences))
    field_indices = np.ix_(frequency_indices, transmitters.indices, receivers.indices)
    # Images are indexed [(z,) y, x], the reverse of the coordinates.
    axis_transform = transform[::-1, ::-1]
    return SetupMapping(
        indices=np.asarray(np.ravel_multi_index(field_indices, full.shape)),
        signs=np.outer(transmitters.signs, receivers.signs).astype("float32"),
        axes=tuple(abs(axis_transform).argmax(axis=0).tolist()),
        flips=tuple(np.flatnonzero(axis_transform.sum(axis=0) < 0).tolist()),
        transmitter_signs=transmitters.signs.astype("float32"),
    )


def find_symmetric_mappings(subset: Setup, full: Setup) -> list[SetupMapping]:
    """Return a mapping for each rotation and reflection of the grid under which `full` measures `subset`."""
    full_mask = np.broadcast_to(full.compute_measured_mask(), full.shape).ravel()
    subset_mask = subset.compute_measured_mask()
    mappings = []
    for rows in itertools.permutations(np.eye(subset.ndim)):
        for signs in itertools.product((1, -1), repeat=subset.ndim):
            try:
                mapping = find_setup_mapping(subset, full, np.array(rows) * signs)
            except InputError:
                continue
            if full_mask[mapping.indices][:, subset_mask].all():
                mappings.append(mapping)
    return mappings


def _match_antennas(subset: Antennas, full: Antennas, setup: Setup, transform: FloatArray) -> _AntennaMatches:
    polarizations = subset.get_polarizations(setup.mode)
    if setup.mode != "tm":
        polarizations = polarizations @ transform.T
    cosines = polarizations @ full.get_polarizations(setup.mode).T
    positions = subset.get_positions(setup.ndim) @ transform.T
    distances = np.linalg.norm(positions[:, None] - full.get_positions(setup.ndim), axis=-1)
    is_coincident = distances < _POSITION_TOLERANCE * setup.shortest_wavelength
    is_match = is_coincident & (abs(cosines) > 1 - _RELATIVE_TOLERANCE)
    indices = is_match.argmax(axis=1)
    signs = np.sign(cosines[np.arange(len(indices)), indices])
    return _AntennaMatches(indices, np.where(is_match.any(axis=1), signs, 0.0))


def _match_frequencies(subset: Setup, full: Setup) -> IntArray:
    """Return the index in `full` of each frequency of `subset`, or -1 if it is absent."""
    is_match = np.isclose(np.array(subset.frequencies)[:, None], full.frequencies, rtol=_RELATIVE_TOLERANCE)
    return np.where(is_match.any(axis=1), is_match.argmax(axis=1), -1)


def _describe_domain_difference(subset: Domain, full: Domain, transform: FloatArray) -> str | None:
    size_error = abs(transform) @ np.array(subset.size) - np.array(full.size)
    center_error = transform @ np.array(subset.center_point) - np.array(full.center_point)
    max_error = max(abs(size_error).max(), abs(center_error).max())
    if subset.region == full.region and max_error <= _RELATIVE_TOLERANCE * max(full.size):
        return None
    return f"the domain is {_format_domain(subset)}, not {_format_domain(full)}"


def _describe_medium_difference(subset: Setup, full: Setup, frequency_indices: IntArray) -> str | None:
    if frequency_indices.min() < 0:
        frequency = subset.frequencies[frequency_indices.argmin()]
        choices = ", ".join(f"{value:g}" for value in full.frequencies[:_MAX_LISTED_FREQUENCIES])
        return f"the frequency {frequency:g} Hz is not {choices} Hz"
    actual = np.array([(medium.wavenumber, medium.permittivity) for medium in subset.get_media()])
    expected = np.array([(medium.wavenumber, medium.permittivity) for medium in full.get_media()])
    if np.allclose(actual, expected[frequency_indices], rtol=_RELATIVE_TOLERANCE, atol=0):
        return None
    return f"the background is {_format_background(subset)}, not {_format_background(full)}"


def _describe_environment_difference(subset: Setup, full: Setup, transform: FloatArray) -> str | None:
    actual = subset.environment
    expected = full.environment
    if actual is None and expected is None:
        return None
    if actual and expected and actual.boundary == expected.boundary:
        # A circle about the origin has every symmetry of the grid. A plane must stay normal to the last axis.
        orientation = transform[-1, -1] if actual.boundary == "plane" else 1
        position_error = abs(orientation * actual.position - expected.position)
        if orientation and position_error < _POSITION_TOLERANCE * full.shortest_wavelength:
            is_equal = (actual.layers, actual.outside) == (expected.layers, expected.outside)
            return None if is_equal else "the environment has other `layers` or another `outside`"
    return f"the environment is {_format_environment(subset)}, not {_format_environment(full)}"


def _describe_source_difference(subset: Setup, full: Setup) -> str | None:
    actual = _format_source_kind(subset)
    expected = _format_source_kind(full)
    return None if actual == expected else f"the transmitters are {actual}, not {expected}"


def _describe_antenna_difference(
    key: str, subset: Setup, full: Setup, matches: _AntennaMatches
) -> str | None:
    if matches.signs.all():
        return None
    index = int(abs(matches.signs).argmin())
    position = getattr(subset, key).get_positions(subset.ndim)[index]
    return (
        f"the {key} differ: number {index} of {len(matches.signs)}, at {format_position(position)}, matches "
        f"none of the {getattr(full, key).count} in position and direction"
    )


def _format_domain(domain: Domain) -> str:
    return f"a {domain.region} of {domain.format_size()} about {domain.center_point}"


def _format_background(setup: Setup) -> str:
    medium = setup.get_media()[0]
    text = f"ε {medium.permittivity:g} with {medium.conductivity:g} S/m"
    return f"dispersive, {text}" if setup.background.is_dispersive else text


def _format_environment(setup: Setup) -> str:
    return setup.environment.describe() if setup.environment else "an unbounded medium"


def _format_source_kind(setup: Setup) -> str:
    return "plane waves" if setup.transmitters.kind == "plane" else "point sources"
