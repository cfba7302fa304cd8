"""The change in the scattered fields when a known scene changes, without subtracting two solves."""

import torch
from torch import Tensor

from invscat.inversion.frequency_data import FrequencyData
from invscat.inversion.solver_grid import transfer_contrast
from invscat.problem.grid import Grid

# Inside a lossy scene the fields are far weaker than the incident ones, to which a solve's residual refers.
_MAX_TOLERANCE = 2e-3


def simulate_change(
    data: FrequencyData, contrast: Tensor, baseline: Tensor, grid: Grid, solver_grid: Grid, tolerance: float
) -> Tensor:
    """Return the fields (T, R) of `contrast` minus those of `baseline`, both (C or 1, *cells) on `grid`.

    By reciprocity the difference is exactly k² ∫ E_t · (χ - χ₀) E⁰_r, with E_t the transmitter's total field
    in the changed scene and E⁰_r the receiver's in the baseline. The errors of the grid and of the solves
    are therefore relative to the change, however small that is against the baseline's own fields.
    """
    if torch.equal(contrast, baseline):
        return torch.zeros_like(data.measured)
    operators = data.get_operators(solver_grid)
    basis = data.operator_cache.field_basis
    incident = operators.antennas.superpose(basis.excitation_weights).on_cells()
    contrast = transfer_contrast(data.operator_cache, grid, contrast, solver_grid)
    baseline = transfer_contrast(data.operator_cache, grid, baseline, solver_grid)
    changed_fields, baseline_fields = (
        operators.total_field(scene[None], incident, min(tolerance, _MAX_TOLERANCE))[0]
        for scene in (contrast, baseline)
    )
    reactions = ((contrast - baseline) * changed_fields).flatten(1) @ baseline_fields.flatten(1).T
    return operators.coupling * basis.transmitter_coefficients @ reactions @ basis.receiver_coefficients.T
