"""Fitting the wavenumber of the direct wave to a scan of the empty rig."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from invscat.physics.direct_coupling import compute_direct_coupling
from invscat.preprocessing.calibration.port_gains import (
    compute_log_residuals,
    compute_phase_residuals,
    compute_rms_residual,
)
from invscat.problem.array_types import ComplexArray, FloatArray, IntArray
from invscat.problem.ports import compute_pair_distances
from invscat.problem.setup import Setup

# Empirical: a hypothesis with more free parameters must reduce the misfit by this factor to be preferred.
MODEL_COMPLEXITY_PENALTY = 1.4
# The lowest, middle and highest frequencies separate permittivity from conductivity.
_FREQUENCY_COUNT = 3
# Empirical: these two bound the search's time for large rigs.
_MAX_ANTENNA_COUNT = 24
_MAX_TRIAL_COUNT = 600
# In radians across the rig. Adjacent trials are then within the basin of the local fit.
_TRIAL_PHASE_STEP = 0.8
_MIN_TRIAL_COUNT = 3
# Empirical: how many of the best trials are refined, and the evaluations for each.
_REFINED_TRIAL_COUNT = 2
_MAX_EVALUATIONS = 20
# The port gains of this many trials are fitted together, which saves calls and fits a CPU's cache.
_TRIAL_BATCH_SIZE = 24
# The relative finite-difference step, well above the round-off of the alternating gain fit.
_DIFFERENCE_STEP = 1e-5
# The Green's functions are singular at a wavenumber of 0, so a trial stays above this fraction of the stated.
_MIN_WAVENUMBER_RATIO = 1e-6


class ParameterFit(NamedTuple):
    """Fitted parameters, and the relative rms misfit at them."""

    parameters: FloatArray
    misfit: float


def select_frequency_indices(frequency_count: int) -> IntArray:
    """Return a few evenly spaced indices, from the first to the last."""
    return np.unique(np.linspace(0, frequency_count - 1, _FREQUENCY_COUNT).round().astype(int))


class WavenumberFit:
    """The residuals of a subsampled empty scan as a function of the wavenumbers.

    The direct wave depends on wavenumber times distance, so the same search finds the antennas' radius.

    Args:
        empty_scan: raw values (F, T, R).
        has_spherical_spreading: whether amplitudes fall as 1/r, although the setup has line sources.

    Attributes:
        setup: the setup at the selected frequencies.
        stated_wavenumbers: those of its background, in rad/m.
        values: the subsampled scan.
    """

    def __init__(self, setup: Setup, empty_scan: ComplexArray, *, has_spherical_spreading: bool) -> None:
        frequency_count, transmitter_count, receiver_count = setup.shape
        frequency_indices = np.argsort(setup.frequencies)[select_frequency_indices(frequency_count)]
        self.setup = setup.select_frequencies(frequency_indices.tolist())
        self.stated_wavenumbers = np.array([medium.wavenumber for medium in self.setup.get_media()])
        self._transmitters = slice(None, None, math.ceil(transmitter_count / _MAX_ANTENNA_COUNT))
        self._receivers = slice(None, None, math.ceil(receiver_count / _MAX_ANTENNA_COUNT))
        values = empty_scan[frequency_indices][:, self._transmitters, self._receivers]
        distances = compute_pair_distances(setup)[self._transmitters, self._receivers]
        measured_distances = distances[np.isfinite(values).any(axis=0)]
        self._distance_range = float(np.ptp(measured_distances)) if measured_distances.size else 0.0
        self.values = values * np.sqrt(distances) if has_spherical_spreading else values

    def compute_direct_wave(self, wavenumbers: ComplexArray, rotation: float = 0.0) -> ComplexArray:
        """Return the ideal `values` for `wavenumbers` (F,), with the transmitters rotated by degrees."""
        minimum = _MIN_WAVENUMBER_RATIO * self.stated_wavenumbers
        return compute_direct_coupling(
            self.setup,
            np.where(np.abs(wavenumbers) < np.abs(minimum), minimum, wavenumbers),
            transmitter_indices=self._transmitters,
            receiver_indices=self._receivers,
            rotation_degrees=rotation,
        )

    def compute_misfit(self, wavenumbers: ComplexArray) -> float:
        return compute_rms_residual(compute_log_residuals(self.values, self.compute_direct_wave(wavenumbers)))

    def list_trial_factors(
        self, low: float, high: float, wavenumbers: ComplexArray | FloatArray
    ) -> FloatArray:
        """Return factors on `wavenumbers` from `low` to `high`, dense enough to start a local fit."""
        phase_range = (high - low) * np.abs(wavenumbers).max() * self._distance_range
        count = int(phase_range / _TRIAL_PHASE_STEP) + _MIN_TRIAL_COUNT
        return np.linspace(low, high, min(count, _MAX_TRIAL_COUNT))


def create_wavenumber_fits(setup: Setup, empty_scan: ComplexArray) -> list[WavenumberFit]:
    """Return a fit for each plausible spreading law.

    A 2D rig's antennas are seldom long enough to be line sources, and their spreading is not loss.
    """
    laws = (False, True) if setup.ndim == 2 and setup.environment is None else (False,)
    return [WavenumberFit(setup, empty_scan, has_spherical_spreading=is_spherical) for is_spherical in laws]


def fit_parameters(
    values: ComplexArray,
    compute_ideal: Callable[[Sequence[float]], ComplexArray],
    trials: Sequence[Sequence[float]],
) -> ParameterFit:
    """Minimize the log residuals of `values` (F, T, R), from the first of `trials` and the best of them."""
    from scipy.optimize import least_squares

    def compute_residuals(parameters: Sequence[float]) -> ComplexArray:
        return compute_log_residuals(values, compute_ideal(parameters))

    def compute_real_residuals(parameters: FloatArray) -> FloatArray:
        return np.nan_to_num(compute_residuals(parameters.tolist())).ravel().view(float)

    def compute_phase_errors(batch: Sequence[Sequence[float]]) -> FloatArray:
        ideal = np.concatenate(list(map(compute_ideal, batch)))
        phases = compute_phase_residuals(np.tile(values, (len(batch), 1, 1)), ideal)
        return np.asarray(np.nansum(phases.reshape(len(batch), -1) ** 2, axis=1))

    # Trials are ranked by phase alone, which a wrong conductivity does not affect.
    batches = itertools.batched(trials, _TRIAL_BATCH_SIZE, strict=False)
    order = np.concatenate(list(map(compute_phase_errors, batches))).argsort(kind="stable")
    best_trials = [trials[index] for index in order[:_REFINED_TRIAL_COUNT]]
    fits = []
    for trial in (trials[0], *best_trials):
        solution = least_squares(
            compute_real_residuals, trial, diff_step=_DIFFERENCE_STEP, max_nfev=_MAX_EVALUATIONS
        )
        fits.append(ParameterFit(solution.x, compute_rms_residual(compute_residuals(solution.x))))
    best_fit = min(fits, key=lambda fit: fit.misfit)
    # Few antennas at one frequency have aliases, so the fit from the first trial wins a near tie.
    return fits[0] if fits[0].misfit <= MODEL_COMPLEXITY_PENALTY * best_fit.misfit else best_fit
