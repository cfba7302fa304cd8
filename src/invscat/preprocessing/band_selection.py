"""The band of a raw sweep in which the antennas work and the signal stands clear of the noise."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray

# Differences of this order along the sweep cancel a smooth response, and leave the noise.
_DIFFERENCE_ORDER = 4
# A shorter sweep has too few differences for an estimate, and an inversion uses half of its points anyway.
MIN_SWEEP_POINTS = 12
# A median over this many sweep points, or a twentieth of a long sweep, steadies the estimates.
_MIN_WINDOW_LENGTH = 5
_WINDOWS_PER_SWEEP = 20
# It keeps the time linear in the length of the sweep.
_MAX_WINDOW_LENGTH = 101
# The standard deviation of a normal distribution, in units of its median absolute value.
_DEVIATION_PER_MEDIAN = 1.4826
# In decibels. The noise is then 10%, which is below a measured rig's model error.
_MIN_SIGNAL_TO_NOISE = 20.0
# In decibels. If a sweep barely reaches that, points with up to twice the least noise are used.
_MAX_SIGNAL_TO_NOISE_LOSS = 6.0
# In decibels. A shallower dip of the ratio is within the estimate's scatter, and does not end a band.
_MAX_DIP_DEPTH = 3.0
# In decibels, the usual edge of an antenna's band. Beyond it the antennas are mismatched, or the
# liquid absorbs so much that paths around it take over. Neither shows as noise.
_MAX_LEVEL_LOSS = 10.0


class Band(NamedTuple):
    """The `lowest` and `highest` frequency in hertz, and the median `signal_to_noise` between them in dB."""

    lowest: float
    highest: float
    signal_to_noise: float


def select_band(frequencies: FloatArray, values: ComplexArray, reference: ComplexArray | None) -> Band | None:
    """Return the longest run of the sweep with a high signal-to-noise ratio and a high level.

    It is None if that is a single point, or if gaps in the sweep leave no estimate of the noise.

    Args:
        frequencies: (F,) in hertz, ascending, with F >= MIN_SWEEP_POINTS.
        values: (F, pair), NaN where unmeasured.
        reference: the empty rig's, in the same shape. The signal is then the echo, `values` - `reference`.
    """
    # A file that is given as its own reference has no echo.
    has_echo = reference is not None and not np.array_equal(values, reference, equal_nan=True)
    signal = values - reference if reference is not None and has_echo else values
    # A frequency at which no pair was measured has NaN for both, and fails every comparison.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        ratios = _smooth_along_sweep(_estimate_signal_to_noise(signal))
        levels = _smooth_along_sweep(20 * np.log10(np.nanmedian(np.abs(values), axis=1)))
        min_ratio = min(_MIN_SIGNAL_TO_NOISE, np.nanmax(ratios) - _MAX_SIGNAL_TO_NOISE_LOSS)
    is_clear = ratios >= min_ratio
    if not is_clear.any():
        return None
    is_strong = levels >= np.nanmax(levels[is_clear]) - _MAX_LEVEL_LOSS
    run = _find_longest_run(is_strong & (ratios >= min_ratio - _MAX_DIP_DEPTH))
    indices = run.start + np.flatnonzero(is_clear[run])
    if len(indices) < 2:
        return None
    return Band(
        float(frequencies[indices[0]]), float(frequencies[indices[-1]]), float(np.median(ratios[run]))
    )


def _estimate_signal_to_noise(signal: ComplexArray) -> FloatArray:
    """Return the median pair's ratio (F,) in dB, from the roughness of ln|signal| (F, pair) along the sweep.

    Noise gives ln|signal| the variance 1 / (2 SNR), and its nth difference C(2n, n) times that. Unlike the
    phase, it does not turn with the cables' delay. Ripple that a coarse sweep cannot resolve counts as noise.
    """
    differences = np.diff(np.log(np.abs(signal)), _DIFFERENCE_ORDER, axis=0)
    deviations = _DEVIATION_PER_MEDIAN * np.nanmedian(np.abs(differences), axis=1)
    variances = np.square(deviations) / math.comb(2 * _DIFFERENCE_ORDER, _DIFFERENCE_ORDER)
    ratios = -10 * np.log10(np.maximum(2 * variances, np.finfo(float).eps))
    return np.pad(ratios, _DIFFERENCE_ORDER // 2, mode="edge")


def _smooth_along_sweep(values: FloatArray) -> FloatArray:
    """Return the running median of `values` (F,)."""
    half_length = min(max(_MIN_WINDOW_LENGTH, len(values) // _WINDOWS_PER_SWEEP), _MAX_WINDOW_LENGTH) // 2
    windows = sliding_window_view(np.pad(values, half_length, mode="edge"), 2 * half_length + 1)
    return np.nanmedian(windows, axis=1)


def _find_longest_run(mask: BoolArray) -> slice:
    """Return the longest run of True in `mask`, which has one. Of equal runs, the first."""
    starts, stops = np.flatnonzero(np.diff(np.pad(mask, 1))).reshape(-1, 2).T
    index = (stops - starts).argmax()
    return slice(starts[index], stops[index])
