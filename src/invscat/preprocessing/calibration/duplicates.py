"""Scans that store one measured value for both S_ij and S_ji, so that reciprocity cannot show their noise."""

import math

import numpy as np

from invscat.preprocessing.calibration.port_gains import compute_rms_residual
from invscat.preprocessing.calibration.reference_model import ReferenceModel
from invscat.preprocessing.consistency_residuals import find_duplicates, gather_reciprocal_fields
from invscat.problem.array_types import ComplexArray
from invscat.problem.ports import find_reciprocal_antennas
from invscat.problem.setup import Setup


def symmetrize_duplicates(
    setup: Setup, scattered: ComplexArray, raw_scan: ComplexArray, raw_reference: ComplexArray
) -> ComplexArray:
    """Average the reciprocal pairs of `scattered` (F, T, R) that either raw scan holds as duplicates.

    Their difference lacks that scan's noise, and would make the noise estimate too low.
    """
    antennas = find_reciprocal_antennas(setup)
    is_duplicate = find_duplicates(raw_scan, antennas) | find_duplicates(raw_reference, antennas)
    mean = (scattered + gather_reciprocal_fields(scattered, antennas)) / 2
    return np.where(is_duplicate & np.isfinite(mean), mean, scattered)


def estimate_duplicate_noise(
    model: ReferenceModel, scattered: ComplexArray, log_residuals: ComplexArray
) -> dict[float, float]:
    """Return the rms noise by frequency if `scattered` (scene, F, T, R) has duplicates, and otherwise {}.

    Relative to the direct wave, the noise of two scans is at most √2 times the rms of the reference's
    `log_residuals`, which includes the rig's model error. It is also at most the change in the stronger
    half of the pairs, which includes the scattered field. The smaller bound is used.
    """
    if not find_duplicates(scattered, find_reciprocal_antennas(model.setup)).any():
        return {}
    noise_by_frequency = {}
    changes = scattered - model.baseline_fields
    for index, frequency in enumerate(model.setup.frequencies):
        is_measured = np.isfinite(scattered[:, index]).all(axis=0)
        reference_bound = math.sqrt(2) * compute_rms_residual(log_residuals[index, None])
        if reference_bound == 0 or not is_measured.any():
            continue
        direct_amplitudes = np.abs(model.total_fields[index, is_measured])
        relative_changes = np.abs(changes[:, index][:, is_measured]) / direct_amplitudes
        is_strong = direct_amplitudes >= np.median(direct_amplitudes)
        change_bound = math.sqrt(np.mean(relative_changes[:, is_strong] ** 2))
        rms_direct_wave = math.sqrt(np.mean(direct_amplitudes**2))
        noise_by_frequency[frequency] = min(reference_bound, change_bound) * rms_direct_wave
    return noise_by_frequency
