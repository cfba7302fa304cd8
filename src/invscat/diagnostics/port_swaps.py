"""Detecting two swapped ports from an image's simulated fields, where no reference scan shows them."""

import math
from collections.abc import Sequence

import numpy as np

from invscat.diagnostics.coarse_inversion import (
    compute_csi_cost,
    is_explained_better,
    replace_fields,
    run_coarse_inversion,
    select_lowest_frequencies,
)
from invscat.diagnostics.image_fit import SimulatedFields
from invscat.inversion.frequency_data import FrequencyData
from invscat.preprocessing.port_faults import average_by_port, find_best_port_swap
from invscat.problem.array_types import ComplexArray
from invscat.problem.findings import Finding

# The search runs only if one port's squared residual is this many times the median.
_MIN_PORT_ERROR_RATIO = 2.0
# A swap must reduce the cost to this fraction, which chance does not do on this many samples.
_MAX_COST_FRACTION = 0.65
_MIN_SAMPLE_COUNT = 50
# Among more ports, two swapped ones cannot distort the image enough to hide themselves.
_MAX_PORT_COUNT = 64


def detect_swap_from_residuals(
    frequency_data: Sequence[FrequencyData], simulated: SimulatedFields
) -> Finding | None:
    """Return a finding if swapping two ports brings one measurement much closer to the `simulated` fields."""
    setup = frequency_data[0].setup
    measured, fields = _stack_fields(frequency_data, simulated)
    squared_errors = np.abs(measured - fields) ** 2
    port_errors = average_by_port(setup, squared_errors)
    if np.isfinite(squared_errors).sum() < _MIN_SAMPLE_COUNT:
        return None
    if np.nanmax(port_errors) <= _MIN_PORT_ERROR_RATIO * np.nanmedian(port_errors):
        return None

    def compute_squared_misfit(candidate: ComplexArray) -> float:
        return float(np.nansum(np.abs(measured - candidate) ** 2) / np.nansum(np.abs(measured) ** 2))

    given_cost = compute_squared_misfit(fields)
    swap = find_best_port_swap(setup, squared_errors, fields, compute_squared_misfit)
    if swap is None or swap.cost > _MAX_COST_FRACTION * given_cost:
        return None
    return swap.create_finding(math.sqrt(given_cost), math.sqrt(swap.cost))


def detect_swap_by_inversion(
    frequency_data: Sequence[FrequencyData], simulated: SimulatedFields
) -> Finding | None:
    """Return a finding if an object explains one measurement only once two ports are swapped.

    This finds a swap to which the image has partly adapted, so that its residuals do not show it.
    """
    setup = frequency_data[0].setup
    if max(setup.shape[1:]) > _MAX_PORT_COUNT:
        return None
    frequency_data = select_lowest_frequencies(frequency_data)
    measured, fields = _stack_fields(frequency_data, simulated)
    swap = find_best_port_swap(
        setup,
        np.abs(measured - fields) ** 2,
        measured,
        lambda swapped: compute_csi_cost(replace_fields(frequency_data, swapped)),
        allow_single_role=False,
    )
    if swap is None or swap.cost >= _MAX_COST_FRACTION * compute_csi_cost(frequency_data):
        return None
    fit = run_coarse_inversion(replace_fields(frequency_data, swap.fields))
    given_misfit = run_coarse_inversion(frequency_data).misfit
    return swap.create_finding(given_misfit, fit.misfit) if is_explained_better(fit, given_misfit) else None


def _stack_fields(
    frequency_data: Sequence[FrequencyData], simulated: SimulatedFields
) -> tuple[ComplexArray, ComplexArray]:
    """Return the measured and simulated fields (F, T, R). Outliers are kept, since a swap causes them."""
    measured = np.array([data.fields_with_outliers for data in frequency_data])
    return measured, np.array([simulated[data] for data in frequency_data])
