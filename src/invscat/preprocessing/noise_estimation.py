"""The noise and the model error of a measurement, estimated from the data before any inversion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from invscat.physics.operator_cache import FrequencyOperatorCache
from invscat.preprocessing.consistency_residuals import (
    Residuals,
    compute_reciprocity_residuals,
    compute_subspace_residuals,
    find_duplicates,
)
from invscat.problem.array_types import BoolArray, ComplexArray
from invscat.problem.measurement import Measurement
from invscat.problem.ports import find_reciprocal_antennas

# The relative discretisation error of the solver at ten cells per wavelength, against exact series.
SOLVER_ERROR = {"tm": 0.015, "te": 0.03, "3d": 0.05}
# The noise level of the published benchmarks, for data whose own cannot be measured.
ASSUMED_NOISE = 0.05
# Fewer independent residuals than this give no usable variance.
_MIN_SAMPLE_COUNT = 3
# A misfit may exceed an error that is stated or assumed by this factor, and a measured one by at least this.
_STATED_ERROR_MARGIN = 1.3
_MIN_NOISE_MARGIN = 1.1
# A variance from n complex samples has a relative standard error of 1 / √n. These multiples of it bound the
# noise, and separate a systematic error from chance.
_NOISE_MARGIN_SIGMAS = 2.5
_SYSTEMATIC_ERROR_SIGMAS = 3
# Of a total error that the user states, noise is at most this fraction, so that the rest is never 0.
_MAX_NOISE_FRACTION = 0.95
# An amplitude outlier exceeds this quantile by this factor. The quantile needs this many samples.
_AMPLITUDE_QUANTILE = 0.99
_AMPLITUDE_OUTLIER_FACTOR = 20
_MIN_AMPLITUDE_SAMPLE_COUNT = 200
# A residual outlier exceeds these many standard deviations, which Gaussian noise never does, and this
# fraction of the typical field, below which it is harmless. The typical field is clipped at this quantile.
_OUTLIER_SIGMAS = 6.0
_MIN_RELATIVE_OUTLIER = 0.5
_TYPICAL_FIELD_QUANTILE = 0.95
# More outliers than this fraction are a model error.
_MAX_OUTLIER_FRACTION = 0.05
# A residual that keeps less than this fraction of a sample's variance cannot test it. The median of the
# others needs this many.
_MIN_RESIDUAL_GAIN = 0.05
_MIN_TESTABLE_COUNT = 10
# An outlier leaks into the other residuals, so a round masks only each transmitter's largest (ties
# included), and only if it reaches this fraction of the largest of all.
_TIE_RATIO = 0.999
_MIN_SCORE_FRACTION = 0.05


@dataclass(frozen=True, kw_only=True)
class NoiseModel:
    """The errors of one frequency's fields, relative to the norm of the fields.

    Attributes:
        noise: the error that is independent from sample to sample.
        systematic_error: the error that is not, such as that of the calibration or the solver.
        min_systematic_error: the part of that which is stated for the rig and the solver.
        is_noise_assumed: whether the data have too little redundancy, so that `noise` is `ASSUMED_NOISE`.
        noise_margin: how many times larger the true noise may be, given how well it was measured.
        redundancy: values per independent value: 1, or up to 2 if reciprocal pairs are duplicates.
    """

    noise: float
    systematic_error: float
    min_systematic_error: float
    is_noise_assumed: bool = False
    noise_margin: float = _STATED_ERROR_MARGIN
    redundancy: float = 1.0

    @property
    def total_error(self) -> float:
        """The relative misfit that a correct image leaves."""
        return math.hypot(self.noise, self.systematic_error)

    @property
    def max_error(self) -> float:
        """The largest relative misfit that these errors can explain."""
        return math.hypot(self.noise_margin * self.noise, _STATED_ERROR_MARGIN * self.systematic_error)

    def with_total_error(self, total_error: float) -> Self:
        """Return the model whose errors add up to a stated `total_error`."""
        max_noise = _MAX_NOISE_FRACTION * total_error
        noise = max_noise if self.is_noise_assumed else min(self.noise, max_noise)
        return replace(
            self,
            noise=noise,
            systematic_error=math.sqrt(total_error**2 - noise**2),
            is_noise_assumed=False,
            noise_margin=_STATED_ERROR_MARGIN,
        )


class NoiseEstimate(NamedTuple):
    """One frequency's outliers (T, R), and the errors of the other samples."""

    outlier_mask: BoolArray
    noise_model: NoiseModel


def estimate_measurement_noise(
    measurement: Measurement,
    fields: ComplexArray,
    operator_caches: Sequence[FrequencyOperatorCache],
    expected_misfit: float | None = None,
) -> list[NoiseEstimate]:
    """Return the estimate at each frequency of one scene.

    Args:
        fields: (F, T, R), the measurement's, with NaN for the pairs to leave out.
        expected_misfit: the total error, if the user knows it.
    """
    min_systematic_error = math.hypot(SOLVER_ERROR[measurement.setup.mode], measurement.model_error)
    estimates = []
    for frequency_fields, operator_cache in zip(fields, operator_caches, strict=True):
        outlier_mask, noise_model = estimate_noise(frequency_fields, operator_cache, min_systematic_error)
        if noise_model.is_noise_assumed:
            valid_fields = frequency_fields[np.isfinite(frequency_fields) & ~outlier_mask]
            noise = _get_recorded_noise(measurement, operator_cache.medium.frequency, valid_fields)
            if noise is not None:
                noise_model = replace(noise_model, noise=noise, is_noise_assumed=False)
        if expected_misfit is not None:
            noise_model = noise_model.with_total_error(expected_misfit)
        estimates.append(NoiseEstimate(outlier_mask, noise_model))
    return estimates


def _get_recorded_noise(measurement: Measurement, frequency: float, samples: ComplexArray) -> float | None:
    """Return the relative noise that a simulation added or a calibration measured, if either did."""
    if measurement.noise_level is not None:
        return measurement.noise_level / math.hypot(1, measurement.noise_level)
    if frequency not in measurement.noise_rms or not samples.any():
        return None
    return min(measurement.noise_rms[frequency] / math.sqrt(np.mean(np.abs(samples) ** 2)), 1.0)


def estimate_noise(
    fields: ComplexArray, operator_cache: FrequencyOperatorCache, min_systematic_error: float
) -> NoiseEstimate:
    """Find the outliers of one frequency's fields (T, R), and measure the errors of the other samples.

    Both come from two residuals that no object can cause: the part of the fields that no current in the
    domain radiates, and the difference between reciprocal pairs.
    """
    reciprocal_antennas = find_reciprocal_antennas(operator_cache.setup)
    max_outlier_count = _MAX_OUTLIER_FRACTION * np.isfinite(fields).sum()
    outlier_mask = _find_amplitude_outliers(fields)
    while True:
        fields = np.where(outlier_mask, np.nan, fields)
        tests = [
            compute_subspace_residuals(fields, operator_cache.field_basis),
            compute_reciprocity_residuals(fields, reciprocal_antennas),
        ]
        candidates = (_find_residual_outliers(test, fields) for test in tests)
        new_outliers = next((mask for mask in candidates if mask.any()), None)
        if new_outliers is None or outlier_mask.sum() > max_outlier_count:
            break
        outlier_mask |= new_outliers

    sample_count = max(int(np.isfinite(fields).sum()), 1)
    duplicate_count = int(find_duplicates(fields, reciprocal_antennas).sum())
    redundancy = sample_count / (sample_count - duplicate_count / 2)
    mean_power = float(np.nansum(np.abs(fields) ** 2)) / sample_count
    tests = [test for test in tests if test.effective_sample_count >= _MIN_SAMPLE_COUNT * redundancy]
    noise_model = NoiseModel(
        noise=ASSUMED_NOISE,
        systematic_error=min_systematic_error,
        min_systematic_error=min_systematic_error,
        is_noise_assumed=True,
        redundancy=redundancy,
    )
    if tests and mean_power:
        noise_model = _measure_errors(noise_model, tests, mean_power)
    return NoiseEstimate(outlier_mask, noise_model)


def _measure_errors(assumed: NoiseModel, tests: Sequence[Residuals], mean_power: float) -> NoiseModel:
    """Take the noise from the test with the most samples. What another finds beyond it is systematic."""
    noise_test = max(tests, key=lambda test: test.effective_sample_count)
    noise_variance = noise_test.variance / mean_power
    independent_count = noise_test.effective_sample_count / assumed.redundancy
    margin = math.sqrt(1 + _NOISE_MARGIN_SIGMAS / math.sqrt(independent_count))
    excess_variance = max(
        test.variance / mean_power
        - noise_variance * (1 + _SYSTEMATIC_ERROR_SIGMAS / math.sqrt(test.effective_sample_count))
        for test in tests
    )
    return replace(
        assumed,
        noise=math.sqrt(noise_variance),
        systematic_error=max(assumed.min_systematic_error, math.sqrt(max(excess_variance, 0))),
        is_noise_assumed=False,
        noise_margin=max(margin, _MIN_NOISE_MARGIN),
    )


def _find_amplitude_outliers(fields: ComplexArray) -> BoolArray:
    """Mark the samples that are far larger than nearly all others, which needs no redundancy."""
    magnitudes = np.abs(fields[np.isfinite(fields)])
    if len(magnitudes) <= _MIN_AMPLITUDE_SAMPLE_COUNT:
        return np.zeros(fields.shape, bool)
    threshold = _AMPLITUDE_OUTLIER_FACTOR * float(np.quantile(magnitudes, _AMPLITUDE_QUANTILE))
    return np.abs(fields) > (threshold or math.inf)


def _find_residual_outliers(test: Residuals, fields: ComplexArray) -> BoolArray:
    """Mark the samples whose residual is large against both the other residuals and the fields."""
    is_testable = test.gain > _MIN_RESIDUAL_GAIN
    if is_testable.sum() < _MIN_TESTABLE_COUNT:
        return np.zeros(fields.shape, bool)
    scores = np.where(is_testable, test.power, 0) / np.maximum(test.gain, _MIN_RESIDUAL_GAIN)
    # The squared magnitude of complex Gaussian noise is exponential, with a median of ln 2 times its mean.
    variance = float(np.median(scores[is_testable])) / math.log(2)
    magnitudes = np.abs(fields[np.isfinite(fields)])
    clipped = np.minimum(magnitudes, np.quantile(magnitudes, _TYPICAL_FIELD_QUANTILE))
    typical_power = float(np.mean(clipped**2))
    is_significant = scores > _OUTLIER_SIGMAS**2 * variance
    is_harmful = scores > _MIN_RELATIVE_OUTLIER**2 * typical_power * test.gain
    is_row_maximum = scores >= _TIE_RATIO * scores.max(axis=1, keepdims=True)
    return is_significant & is_harmful & is_row_maximum & (scores > _MIN_SCORE_FRACTION * scores.max())
