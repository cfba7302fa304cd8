"""What ideal antennas would record during the reference scan."""

from dataclasses import dataclass

import numpy as np

from invscat.linalg.backend import Backend
from invscat.physics.direct_coupling import compute_direct_coupling
from invscat.physics.simulation import simulate_material
from invscat.preprocessing.calibration.masking import find_direct_wave_nulls
from invscat.preprocessing.calibration.port_gains import compute_log_residuals, compute_rms_residual
from invscat.preprocessing.calibration.symmetry import fit_symmetric_gains
from invscat.problem.array_types import BoolArray, ComplexArray, IntArray
from invscat.problem.material import Material
from invscat.problem.setup import Setup

# In a setup with the wrong units the wave underflows. The square of this floor is still a normal double.
_MIN_FIELD = 1e-150


@dataclass(frozen=True, eq=False, kw_only=True)
class ReferenceModel:
    """The simulated reference scan. Arrays are (F, T, R).

    Attributes:
        baseline: the scene during the reference scan; None for the empty rig.
        baseline_fields: its scattered fields.
        total_fields: those plus the direct wave.
        null_mask: True near a null of the direct wave, where a ratio to it is unreliable.
        is_symmetric: whether a scan may differ from `total_fields` by a factor for each distance.
    """

    setup: Setup
    baseline: Material | None
    baseline_fields: ComplexArray
    total_fields: ComplexArray
    null_mask: BoolArray
    is_symmetric: bool = False

    def mask_nulls(self, values: ComplexArray) -> ComplexArray:
        """Return `values` (F, T, R) with NaN near the nulls of the direct wave."""
        return np.where(self.null_mask, np.nan, values)

    def compute_residuals(
        self, values: ComplexArray, frequency_indices: IntArray | slice = slice(None)
    ) -> tuple[ComplexArray, float]:
        """Return the logarithm of the part of raw `values` that gains do not explain, and its rms.

        Args:
            values: (F, T, R), of which only the `frequency_indices` are fitted.
        """
        ideal = self.total_fields[frequency_indices]
        values = np.where(np.isnan(ideal), np.nan, self.mask_nulls(values)[frequency_indices])
        if self.is_symmetric:
            fit = fit_symmetric_gains(self.setup, values / ideal)
            return fit.log_residuals, fit.misfit
        log_residuals = compute_log_residuals(values, ideal)
        return log_residuals, compute_rms_residual(log_residuals)

    def compute_misfit(
        self, values: ComplexArray, frequency_indices: IntArray | slice = slice(None)
    ) -> float:
        """Return the rms of `compute_residuals`."""
        return self.compute_residuals(values, frequency_indices)[1]


@np.errstate(all="ignore")
def simulate_reference(setup: Setup, baseline: Material | None = None) -> ReferenceModel:
    direct_wave = compute_direct_coupling(setup)
    if baseline is None:
        baseline_fields = np.zeros_like(direct_wave)
    else:
        baseline_fields = simulate_material(baseline, setup, Backend()).scattered
    total_fields = direct_wave + baseline_fields
    return ReferenceModel(
        setup=setup,
        baseline=baseline,
        baseline_fields=baseline_fields,
        total_fields=np.where(np.abs(total_fields) > _MIN_FIELD, total_fields, _MIN_FIELD),
        null_mask=find_direct_wave_nulls(setup, direct_wave),
    )
