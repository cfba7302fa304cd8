"""Calibration of the Fresnel files' directive horns by the incident field opposite each source."""

import math

import numpy as np

from invscat.errors import InputError
from invscat.io.fresnel import FresnelFields
from invscat.physics.direct_coupling import compute_direct_coupling
from invscat.problem.array_types import BoolArray, ComplexArray
from invscat.problem.measurement import Measurement
from invscat.problem.ports import assign_port_numbers
from invscat.problem.setup import Setup

# In degrees from the opposite receiver. Within it, a horn's field is the one that reaches the object.
_GAIN_HALF_ANGLE = 6.0
# Empirical: a wider arc shows a phase tilt better, but includes more of the horn's own phase pattern.
_ALIGNMENT_HALF_ANGLE = 20.0
# In degrees. The published files are misaligned by up to about 3°.
_TRIAL_ROTATIONS = np.linspace(-5, 5, 101).round(1)


def calibrate_fresnel_fields(fields: FresnelFields, setup: Setup | None = None) -> Measurement:
    """Return the scattered fields of a Fresnel file.

    Args:
        setup: replaces the campaign's geometry, whose source ring is otherwise aligned to the data.
    """
    description = "by the incident field"
    if setup is None:
        rotation = _estimate_source_rotation(fields.setup, fields.incident)
        transmitters = fields.setup.transmitters.scale_and_rotate(1.0, rotation)
        # The rotation would move measured pairs past `min_angle`. NaN marks the unmeasured ones.
        setup = fields.setup.replace(transmitters=transmitters.model_dump(), pairs={})
        description += f", sources rotated by {rotation:g}°"
    else:
        fields.setup.validate_compatible_setup(setup)
        setup = assign_port_numbers(setup, setup.ports or fields.setup.ports)
    inverse_gains, residual = _fit_source_gains(setup, fields.incident)
    return Measurement(
        (fields.total - fields.incident) * inverse_gains,
        setup,
        model_error=math.hypot(fields.campaign.model_error, residual),
        provenance={
            "origin": f"Institut Fresnel, {fields.campaign.year}",
            "calibration": f"{description}, residual {residual:.1%}",
        },
        is_calibrated=True,
    )


def _estimate_source_rotation(setup: Setup, incident: ComplexArray) -> float:
    """Return the rotation of the source ring, in degrees, that best explains the incident field's phase.

    A misalignment tilts the phase across the receivers opposite a source. The first source is used.
    """
    is_opposite = _compute_opposite_mask(setup, _ALIGNMENT_HALF_ANGLE)[0]
    coherences = []
    for rotation in _TRIAL_ROTATIONS:
        ideal = compute_direct_coupling(
            setup, transmitter_indices=slice(1), receiver_indices=is_opposite, rotation_degrees=rotation
        )
        phasors = np.sign(incident[:, :1, is_opposite] * ideal.conj())
        coherences.append(np.abs(np.nansum(phasors, axis=-1)).sum())
    return float(_TRIAL_ROTATIONS[np.argmax(coherences)])


def _fit_source_gains(setup: Setup, incident: ComplexArray) -> tuple[ComplexArray, float]:
    """Return the factors (F, T, 1) from the measured to the ideal incident field, and their rms residual.

    Medians keep outliers out of both.
    """
    is_usable = _compute_opposite_mask(setup, _GAIN_HALF_ANGLE) & np.isfinite(incident) & (incident != 0)
    if not is_usable.any():
        raise InputError("the incident field to calibrate by is all NaN or zero. Check its columns.")
    ratios = np.ma.masked_array(np.where(is_usable, incident, 1) / compute_direct_coupling(setup), ~is_usable)
    gains = (np.ma.median(ratios.real, axis=2) + 1j * np.ma.median(ratios.imag, axis=2))[..., None]
    # The squared magnitude of a complex Gaussian has the median ln 2 times its mean.
    variance = np.ma.median(np.abs(ratios / gains - 1) ** 2) / math.log(2)
    inverse_gains = np.asarray((1 / gains).filled(np.nan), dtype=np.complex128)
    return inverse_gains, math.sqrt(variance)


def _compute_opposite_mask(setup: Setup, half_angle: float) -> BoolArray:
    """Return the mask (T, R) of the receivers within `half_angle` degrees of opposite each transmitter."""
    return setup.compute_pair_angles() >= 180 - half_angle
