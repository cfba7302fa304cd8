"""The complex gain of each port, and the residuals that such gains cannot explain."""

import math

import numpy as np

from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray

# Empirical: the alternating fits converge within these counts, also where many pairs are unmeasured.
_GAIN_ITERATIONS = 24
_LOG_AMPLITUDE_ITERATIONS = 4
# Convergence is tested at this interval, by a relative change that is far below any finite difference.
_TEST_INTERVAL = 4
_GAIN_TOLERANCE = 1e-12
# Each iteration reaches the ports two pairs further from the initial guess. These reach all that it can.
_PROPAGATION_ITERATIONS = 8
# Stands for the logarithm of a zero or infinite ratio: far above any real one, and finite in sums.
_MAX_LOG_AMPLITUDE = 50
# Turns 0 / 0 into 0 for a port without data.
_TINY = 1e-300


def fit_port_gains(ratios: ComplexArray, weights: FloatArray | BoolArray) -> ComplexArray:
    """Return the products a_t b_r (F, T, R) of `factorize_ratios`."""
    transmitter_gains, receiver_gains = factorize_ratios(ratios, weights)
    return transmitter_gains * receiver_gains.mT


def factorize_ratios(
    ratios: ComplexArray, weights: FloatArray | BoolArray
) -> tuple[ComplexArray, ComplexArray]:
    """Return a (F, T, 1) and b (F, R, 1) that minimize Σ weights |ratios - a_t b_r|² at each frequency.

    The rank-one fit is by alternating least squares. A port without finite `ratios` gets the gain 0.
    """
    finite_weights = np.where(np.isfinite(ratios), weights, 0.0)
    is_used = finite_weights > 0
    weighted_ratios = finite_weights * np.where(is_used, ratios, 0)
    # The initial guess is the row of the transmitter with the most receivers.
    initial_rows = is_used.sum(axis=2).argmax(axis=1)
    receiver_gains = weighted_ratios[np.arange(len(ratios)), initial_rows, :, None]
    for iteration in range(_GAIN_ITERATIONS):
        if iteration == _PROPAGATION_ITERATIONS:
            # No chain of pairs links the receivers that are still 0 to that transmitter.
            receiver_gains = np.where(receiver_gains == 0, 1, receiver_gains)
        previous_gains = receiver_gains
        transmitter_gains = _solve_row_gains(weighted_ratios, finite_weights, receiver_gains)
        receiver_gains = _solve_row_gains(weighted_ratios.mT, finite_weights.mT, transmitter_gains)
        # A test costs a third of an iteration. A gain of 0 fails it, and may be reached later.
        is_tested = iteration % _TEST_INTERVAL == _TEST_INTERVAL - 1
        if is_tested and (abs(receiver_gains - previous_gains) < _GAIN_TOLERANCE * abs(receiver_gains)).all():
            break
    return transmitter_gains, receiver_gains


def fit_common_gains(measured: ComplexArray, ideal: ComplexArray) -> ComplexArray:
    """Return the g (..., F, 1, 1) that minimize ‖measured - g ideal‖ over the finite `measured` (F, T, R)."""
    ideal = np.where(np.isfinite(measured), ideal, 0)
    correlations = np.nansum(measured * ideal.conj(), axis=(-2, -1), keepdims=True)
    gains: ComplexArray = correlations / (np.sum(np.abs(ideal) ** 2, axis=(-2, -1), keepdims=True) + _TINY)
    return gains


def _solve_row_gains(
    weighted_ratios: ComplexArray, weights: FloatArray, column_gains: ComplexArray
) -> ComplexArray:
    """Return the least-squares gain (F, row, 1) of each row, for fixed `column_gains` (F, column, 1)."""
    normalization = weights @ np.abs(column_gains) ** 2 + _TINY
    row_gains: ComplexArray = weighted_ratios @ column_gains.conj() / normalization
    return row_gains


@np.errstate(all="ignore")
def compute_log_residuals(measured: ComplexArray, ideal: ComplexArray) -> ComplexArray:
    """Return log(measured / (a_t b_r ideal)), (F, T, R), for fitted port gains; NaN where unmeasured."""
    is_measured = np.isfinite(measured)
    # Amplitudes are fitted as logarithms, so that a weak port has the same weight as a strong one.
    log_amplitudes = np.nan_to_num(
        np.log(np.abs(measured / ideal)),
        nan=_MAX_LOG_AMPLITUDE,
        posinf=_MAX_LOG_AMPLITUDE,
        neginf=-_MAX_LOG_AMPLITUDE,
    )
    log_amplitudes = np.where(is_measured, log_amplitudes, 0)
    mean_weights = {
        axis: is_measured / np.maximum(is_measured.sum(axis, keepdims=True), 1) for axis in (1, 2)
    }
    for _ in range(_LOG_AMPLITUDE_ITERATIONS):
        for axis, weights in mean_weights.items():
            log_amplitudes -= weights * log_amplitudes.sum(axis, keepdims=True)
    return np.where(is_measured, log_amplitudes + 1j * compute_phase_residuals(measured, ideal), np.nan)


@np.errstate(all="ignore")
def compute_phase_residuals(measured: ComplexArray, ideal: ComplexArray) -> FloatArray:
    """Return the imaginary part of `compute_log_residuals` in radians; NaN where unmeasured."""
    is_measured = np.isfinite(measured)
    phasors = np.exp(1j * np.nan_to_num(np.angle(measured / ideal)))
    return np.where(is_measured, np.angle(phasors * fit_port_gains(phasors, is_measured).conj()), np.nan)


def compute_rms_residual(log_residuals: ComplexArray) -> float:
    """Return √(Σ |log_residuals|² / degrees of freedom); 0 if the gains leave no degree of freedom."""
    is_measured = np.isfinite(log_residuals)
    gain_count = is_measured.any(axis=1).sum() + is_measured.any(axis=2).sum()
    # At each frequency, a common factor can move between the transmitters' and the receivers' gains.
    redundant_gain_count = is_measured.any(axis=(1, 2)).sum()
    degrees_of_freedom = is_measured.sum() - gain_count + redundant_gain_count
    if degrees_of_freedom <= 0:
        return 0.0
    return math.sqrt(np.nansum(np.abs(log_residuals) ** 2) / degrees_of_freedom)
