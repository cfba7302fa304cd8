"""Detection of dead and swapped ports, and the findings that report them."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from torch import Tensor

from invscat.linalg.norms import compute_squared_magnitude
from invscat.physics.operator_cache import FrequencyOperatorCache
from invscat.problem.antennas import Antennas
from invscat.problem.array_types import ComplexArray, FloatArray, IntArray
from invscat.problem.findings import Finding
from invscat.problem.ports import Port, list_ports
from invscat.problem.setup import Setup

# Empirical: in raw values, cables differ by less than this amplitude ratio (20 dB) from the median port.
_DEAD_AMPLITUDE_RATIO = 0.1
# If a larger fraction of the ports is that weak, the cause is the setup and not the ports.
_MAX_DEAD_FRACTION = 1 / 3
# Empirical: in scattered fields, an object's shadow stays above this fraction of the neighbors' power.
_DEAD_POWER_RATIO = 0.03
# Two on each side in a ring, so that their median tolerates one dead neighbor.
_NEIGHBOR_COUNT = 4
# Empirical: the mean power of fewer samples is low by chance too often.
_MIN_SAMPLE_COUNT = 6
# Below this fraction of the median sensitivity to the domain, as for a radial probe, low power is normal.
_MIN_RELATIVE_SENSITIVITY = 0.1
# Empirical: two swapped ports are among this many with the largest errors. The search is quadratic in it.
_SUSPECT_COUNT = 6
# Keeps a message to a few lines.
_MAX_LISTED_PORTS = 6
# Turns 0 / 0 into 0, and changes no other quotient.
_TINY = 1e-300


class PortSwap(NamedTuple):
    """Two ports, the fields (F, T, R) with them exchanged, and the cost of those fields."""

    cost: float
    fields: ComplexArray
    first: Port
    second: Port

    def create_finding(self, misfit_before: float, misfit_after: float) -> Finding:
        text = (
            f"{self.first.name} and {self.second.name} look exchanged: swapping them reduces the misfit from "
            f"{misfit_before:.0%} to {misfit_after:.0%}. Swap their cables, or their numbers under [ports] "
            "in the setup."
        )
        return Finding("swapped-ports", "error", text)


def average_by_port(setup: Setup, values: FloatArray) -> FloatArray:
    """Return the mean of the finite `values` (F, T, R) for each of `list_ports`; NaN if it has none."""
    is_finite = np.isfinite(values)
    totals = _sum_by_port(setup, np.where(is_finite, values, 0).sum(axis=0))
    counts = _sum_by_port(setup, is_finite.sum(axis=0))
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def _sum_by_port(setup: Setup, values: FloatArray | IntArray) -> FloatArray:
    """Return the sum of each port's row and column of `values` (T, R)."""
    transmitter_sums = values.sum(axis=1)
    receiver_sums = values.sum(axis=0)
    ports = list_ports(setup)
    sums = np.zeros(len(ports))
    for index, port in enumerate(ports):
        if port.transmitter is not None:
            sums[index] += transmitter_sums[port.transmitter]
        if port.receiver is not None:
            sums[index] += receiver_sums[port.receiver]
    return sums


def rank_ports_by_error(setup: Setup, squared_errors: FloatArray) -> list[Port]:
    """Return the few ports with the largest mean of `squared_errors` (F, T, R), in descending order."""
    mean_errors = np.nan_to_num(average_by_port(setup, squared_errors))
    ports = list_ports(setup)
    return [ports[index] for index in np.argsort(-mean_errors, kind="stable")[:_SUSPECT_COUNT]]


def find_dead_ports(setup: Setup, ratios: ComplexArray) -> list[Port]:
    """Return the ports whose `ratios` (F, T, R) of raw to expected values are missing or far too small."""
    with np.errstate(all="ignore"):
        log_levels = average_by_port(setup, np.log(np.abs(ratios)))
    if np.isnan(log_levels).all():
        return []
    is_weak = log_levels < np.nanmedian(log_levels) + math.log(_DEAD_AMPLITUDE_RATIO)
    is_dead = np.isnan(log_levels)
    if is_weak.mean() <= _MAX_DEAD_FRACTION:
        is_dead |= is_weak
    is_used = _sum_by_port(setup, setup.compute_measured_mask().astype(float)) > 0
    return list(itertools.compress(list_ports(setup), is_used & is_dead))


def find_low_power_ports(
    fields: ComplexArray, operator_caches: Sequence[FrequencyOperatorCache]
) -> list[Port]:
    """Return the dead ports in one scene's scattered `fields` (F, T, R), with only their dead roles."""
    setup = operator_caches[0].setup
    basis = operator_caches[0].field_basis
    is_measured = np.isfinite(fields)
    powers = np.where(is_measured, np.abs(fields.astype(complex)) ** 2, 0)
    # Every frequency gets the same weight.
    powers /= powers.sum(axis=(1, 2), keepdims=True) + _TINY
    dead_transmitters = _find_low_power_antennas(
        powers.sum(axis=(0, 2)),
        is_measured.sum(axis=(0, 2)),
        basis.transmitter_coefficients,
        _find_neighbors(setup.transmitters, setup.ndim),
    )
    dead_receivers = _find_low_power_antennas(
        powers.sum(axis=(0, 1)),
        is_measured.sum(axis=(0, 1)),
        basis.receiver_coefficients,
        _find_neighbors(setup.receivers, setup.ndim),
    )
    if not dead_transmitters and not dead_receivers:
        return []
    return [
        Port(
            port.transmitter if port.transmitter in dead_transmitters else None,
            port.receiver if port.receiver in dead_receivers else None,
            port.name,
        )
        for port in list_ports(setup)
        if port.transmitter in dead_transmitters or port.receiver in dead_receivers
    ]


def _find_low_power_antennas(
    powers: FloatArray, sample_counts: IntArray, basis_coefficients: Tensor, neighbors: IntArray
) -> set[int]:
    """Return the antennas whose mean power, relative to their sensitivity, is far below their neighbors'."""
    if len(powers) <= _NEIGHBOR_COUNT:
        return set()
    sensitivities = compute_squared_magnitude(basis_coefficients).sum(dim=1).cpu().numpy()
    is_sensitive = sensitivities > _MIN_RELATIVE_SENSITIVITY * np.median(sensitivities)
    is_testable = is_sensitive & (sample_counts >= _MIN_SAMPLE_COUNT)
    levels = np.where(is_testable, powers / (sample_counts * sensitivities + _TINY), 0)
    is_weak = levels < _DEAD_POWER_RATIO * np.median(levels[neighbors], axis=1)
    return set(np.flatnonzero(is_testable & is_weak).tolist())


@lru_cache(maxsize=8)
def _find_neighbors(antennas: Antennas, ndim: int) -> IntArray:
    """Return the indices (antenna, neighbor) of the nearest other antennas."""
    positions = antennas.get_positions(ndim)
    distances: FloatArray = np.linalg.norm(positions[:, None] - positions, axis=-1)
    return distances.argsort(axis=1)[:, 1 : 1 + _NEIGHBOR_COUNT]


def find_best_port_swap(
    setup: Setup,
    squared_errors: FloatArray,
    fields: ComplexArray,
    compute_cost: Callable[[ComplexArray], float],
    *,
    allow_single_role: bool = True,
) -> PortSwap | None:
    """Return the swap that minimizes the cost of `fields` (F, T, R), among the ports with the largest errors.

    Args:
        allow_single_role: whether two ports may be swapped as transmitters alone, or as receivers alone.
    """
    best_swap: PortSwap | None = None
    suspects = sorted(rank_ports_by_error(setup, squared_errors), key=list_ports(setup).index)
    for first, second in itertools.combinations(suspects, 2):
        for swapped_fields in _generate_swapped_fields(fields, first, second, allow_single_role):
            cost = compute_cost(swapped_fields)
            if cost < (best_swap.cost if best_swap else math.inf):
                best_swap = PortSwap(cost, swapped_fields, first, second)
    return best_swap


def _generate_swapped_fields(
    fields: ComplexArray, first: Port, second: Port, allow_single_role: bool
) -> Iterator[ComplexArray]:
    """Yield `fields` (F, T, R) with two ports swapped in all their common roles, and then in each alone."""
    transmitter_order = _create_transposition(fields.shape[1], first.transmitter, second.transmitter)
    receiver_order = _create_transposition(fields.shape[2], first.receiver, second.receiver)
    has_both_roles = transmitter_order is not None and receiver_order is not None
    if has_both_roles:
        yield fields[:, transmitter_order][:, :, receiver_order]
    if allow_single_role or not has_both_roles:
        if transmitter_order is not None:
            yield fields[:, transmitter_order]
        if receiver_order is not None:
            yield fields[:, :, receiver_order]


def _create_transposition(count: int, first_index: int | None, second_index: int | None) -> IntArray | None:
    """Return the permutation of `count` indices that exchanges two; None unless both exist."""
    if first_index is None or second_index is None:
        return None
    permutation = np.arange(count)
    permutation[[first_index, second_index]] = [second_index, first_index]
    return permutation


def describe_dead_ports(ports: Sequence[Port], data_name: str) -> list[Finding]:
    """Return one finding that lists the `ports`, or none. `data_name` is, for example, "the reference"."""
    if not ports:
        return []
    names = ", ".join(port.name for port in ports[:_MAX_LISTED_PORTS])
    if len(ports) > _MAX_LISTED_PORTS:
        names += f" and {len(ports) - _MAX_LISTED_PORTS} more"
    verb = "is" if len(ports) == 1 else "are"
    text = (
        f"{names} {verb} dead in {data_name}, with little or no signal, and masked. Check cable and switch."
    )
    return [Finding("dead-port", "info", text)]


def describe_faulty_port(port: Port) -> Finding:
    """Return the finding on a port whose values have a normal level, but fit no port gain."""
    text = (
        f"{port.name} is dead or faulty: its values are inconsistent with the other ports', so they are "
        "masked. Check its cable."
    )
    return Finding("dead-port", "info", text)
