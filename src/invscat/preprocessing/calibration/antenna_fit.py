"""Fitting the antennas' radius and rotation to a scan of the empty rig."""

from collections.abc import Sequence

from invscat.errors import InputError
from invscat.preprocessing.calibration.wavenumber_fit import (
    ParameterFit,
    WavenumberFit,
    create_wavenumber_fits,
    fit_parameters,
)
from invscat.problem.array_types import ComplexArray
from invscat.problem.setup import Setup

# Beyond this factor on the radius, or this many degrees, the setup is wrong rather than imprecise.
MAX_RADIUS_FACTOR = 1.25
_MAX_ROTATION = 10.0
# Finite-difference steps are relative to the parameter, so the rotation is offset to start at 1.
_ROTATION_OFFSET = 1.0


def fit_antenna_geometry(
    setup: Setup, empty_scan: ComplexArray, *, fit_rotation: bool
) -> tuple[float, float]:
    """Return the factor on the antennas' radius, and the transmitters' rotation in degrees.

    Args:
        empty_scan: raw values (F, T, R).
        fit_rotation: if False, the rotation is 0.
    """
    fits = [_fit_geometry(fit, fit_rotation) for fit in create_wavenumber_fits(setup, empty_scan)]
    best_fit = min(fits, key=lambda fit: fit.misfit)
    scale = float(best_fit.parameters[0])
    rotation = float(best_fit.parameters[1]) - _ROTATION_OFFSET
    is_plausible = 1 / MAX_RADIUS_FACTOR <= scale <= MAX_RADIUS_FACTOR and abs(rotation) <= _MAX_ROTATION
    # A misfit of 0 means that the scan has too few pairs to determine anything.
    if best_fit.misfit == 0 or not is_plausible:
        raise InputError(
            f"no radius within {MAX_RADIUS_FACTOR - 1:.0%} of the setup's fits it. Omit `fit_antennas=`, and "
            "check the findings of `info`."
        )
    return scale, rotation if fit_rotation else 0.0


def _fit_geometry(fit: WavenumberFit, fit_rotation: bool) -> ParameterFit:
    def compute_ideal(parameters: Sequence[float]) -> ComplexArray:
        scale, offset_rotation = parameters
        rotation = offset_rotation - _ROTATION_OFFSET if fit_rotation else 0.0
        return fit.compute_direct_wave(scale * fit.stated_wavenumbers, rotation)

    scales = fit.list_trial_factors(1 / MAX_RADIUS_FACTOR, MAX_RADIUS_FACTOR, fit.stated_wavenumbers)
    return fit_parameters(fit.values, compute_ideal, [(scale, _ROTATION_OFFSET) for scale in (1.0, *scales)])


def move_antennas(setup: Setup, scale: float, transmitter_rotation: float, receiver_rotation: float) -> Setup:
    """Return the setup with its antennas scaled and rotated about the origin, by degrees."""
    return setup.replace(
        transmitters=setup.transmitters.scale_and_rotate(scale, transmitter_rotation).model_dump(),
        receivers=setup.receivers.scale_and_rotate(scale, receiver_rotation).model_dump(),
    )
