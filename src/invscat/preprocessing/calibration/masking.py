"""Masking of the pairs that a calibration cannot use. A masked value is NaN."""

import math
from collections.abc import Iterable

import numpy as np

from invscat.physics.green_functions import KERNELS
from invscat.preprocessing.calibration.port_gains import compute_rms_residual
from invscat.problem.array_types import BoolArray, ComplexArray
from invscat.problem.ports import Port, compute_pair_distances, compute_port_pair_mask
from invscat.problem.setup import Setup

# Empirical: below this fraction of the co-polarized direct wave, a pair's own gain ratio is mostly error.
_NULL_AMPLITUDE_RATIO = 0.15
# In metres. Keeps the Green's function finite for reflections, which are masked anyway.
_MIN_DISTANCE = 1e-9
# Empirical: a pair is strongly coupled if its direct wave is this many times the median.
_STRONG_COUPLING_RATIO = 2.0
# Empirical: such a pair is masked if its direct wave's error exceeds this fraction of the scattered field.
_MAX_RELATIVE_COUPLING_ERROR = 0.08


def mask_ports(setup: Setup, values: ComplexArray, ports: Iterable[Port]) -> ComplexArray:
    """Return `values` (F, T, R) without the pairs that include one of the `ports`."""
    return np.where(compute_port_pair_mask(setup, ports), np.nan, values)


def find_direct_wave_nulls(setup: Setup, direct_wave: ComplexArray) -> BoolArray:
    """Return the mask (F, T, R) of the pairs whose polarizations nearly cancel the `direct_wave`."""
    amplitudes = np.abs(direct_wave)
    if setup.transmitters.kind != "plane":
        distances = np.maximum(compute_pair_distances(setup), _MIN_DISTANCE)
        kernel = KERNELS[setup.mode]
        full_amplitudes = np.abs(
            [kernel.compute_radial_terms(medium.wavenumber, distances)[0] for medium in setup.get_media()]
        )
    elif setup.mode == "tm":
        # A scalar plane wave has no nulls.
        return np.zeros(setup.shape, bool)
    else:
        full_amplitudes = amplitudes.max(axis=(1, 2), keepdims=True)
    is_null: BoolArray = amplitudes < _NULL_AMPLITUDE_RATIO * full_amplitudes
    return is_null


def mask_strong_coupling(
    scattered: ComplexArray, direct_wave: ComplexArray, log_residuals: ComplexArray, model_error: float
) -> ComplexArray:
    """Return `scattered` without the near pairs that the direct wave's error dominates. All are (F, T, R).

    Args:
        log_residuals: the reference's. The difference of two scans has √2 times their relative error.
        model_error: the relative error of every pair's scattered field. A smaller error masks no pair.
    """
    max_relative_error = max(_MAX_RELATIVE_COUPLING_ERROR, model_error)
    masked = scattered.copy()
    for fields, direct_amplitudes, residuals in zip(masked, np.abs(direct_wave), log_residuals, strict=True):
        is_measured = np.isfinite(fields)
        if not is_measured.any():
            continue
        median_amplitude = np.median(direct_amplitudes[is_measured])
        is_strong = is_measured & (direct_amplitudes > _STRONG_COUPLING_RATIO * median_amplitude)
        errors = math.sqrt(2) * compute_rms_residual(residuals[None]) * direct_amplitudes
        rms_field = np.sqrt(np.mean(np.abs(fields[is_measured & ~is_strong]) ** 2))
        fields[is_strong & (errors > max_relative_error * rms_field)] = np.nan
    return masked
