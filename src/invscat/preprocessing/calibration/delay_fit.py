"""The direct wave's delay between antennas whose coupling is otherwise unknown.

A pattern adds to each pair a phase that varies slowly with frequency. The delays still grow with distance
as the setup says, unless its background, its radius or the time convention is wrong.
"""

import math
from typing import NamedTuple

import numpy as np

from invscat.preprocessing.calibration.symmetry import SymmetricFit
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.setup import Setup

# Empirical: the factors on the stated delays that a real antenna's phase centre can explain.
_PLAUSIBLE_FACTORS = (0.7, 1.3)
# The search includes a diameter given as the radius, and negative delays, which mean conjugation.
_MAX_FACTOR = 2.5
# In radians across the rig and the band, and a bound on the search's time.
_TRIAL_PHASE_STEP = 0.2
_TRIAL_COUNT_RANGE = (501, 2001)
_MAX_DISTANCE_COUNT = 16
_MAX_FREQUENCY_COUNT = 64
# With fewer degrees of freedom, one of the trials fits by chance.
_MIN_DEGREES_OF_FREEDOM = 8


class DelayFit(NamedTuple):
    """Rms phase errors in radians, relative to the farthest pairs.

    Attributes:
        direct_misfit: that of the ideal direct wave.
        factors: the trial factors on the stated delays.
        misfits: that of each factor, with a free phase for each distance; infinite if the data are too few.
    """

    direct_misfit: float
    factors: FloatArray
    misfits: FloatArray

    @property
    def best_factor(self) -> float:
        return float(self.factors[self.misfits.argmin()])

    def get_plausible_misfit(self, *, is_conjugated: bool = False) -> float:
        """Return the least misfit among the factors that a phase centre can explain."""
        factors = -self.factors if is_conjugated else self.factors
        return float(
            self.misfits[(_PLAUSIBLE_FACTORS[0] <= factors) & (factors <= _PLAUSIBLE_FACTORS[1])].min()
        )


def fit_delays(setup: Setup, fit: SymmetricFit) -> DelayFit:
    """Fit arg c(f, distance) = (factor - 1) Re k distance + a phase for each frequency and each distance."""
    rows = np.flatnonzero(np.isfinite(fit.coupling_factors).any(axis=1))
    rows = rows[:: math.ceil(len(rows) / _MAX_FREQUENCY_COUNT)]
    columns = np.flatnonzero(np.isfinite(fit.coupling_factors[rows]).all(axis=0))
    # A ring leaves the sign of alternate distances open, so each is compared with the farthest of its parity.
    far_columns = np.array([columns[(columns - column) % 2 == 0].max() for column in columns], int)
    selection = np.flatnonzero(columns != far_columns)[
        :: max(math.ceil(len(columns) / _MAX_DISTANCE_COUNT), 1)
    ]
    columns = columns[selection]
    far_columns = far_columns[selection]
    phasors = np.sign(fit.coupling_factors[rows][:, columns] / fit.coupling_factors[rows][:, far_columns])
    wavenumbers = np.array([medium.wavenumber.real for medium in setup.get_media()])[rows]
    phases = np.outer(wavenumbers, fit.distances[columns] - fit.distances[far_columns])
    trial_count = 2 * _MAX_FACTOR * np.ptp(phases, axis=0).max(initial=0) / _TRIAL_PHASE_STEP
    factors = np.linspace(-_MAX_FACTOR, _MAX_FACTOR, int(np.clip(trial_count, *_TRIAL_COUNT_RANGE)))
    degrees_of_freedom = phasors.size - phasors.shape[1]
    misfits = np.full(len(factors), math.inf)
    if degrees_of_freedom >= _MIN_DEGREES_OF_FREEDOM:
        aligned = phasors * np.exp(1j * (1 - factors[:, None, None]) * phases)
        misfits = _compute_rms_phase(aligned * aligned.sum(axis=1, keepdims=True).conj(), degrees_of_freedom)
    return DelayFit(float(_compute_rms_phase(phasors, max(phasors.size, 1))), factors, misfits)


def _compute_rms_phase(phasors: ComplexArray, degrees_of_freedom: int) -> FloatArray:
    rms_phase: FloatArray = np.sqrt(np.sum(np.angle(phasors) ** 2, axis=(-2, -1)) / degrees_of_freedom)
    return rms_phase
