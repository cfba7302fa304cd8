"""Fitting a known object's position and radius, which are seldom known to a small part of a wavelength."""

import math

import numpy as np

from invscat.preprocessing.calibration.known_target import CalibrationTarget
from invscat.preprocessing.calibration.port_gains import fit_common_gains
from invscat.preprocessing.calibration.wavenumber_fit import select_frequency_indices
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.setup import Setup

# Beyond this many shortest wavelengths, or this relative change of the radius, the description is wrong.
_MAX_SHIFT = 0.25
_MAX_RADIUS_CHANGE = 0.3
# Empirical: a fitted value replaces the stated one if it reduces the misfit to this fraction. The rig's own
# errors pull a fit by less.
_USEFUL_MISFIT_FRACTION = 0.85
# As a fraction of each range: above the solver's tolerance, and small enough for a derivative.
_DIFFERENCE_STEP = 0.01
# Empirical: the misfit is nearly quadratic over these ranges.
_MAX_ITERATIONS = 5
_COST_TOLERANCE = 0.02


def fit_target(
    setup: Setup, target: CalibrationTarget, echoes: ComplexArray, *, has_unknown_gain: bool
) -> CalibrationTarget:
    """Return `target` with the position, and then the radius, that its `echoes` (F, T, R) decide.

    Args:
        has_unknown_gain: whether each frequency has a free factor, which leaves a thin rod's radius open.
    """
    from scipy.optimize import least_squares

    indices = np.argsort(setup.frequencies)[select_frequency_indices(len(echoes))]
    setup = setup.select_frequencies(indices.tolist())
    echoes = echoes[indices]
    ranges = dict.fromkeys("xyz"[: setup.ndim], _MAX_SHIFT * setup.shortest_wavelength)
    ranges["radius"] = _MAX_RADIUS_CHANGE * target.radius

    def decode_target(unknowns: FloatArray) -> CalibrationTarget:
        """Each unknown runs from 1 to 3, and is 2 at the stated value. The radius may be absent."""
        changes = zip(ranges.items(), unknowns.tolist(), strict=False)
        return target.model_copy(
            update={name: getattr(target, name) + limit * (unknown - 2) for (name, limit), unknown in changes}
        )

    def compute_residuals(unknowns: FloatArray) -> FloatArray:
        fields = decode_target(unknowns).simulate_fields(setup, is_coarse=True)
        gains = fit_common_gains(echoes, fields) if has_unknown_gain else 1
        return np.nan_to_num((echoes - gains * fields) / np.nanmax(np.abs(echoes))).ravel().view(float)

    best_unknowns = np.full(setup.ndim, 2.0)
    best_misfit = float(np.linalg.norm(compute_residuals(best_unknowns)))
    start = best_unknowns
    for _ in ("position", "position and radius"):
        solution = least_squares(
            compute_residuals,
            start,
            bounds=(1, 3),
            diff_step=_DIFFERENCE_STEP,
            ftol=_COST_TOLERANCE,
            max_nfev=_MAX_ITERATIONS,
        )
        misfit = math.sqrt(2 * solution.cost)
        if misfit < _USEFUL_MISFIT_FRACTION * best_misfit:
            best_unknowns = solution.x
            best_misfit = misfit
        start = np.append(solution.x, 2.0)
    return decode_target(best_unknowns)
