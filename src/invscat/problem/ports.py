"""The geometry and numbering of a setup's ports. An antenna that transmits and receives is one port."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from invscat.problem.array_types import BoolArray, FloatArray, IntArray
from invscat.problem.setup import Ports, Setup

REFLECTIONS_ONLY_MESSAGE = (
    "it holds only reflections (S11, S22, ...), and reflections give no permittivity. Measure the "
    'transmission between different antennas (S21, ...), or give `method="das"` for a radar image.'
)
# Antennas closer than this many wavelengths are one antenna, whose position was rounded.
_COINCIDENCE_WAVELENGTHS = 1e-4
# Polarizations whose cosine is this close to ±1 are parallel, up to rounding.
_PARALLEL_TOLERANCE = 1e-6
# A joint reconstruction alternates among a few setups, such as TM and TE.
_CACHED_SETUP_COUNT = 4


class Port(NamedTuple):
    """An antenna's index among the transmitters and among the receivers, and its name in messages."""

    transmitter: int | None
    receiver: int | None
    name: str


class ReciprocalAntennas(NamedTuple):
    """The N antennas that both transmit and receive: their indices (N,) in each role.

    Attributes:
        signs: (N,), -1 where the receiver's polarization is opposite to the transmitter's, otherwise 1.
    """

    transmitters: IntArray
    receivers: IntArray
    signs: FloatArray


@lru_cache(maxsize=_CACHED_SETUP_COUNT)
def find_reciprocal_antennas(setup: Setup) -> ReciprocalAntennas:
    """Return the transmitters that share their position and polarization with a receiver."""
    if setup.transmitters.kind == "plane":
        return ReciprocalAntennas(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    cosines = (
        setup.transmitters.get_polarizations(setup.mode) @ setup.receivers.get_polarizations(setup.mode).T
    )
    is_same_antenna = compute_reflection_mask(setup) & (np.abs(cosines) > 1 - _PARALLEL_TOLERANCE)
    transmitters = np.flatnonzero(is_same_antenna.any(axis=1))
    receivers = is_same_antenna[transmitters].argmax(axis=1)
    return ReciprocalAntennas(transmitters, receivers, np.sign(cosines[transmitters, receivers]))


def compute_pair_distances(setup: Setup) -> FloatArray:
    """Return the distance in metres between each transmitter and each receiver, (T, R)."""
    transmitter_positions = setup.transmitters.get_positions(setup.ndim)
    receiver_positions = setup.receivers.get_positions(setup.ndim)
    distances: FloatArray = np.linalg.norm(transmitter_positions[:, None] - receiver_positions, axis=-1)
    return distances


def compute_reflection_mask(setup: Setup) -> BoolArray:
    """Return the mask (T, R) of the pairs whose two antennas have the same position."""
    if setup.transmitters.kind == "plane":
        return np.zeros(setup.shape[1:], bool)
    return compute_pair_distances(setup) < _COINCIDENCE_WAVELENGTHS * setup.shortest_wavelength


def exclude_reflections(setup: Setup) -> Setup:
    """Return the setup without its reflections, which the antennas' own mismatch dominates in a real rig.

    A setup that measures nothing else is returned unchanged.
    """
    is_measured = setup.compute_measured_mask()
    is_reflection = compute_reflection_mask(setup) & is_measured
    if not is_reflection.any() or np.array_equal(is_reflection, is_measured):
        return setup
    excluded = [*setup.pairs.exclude, *np.argwhere(is_reflection).tolist()]
    return setup.replace(pairs={"min_angle": setup.pairs.min_angle, "exclude": excluded})


def compute_port_pair_mask(setup: Setup, ports: Iterable[Port]) -> BoolArray:
    """Return the mask (T, R) of the pairs that have one of the `ports` at either end."""
    mask = np.zeros(setup.shape[1:], bool)
    for port in ports:
        if port.transmitter is not None:
            mask[port.transmitter] = True
        if port.receiver is not None:
            mask[:, port.receiver] = True
    return mask


def assign_port_numbers(setup: Setup, numbers: Ports | None) -> Setup:
    """Return the setup with a file's port `numbers`, by which messages then name its antennas."""
    if numbers is None or numbers == setup.ports:
        return setup
    return setup.replace(ports=numbers.model_dump())


@lru_cache(maxsize=_CACHED_SETUP_COUNT)
def list_ports(setup: Setup) -> list[Port]:
    """Return the receivers in their order, and then the transmitters that do not receive."""
    _, transmitter_count, receiver_count = setup.shape
    antennas = find_reciprocal_antennas(setup)
    transmitter_by_receiver = dict(
        zip(antennas.receivers.tolist(), antennas.transmitters.tolist(), strict=True)
    )
    transmit_only = sorted(set(range(transmitter_count)) - set(transmitter_by_receiver.values()))
    return [
        *(_create_port(setup, transmitter_by_receiver.get(index), index) for index in range(receiver_count)),
        *(_create_port(setup, index, None) for index in transmit_only),
    ]


def _create_port(setup: Setup, transmitter: int | None, receiver: int | None) -> Port:
    """Name a port by its numbers in `setup.ports` or, for bare arrays, by its indices."""
    numbers = {}
    if transmitter is not None:
        numbers["transmitter"] = setup.ports.transmitters[transmitter] if setup.ports else transmitter
    if receiver is not None:
        numbers["receiver"] = setup.ports.receivers[receiver] if setup.ports else receiver
    if numbers.get("transmitter") == numbers.get("receiver"):
        name = f"{'port' if setup.ports else 'antenna'} {numbers['receiver']}"
    else:
        separator = " port " if setup.ports else " "
        name = " / ".join(f"{role}{separator}{number}" for role, number in numbers.items())
    return Port(transmitter, receiver, name if setup.ports else f"{name} (index from 0)")
