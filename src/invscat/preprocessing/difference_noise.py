"""The noise in the difference of two scans, and the evidence that the difference holds anything else.

An analyzer's noise is a fraction of each raw value, plus a floor. Between neighbouring antennas it can be
70 times that between opposite ones, while a change inside the domain is no stronger there.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.optimize import minimize_scalar

from invscat.physics.direct_coupling import compute_direct_coupling
from invscat.physics.operator_cache import FrequencyOperatorCache
from invscat.preprocessing.calibration.duplicates import symmetrize_duplicates
from invscat.preprocessing.calibration.reference_model import simulate_reference
from invscat.preprocessing.noise_estimation import ASSUMED_NOISE, NoiseModel, estimate_measurement_noise
from invscat.preprocessing.signal_model import SignalModel, compute_object_responses, select_pairs
from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray
from invscat.problem.measurement import Measurement
from invscat.problem.setup import Setup

# Fields with less relative noise than this hold a signal, and need no test.
_MIN_DOMINANT_NOISE = 0.5
# A difference above this fraction of the total fields is a fault or an object, whatever its pattern.
_MAX_NOISE_SIZE = 0.2
# The relative model error of a change is at least this: the fields through which it is seen are those of a
# baseline that is known only approximately. Empirical.
_MIN_CHANGE_ERROR = 0.05
# The natural logarithm of the floor's amplitude is sought to this tolerance, and this far beyond the range
# of the total fields, where the floor is negligible or dominant.
_LOG_FLOOR_TOLERANCE = 0.15
_LOG_FLOOR_MARGIN = 1.0
# An outlier exceeds this many standard deviations, which Gaussian noise never does, and this fraction of the
# rms weighted difference, below which it is harmless.
_OUTLIER_SIGMAS = 6.0
_MIN_RELATIVE_OUTLIER = 0.5
# Outliers inflate the noise and hide smaller ones, so they are masked in up to this many rounds.
_MAX_OUTLIER_ROUNDS = 4
# An outlier leaks into other pairs' residuals, so a round masks those above this fraction of the largest.
_MIN_OUTLIER_FRACTION = 0.7


@dataclass(frozen=True)
class DifferenceEstimate:
    """The errors of one frequency's fields (T, R). `FrequencyData` describes the attributes."""

    outlier_mask: BoolArray
    noise_model: NoiseModel
    pair_weights: FloatArray | float = 1.0
    signal_evidence: float = math.inf


def resolve_baseline_fields(measurement: Measurement) -> ComplexArray:
    """Return the fields (F, T, R) of the measurement's baseline: as stored, simulated, or 0 without one."""
    if measurement.baseline is None:
        return np.zeros(measurement.setup.shape, complex)
    fields = measurement.baseline_fields
    if fields is None:
        fields = simulate_reference(measurement.setup, measurement.baseline).baseline_fields
    # Simulated fields are reciprocal only to the solve's tolerance, and duplicates must remain exact.
    return symmetrize_duplicates(measurement.setup, fields, measurement.scattered, fields)


def estimate_difference_noise(
    measurement: Measurement,
    fields: ComplexArray,
    baseline_fields: ComplexArray,
    operator_caches: Sequence[FrequencyOperatorCache],
    expected_misfit: float | None = None,
) -> list[DifferenceEstimate]:
    """Return the estimate at each frequency of one scene.

    The pairs of a change are weighted by their noise. Other fields keep the estimates of
    `estimate_measurement_noise`, and are tested for a signal only if noise may explain them.

    Args:
        fields: (F, T, R), the measurement's minus `baseline_fields`, with NaN for the pairs to leave out.
        expected_misfit: the total error, if the user knows it.
    """
    estimates = [
        DifferenceEstimate(estimate.outlier_mask, estimate.noise_model)
        for estimate in estimate_measurement_noise(measurement, fields, operator_caches)
    ]
    if measurement.baseline is not None:
        estimates = _fit_differences(measurement.setup, fields, baseline_fields, operator_caches, estimates)
    elif _may_be_noise(measurement, [estimate.noise_model for estimate in estimates]):
        fits = _fit_differences(measurement.setup, fields, baseline_fields, operator_caches, estimates)
        estimates = [
            replace(estimate, signal_evidence=fit.signal_evidence)
            for estimate, fit in zip(estimates, fits, strict=True)
        ]
    if expected_misfit is None:
        return estimates
    return [
        replace(estimate, noise_model=estimate.noise_model.with_total_error(expected_misfit))
        for estimate in estimates
    ]


def _may_be_noise(measurement: Measurement, noise_models: Sequence[NoiseModel]) -> bool:
    """Return whether the fields are calibrated scans, in which no frequency shows a clear signal.

    In bare arrays, noise cannot be told from an object's fields in the wrong order.
    """
    if not measurement.is_calibrated or measurement.noise_level is not None:
        return False
    return all(model.is_noise_assumed or model.noise > _MIN_DOMINANT_NOISE for model in noise_models)


def _fit_differences(
    setup: Setup,
    differences: ComplexArray,
    baseline_fields: ComplexArray,
    operator_caches: Sequence[FrequencyOperatorCache],
    unweighted_estimates: Sequence[DifferenceEstimate],
) -> list[DifferenceEstimate]:
    """Return the weighted estimates of `differences` (F, T, R). The unweighted ones give the model error."""
    # A reflection's direct wave is infinite, and is not used.
    with np.errstate(all="ignore"):
        total_fields = compute_direct_coupling(setup) + baseline_fields
    noise_models = (estimate.noise_model for estimate in unweighted_estimates)
    fits = list(map(_fit_difference, differences, total_fields, operator_caches, noise_models, strict=True))
    if any(is_conclusive for _, is_conclusive in fits):
        return [estimate for estimate, _ in fits]
    return [replace(estimate, signal_evidence=math.inf) for estimate, _ in fits]


def _fit_difference(
    difference: ComplexArray,
    total_fields: ComplexArray,
    operator_cache: FrequencyOperatorCache,
    noise_model: NoiseModel,
) -> tuple[DifferenceEstimate, bool]:
    """Return the estimate of `difference` (T, R), and whether a lack of evidence there excludes a signal.

    Args:
        total_fields: (T, R), the direct wave plus the scattered fields of the earlier scan.
    """
    amplitudes = np.abs(total_fields)
    difference = np.where(np.isfinite(amplitudes), difference, np.nan)
    outlier_mask = np.zeros(difference.shape, bool)
    systematic_error = max(noise_model.min_systematic_error, _MIN_CHANGE_ERROR)
    noise_model = replace(noise_model, noise=1.0, systematic_error=systematic_error, is_noise_assumed=False)
    for round_index in range(_MAX_OUTLIER_ROUNDS + 1):
        pair_mask = select_pairs(operator_cache.setup, np.where(outlier_mask, np.nan, difference))
        values = difference[pair_mask]
        if not values.any():
            return DifferenceEstimate(outlier_mask, noise_model, signal_evidence=0.0), bool(values.size)
        responses = compute_object_responses(operator_cache, pair_mask)
        floor, model = _fit_noise_floor(values, amplitudes[pair_mask], responses)
        noise_shape = np.hypot(amplitudes, floor)
        fit = model.fit_variances(values)
        noise = math.sqrt(fit.noise_variance / np.mean(np.abs(values / noise_shape[pair_mask]) ** 2))
        scores = np.abs(model.whiten_fields(values, fit))
        threshold = max(_OUTLIER_SIGMAS, _MIN_RELATIVE_OUTLIER / noise)
        if scores.max() <= threshold or round_index == _MAX_OUTLIER_ROUNDS:
            break
        outlier_mask[pair_mask] = scores > max(threshold, _MIN_OUTLIER_FRACTION * scores.max())
    is_small = np.linalg.norm(values) < _MAX_NOISE_SIZE * np.linalg.norm(amplitudes[pair_mask])
    estimate = DifferenceEstimate(
        outlier_mask,
        replace(
            noise_model,
            noise=min(noise, 1) if fit.is_noise_measured else ASSUMED_NOISE,
            is_noise_assumed=not fit.is_noise_measured,
        ),
        pair_weights=np.nan_to_num(noise_shape[np.isfinite(difference)].min() / noise_shape),
        signal_evidence=fit.signal_evidence if is_small else math.inf,
    )
    return estimate, model.is_redundant


def _fit_noise_floor(
    values: ComplexArray, amplitudes: FloatArray, responses: ComplexArray
) -> tuple[float, SignalModel]:
    """Return the likeliest floor for `values` (N) of variance σ² (amplitudes² + floor²), and its model."""

    @cache
    def create_model(log_floor: float) -> SignalModel:
        return SignalModel(responses, np.hypot(amplitudes, math.exp(log_floor)))

    # A pair in a null of the field would widen the range without informing the fit.
    lower, upper = np.log(np.quantile(amplitudes, [0.1, 1]))
    log_floor = minimize_scalar(
        lambda log_floor: -create_model(log_floor).fit_variances(values).log_likelihood,
        bounds=(lower - _LOG_FLOOR_MARGIN, upper + _LOG_FLOOR_MARGIN),
        options={"xatol": _LOG_FLOOR_TOLERANCE},
    ).x
    return math.exp(log_floor), create_model(log_floor)
