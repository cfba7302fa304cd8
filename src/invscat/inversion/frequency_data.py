"""The data of one measurement at one frequency, with their noise model and operators."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from invscat.physics.operator_cache import FrequencyOperatorCache
from invscat.physics.scattering_operators import ScatteringOperators
from invscat.preprocessing.difference_noise import estimate_difference_noise, resolve_baseline_fields
from invscat.preprocessing.noise_estimation import NoiseModel
from invscat.preprocessing.port_faults import find_low_power_ports
from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray
from invscat.problem.background import Medium
from invscat.problem.grid import Grid
from invscat.problem.measurement import Measurement
from invscat.problem.ports import Port, compute_port_pair_mask
from invscat.problem.setup import Setup

# Noise alone gives each frequency a log-likelihood ratio of 0 or χ²₁ / 2, with equal probability. Their sum
# exceeds 10 plus 0.75 per frequency with a probability below 1e-5. The margin over 10 is for real rigs,
# whose scans do not repeat to within their noise. Empirical.
_MIN_SIGNAL_EVIDENCE = 25.0
_MIN_SIGNAL_EVIDENCE_PER_FREQUENCY = 0.75


@dataclass(frozen=True, eq=False, kw_only=True)
class FrequencyData:
    """The scattered fields of T transmitters at R receivers.

    Attributes:
        fields_with_outliers: (T, R), NaN for pairs that were not measured or have a dead port.
        outlier_mask: (T, R), True for the samples that are excluded from the fit.
        measurement_index: which of the problem's measurements these data come from.
        dead_ports: the ports that are excluded at every frequency of that measurement.
        baseline_fields: (T, R), those of a known scene, which have been subtracted from the fields.
        pair_weights: (T, R), up to 1: the inverse of each pair's relative noise level. Norms, misfits and
            the noise model refer to the fields times these weights.
        signal_evidence: the log-likelihood ratio of an object against noise alone; infinite if not tested.
    """

    operator_cache: FrequencyOperatorCache
    fields_with_outliers: ComplexArray
    outlier_mask: BoolArray
    noise_model: NoiseModel
    measurement_index: int = 0
    dead_ports: tuple[Port, ...] = ()
    baseline_fields: ComplexArray | complex = 0.0
    pair_weights: FloatArray | float = 1.0
    signal_evidence: float = math.inf

    @property
    def setup(self) -> Setup:
        return self.operator_cache.setup

    @property
    def medium(self) -> Medium:
        """The background at this frequency."""
        return self.operator_cache.medium

    @cached_property
    def fields(self) -> ComplexArray:
        """The fields to fit, (T, R), with NaN for every excluded pair."""
        return np.where(self.outlier_mask, np.nan, self.fields_with_outliers)

    @cached_property
    def measured(self) -> Tensor:
        """`fields` as a tensor on the backend, with 0 in place of NaN."""
        return self.operator_cache.backend.to_complex(np.nan_to_num(self.fields))

    @cached_property
    def mask(self) -> Tensor:
        """(T, R), 1 for the pairs to fit and 0 for the others."""
        return self.operator_cache.backend.to_real(np.isfinite(self.fields))

    @cached_property
    def weights(self) -> Tensor:
        """(T, R), `pair_weights` for the pairs to fit and 0 for the others."""
        return self.operator_cache.backend.to_real(self.pair_weights * np.isfinite(self.fields))

    @cached_property
    def squared_norm(self) -> float:
        """Σ |weights · fields|²."""
        return self.compute_squared_error(0.0)

    @cached_property
    def sample_count(self) -> int:
        return int(np.isfinite(self.fields).sum())

    @property
    def degrees_of_freedom(self) -> float:
        """The number of independent values that an object in the domain can give the samples."""
        return min(self.operator_cache.field_basis.effective_degrees_of_freedom, self.sample_count)

    def get_operators(self, grid: Grid) -> ScatteringOperators:
        """Return the incident fields, G_D and G_S at this frequency on `grid`."""
        return self.operator_cache.get_operators(grid)

    def compute_residual(self, simulated: Tensor) -> Tensor:
        """Return measured - simulated, (T, R), with 0 for the excluded pairs."""
        return self.measured - self.mask * simulated

    def compute_squared_error(self, simulated: ComplexArray | complex) -> float:
        """Return Σ |weights · (fields - simulated)|²."""
        return float(np.nansum(np.abs(self.pair_weights * (self.fields - simulated)) ** 2))

    def compute_variance(self, relative_systematic_variance: float | None = None) -> float:
        """Return the effective variance of one sample, ‖d‖² (noise² / N + systematic² / M).

        Noise spreads over all N independent samples. A systematic error lies in the M ≤ N degrees of freedom
        that the domain can radiate, where it biases the image as much as a far stronger noise would.

        Args:
            relative_systematic_variance: systematic², by default that of the noise model.
        """
        if relative_systematic_variance is None:
            relative_systematic_variance = self.noise_model.systematic_error**2
        noise_term = self.noise_model.redundancy * self.noise_model.noise**2 / self.sample_count
        return self.squared_norm * (noise_term + relative_systematic_variance / self.degrees_of_freedom)


def split_by_frequency(
    measurement: Measurement,
    operator_caches: Sequence[FrequencyOperatorCache],
    *,
    expected_misfit: float | None = None,
    measurement_index: int = 0,
) -> list[FrequencyData]:
    """Return one scene's data at each frequency that has any, without dead ports and outliers.

    If the measurement has a baseline, the data are the change from its fields.

    Args:
        expected_misfit: the relative error of the data, in place of the estimate.
    """
    dead_ports = tuple(find_low_power_ports(measurement.scattered, operator_caches))
    # An exact zero is the fill value of a preallocated array, and no measurement.
    is_missing = compute_port_pair_mask(measurement.setup, dead_ports) | (measurement.scattered == 0)
    baseline_fields = resolve_baseline_fields(measurement)
    differences = measurement.scattered.astype(np.complex128) - baseline_fields
    all_fields = np.where(is_missing | np.isnan(differences), np.nan, differences)
    estimates = estimate_difference_noise(
        measurement, all_fields, baseline_fields, operator_caches, expected_misfit
    )
    frequency_data = (
        FrequencyData(
            operator_cache=operator_cache,
            fields_with_outliers=all_fields[index],
            outlier_mask=estimate.outlier_mask,
            noise_model=estimate.noise_model,
            measurement_index=measurement_index,
            dead_ports=dead_ports,
            baseline_fields=baseline_fields[index],
            pair_weights=estimate.pair_weights,
            signal_evidence=estimate.signal_evidence,
        )
        for index, (operator_cache, estimate) in enumerate(zip(operator_caches, estimates, strict=True))
    )
    measured_data = [data for data in frequency_data if data.sample_count > 0]
    # Identical scans leave no other data, and their outcome is that nothing changed.
    return [data for data in measured_data if data.squared_norm > 0] or measured_data


def has_signal(frequency_data: Sequence[FrequencyData]) -> bool:
    """Return False if noise alone explains the data."""
    threshold = _MIN_SIGNAL_EVIDENCE + _MIN_SIGNAL_EVIDENCE_PER_FREQUENCY * len(frequency_data)
    return sum(data.signal_evidence for data in frequency_data) > threshold


def list_frequencies(frequency_data: Sequence[FrequencyData]) -> list[float]:
    """Return the distinct frequencies in hertz, ascending."""
    return sorted({data.medium.frequency for data in frequency_data})


def select_frequencies(
    frequency_data: Sequence[FrequencyData], frequencies: Sequence[float]
) -> list[FrequencyData]:
    return [data for data in frequency_data if data.medium.frequency in frequencies]


def subsample_frequencies(frequency_data: Sequence[FrequencyData], max_count: int) -> list[FrequencyData]:
    """Return the data at `max_count` frequencies or fewer, evenly spaced in the list of frequencies."""
    frequencies = list_frequencies(frequency_data)
    indices = np.linspace(0, len(frequencies) - 1, max_count).round().astype(int)
    return select_frequencies(frequency_data, [frequencies[index] for index in indices])


def stack_fields(setup: Setup, fields_by_frequency: dict[float, ComplexArray]) -> ComplexArray:
    """Return fields (T, R), given by their frequency in hertz, as (F, T, R) with NaN at the others."""
    missing = np.full(setup.shape[1:], complex(math.nan))
    return np.stack([fields_by_frequency.get(frequency, missing) for frequency in setup.frequencies])


def compute_expected_misfit(frequency_data: Sequence[FrequencyData]) -> float:
    """Return the relative misfit that noise and model error add up to over all the data."""
    return _pool_errors(frequency_data, [data.noise_model.total_error for data in frequency_data])


def compute_misfit_limit(frequency_data: Sequence[FrequencyData]) -> float:
    """Return the largest relative misfit that noise and model error can explain."""
    return _pool_errors(frequency_data, [data.noise_model.max_error for data in frequency_data])


def _pool_errors(frequency_data: Sequence[FrequencyData], relative_errors: Sequence[float]) -> float:
    squared_norms = [data.squared_norm for data in frequency_data]
    # The change between two identical scans is 0 at every frequency.
    weights = squared_norms if any(squared_norms) else None
    return math.sqrt(np.average(np.square(relative_errors), weights=weights))
