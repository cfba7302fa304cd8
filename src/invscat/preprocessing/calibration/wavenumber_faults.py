"""A wrong background or antenna radius, from the wavenumber that a scan of the empty rig shows."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from invscat.errors import InputError
from invscat.preprocessing.calibration import messages
from invscat.preprocessing.calibration.antenna_fit import MAX_RADIUS_FACTOR, move_antennas
from invscat.preprocessing.calibration.fault_hypothesis import MAX_MISFIT_FRACTION, FaultHypothesis
from invscat.preprocessing.calibration.wavenumber_fit import (
    MODEL_COMPLEXITY_PENALTY,
    WavenumberFit,
    fit_parameters,
)
from invscat.problem.array_types import ComplexArray
from invscat.problem.background import SPEED_OF_LIGHT, compute_loss_per_conductivity
from invscat.problem.findings import Finding, FindingCode, Severity
from invscat.problem.setup import Setup

# Above that of water.
_MAX_PERMITTIVITY = 100.0
# A fit is unphysical below these limits: vacuum and no loss, each less a margin for noise.
_MIN_PERMITTIVITY = 0.9
_MIN_LOSS_TANGENT = -0.02
# In S/m. Finite-difference steps are relative to the parameter, so the conductivity is offset from 0.
_CONDUCTIVITY_OFFSET = 1.0
# Factors on the antennas' radius. The range includes a diameter given as the radius, and the reverse.
_RADIUS_FACTOR_RANGE = (0.4, 2.5)
# Lengths in millimetres, centimetres or inches, and a misplaced decimal point.
_UNIT_FACTORS = (1e-3, 1e-2, 0.0254, 0.1, 10.0)
# Empirical: a smaller relative error of the wavenumber changes an image by less than its own error.
_HARMLESS_WAVENUMBER_ERROR = 0.025


class _WavenumberHypothesis(NamedTuple):
    misfit: float
    wavenumbers: ComplexArray
    code: FindingCode
    text: str
    correct_setup: Callable[[Setup], Setup]
    has_wrong_units: bool = False


def diagnose_wavenumber(setup: Setup, fit: WavenumberFit, stated_misfit: float) -> FaultHypothesis | None:
    """Return the wrong background or antenna radius that explains the scan; both if they fit alike."""
    background = _fit_background(fit)
    radius = _fit_radius(fit)
    best = background if background.misfit < radius.misfit else radius
    if best.misfit >= MAX_MISFIT_FRACTION * stated_misfit:
        return None
    penalized_misfit = MODEL_COMPLEXITY_PENALTY * best.misfit
    plausible = [hypothesis for hypothesis in (background, radius) if hypothesis.misfit <= penalized_misfit]
    text = " Alternatively, ".join(hypothesis.text for hypothesis in plausible)
    severity: Severity = "error"
    if np.abs(best.wavenumbers / fit.stated_wavenumbers - 1).max() < _HARMLESS_WAVENUMBER_ERROR:
        severity = "info"
        text = f"by too little to harm the image, {text}"
    elif all(hypothesis.has_wrong_units for hypothesis in plausible):
        severity = "fatal"
    elif decided := _decide_cause(fit, background, radius):
        # The corrected setup may break the stated bounds, or put an antenna inside the domain.
        with suppress(InputError):
            finding = Finding(decided.code, severity, decided.text)
            return FaultHypothesis(penalized_misfit, finding, corrected_setup=decided.correct_setup(setup))
    return FaultHypothesis(penalized_misfit, Finding(best.code, severity, text))


def _decide_cause(
    fit: WavenumberFit, background: _WavenumberHypothesis, radius: _WavenumberHypothesis
) -> _WavenumberHypothesis | None:
    """Return the hypothesis that the data decide, if they do.

    A radius scales phase and attenuation alike. A background does so only if its permittivity and its
    conductivity happen to be wrong by one factor, or if it has too little loss to tell.
    """
    if background.misfit < MAX_MISFIT_FRACTION * radius.misfit:
        return None if fit.setup.background.is_dispersive else background
    if radius.has_wrong_units or radius.misfit > MODEL_COMPLEXITY_PENALTY * background.misfit:
        return None
    # Re k² is proportional to the permittivity, and Im k² to the conductivity.
    wavenumbers = np.sqrt((radius.wavenumbers**2).real + 1j * (fit.stated_wavenumbers**2).imag)
    return radius if radius.misfit < MAX_MISFIT_FRACTION * fit.compute_misfit(wavenumbers) else None


def _fit_background(fit: WavenumberFit) -> _WavenumberHypothesis:
    """Fit the refractive index n and the conductivity in k = k₀ √(n² + i conductivity / ωε₀)."""
    frequencies = np.array(fit.setup.frequencies)
    vacuum_wavenumbers = 2 * math.pi * frequencies / SPEED_OF_LIGHT
    loss_per_conductivity = np.array([compute_loss_per_conductivity(frequency) for frequency in frequencies])

    def compute_wavenumbers(parameters: Sequence[float]) -> ComplexArray:
        refractive_index, offset_conductivity = parameters
        loss = (offset_conductivity - _CONDUCTIVITY_OFFSET) * loss_per_conductivity
        wavenumbers: ComplexArray = vacuum_wavenumbers * np.sqrt(refractive_index**2 + 1j * loss)
        return wavenumbers

    medium = fit.setup.get_media()[0]
    refractive_indices = fit.list_trial_factors(1, math.sqrt(_MAX_PERMITTIVITY), vacuum_wavenumbers)
    trials = [
        (math.sqrt(medium.permittivity), _CONDUCTIVITY_OFFSET + medium.conductivity),
        *((refractive_index, _CONDUCTIVITY_OFFSET) for refractive_index in refractive_indices),
    ]
    parameters, misfit = fit_parameters(
        fit.values, lambda trial: fit.compute_direct_wave(compute_wavenumbers(trial)), trials
    )
    permittivity = parameters[0] ** 2
    conductivity = parameters[1] - _CONDUCTIVITY_OFFSET
    min_conductivity = _MIN_LOSS_TANGENT * permittivity / loss_per_conductivity.max()
    is_physical = permittivity > _MIN_PERMITTIVITY and conductivity > min_conductivity
    fitted = {"permittivity": float(permittivity), "conductivity": max(float(conductivity), 0.0)}
    return _WavenumberHypothesis(
        misfit if is_physical else math.inf,
        compute_wavenumbers(parameters.tolist()),
        "background-mismatch",
        messages.format_background_mismatch(permittivity, fitted["conductivity"], medium),
        lambda setup: setup.replace(background=fitted),
    )


def _fit_radius(fit: WavenumberFit) -> _WavenumberHypothesis:
    """Fit one factor on all distances, which equals a factor on the wavenumbers."""
    factors = [1.0, *_UNIT_FACTORS, *fit.list_trial_factors(*_RADIUS_FACTOR_RANGE, fit.stated_wavenumbers)]
    (factor,), misfit = fit_parameters(
        fit.values,
        lambda trial: fit.compute_direct_wave(trial[0] * fit.stated_wavenumbers),
        [(factor,) for factor in factors],
    )
    has_wrong_units = not 1 / MAX_RADIUS_FACTOR <= factor <= MAX_RADIUS_FACTOR
    text = messages.format_radius_mismatch(factor, has_wrong_units=has_wrong_units)
    return _WavenumberHypothesis(
        misfit,
        factor * fit.stated_wavenumbers,
        "antenna-radius",
        text,
        lambda setup: move_antennas(setup, float(factor), 0, 0),
        has_wrong_units,
    )
