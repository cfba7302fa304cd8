"""The search among trial setups with an environment for one that explains a scan of the empty rig."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from invscat.physics.direct_coupling import compute_direct_coupling
from invscat.preprocessing.calibration.reference_model import ReferenceModel
from invscat.preprocessing.calibration.wavenumber_fit import (
    ParameterFit,
    fit_parameters,
    select_frequency_indices,
)
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.setup import Setup

# In radians of a reflection's phase. Empirical: adjacent trials then share a basin, also near a resonance.
_TRIAL_PHASE_STEP = 0.3
# These two bound the search's time for large rigs.
_MAX_TRIAL_COUNT = 100
_MAX_TRANSMITTER_COUNT = 24


class BoundarySearch:
    """Fits trial setups to `empty_scan` (F, T, R) at a few frequencies, each with its own port gains.

    Attributes:
        setup: the stated setup at those frequencies. Trial setups are unvalidated copies of it.
    """

    def __init__(self, model: ReferenceModel, empty_scan: ComplexArray) -> None:
        indices = np.argsort(model.setup.frequencies)[select_frequency_indices(len(empty_scan))]
        self.setup = model.setup.select_frequencies(indices.tolist())
        self._transmitters = slice(None, None, math.ceil(empty_scan.shape[1] / _MAX_TRANSMITTER_COUNT))
        self._values = model.mask_nulls(empty_scan)[indices, self._transmitters]

    def fit(
        self, create_setup: Callable[[Setup, Sequence[float]], Setup], trials: Sequence[Sequence[float]]
    ) -> ParameterFit:
        """Return the best parameters of `create_setup`, starting from the first of `trials` and the best."""

        def compute_ideal(parameters: Sequence[float]) -> ComplexArray:
            setup = create_setup(self.setup, parameters)
            return compute_direct_coupling(setup, transmitter_indices=self._transmitters)

        return fit_parameters(self._values, compute_ideal, trials)


def list_trial_values(low: float, high: float, wavelengths_per_unit: float) -> FloatArray:
    """Return values from `low` to `high` of a parameter that lengthens a path by `wavelengths_per_unit`."""
    phase_range = 2 * math.pi * (high - low) * wavelengths_per_unit
    return np.linspace(low, high, min(math.ceil(phase_range / _TRIAL_PHASE_STEP) + 1, _MAX_TRIAL_COUNT))
