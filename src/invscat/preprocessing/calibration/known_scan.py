"""Refining a calibration by the scan of a known object."""

import math
from dataclasses import replace

import numpy as np

from invscat.errors import InputError
from invscat.preprocessing.calibration import messages
from invscat.preprocessing.calibration.antenna_fit import move_antennas
from invscat.preprocessing.calibration.calibration import MAX_MODEL_ERROR, Calibration
from invscat.preprocessing.calibration.echo_misfit import compute_excess_misfit, estimate_noise_energy
from invscat.preprocessing.calibration.known_target import CalibrationTarget
from invscat.preprocessing.calibration.orientation import estimate_angular_offset
from invscat.preprocessing.calibration.port_gains import fit_common_gains, fit_port_gains
from invscat.preprocessing.calibration.reference_model import simulate_reference
from invscat.preprocessing.calibration.target_fit import fit_target
from invscat.problem.array_types import ComplexArray
from invscat.problem.findings import Severity

# Empirical: a scattered field is far noisier than the direct wave, so simpler gains are kept unless
# their misfit exceeds the best by this much, in quadrature.
_GAIN_MISFIT_TOLERANCE = 0.04
# Empirical: in a rig whose reference shows no such error, a larger misfit means a wrongly described object.
_MAX_UNEXPECTED_MISFIT = 0.2
# In degrees. With a wider tolerance, the object is too near the origin to determine a rotation.
_MAX_ROTATION_TOLERANCE = 90


# Unmeasured pairs are NaN, and complex division warns of each.
@np.errstate(all="ignore")
def refine_calibration(
    calibration: Calibration, raw_scan: ComplexArray, target: CalibrationTarget, *, fit_antennas: bool = False
) -> Calibration:
    """Return `calibration` with its orientation checked, and its gains fitted, by a scan of `target`.

    Args:
        raw_scan: (F, T, R).
        fit_antennas: whether to rotate all antennas so that the target appears at its stated position.
    """
    if calibration.model.baseline is not None:
        raise InputError("a known object is scanned in the empty rig. Omit `reference_object=`.")
    difference, findings = calibration.subtract_reference(raw_scan, calibration.setup)
    calibration = replace(calibration, fit_findings=(*calibration.fit_findings, *findings))
    if _has_finding(calibration, "fatal"):
        return calibration
    if not np.nan_to_num(difference).any():
        raise InputError("it equals the reference. Give a scan with the known object in the rig.")
    echoes = difference / calibration.gains
    calibration = _check_orientation(calibration, echoes, target, fit_antennas)
    if _has_finding(calibration, "error"):
        return calibration
    setup = calibration.setup
    fitted_target = fit_target(setup, target, echoes, has_unknown_gain=calibration.model.is_symmetric)
    steps = (*calibration.steps, *_describe_target_fit(target, fitted_target, setup.ndim))
    return _select_gains(replace(calibration, steps=steps), difference, fitted_target.simulate_fields(setup))


def _has_finding(calibration: Calibration, severity: Severity) -> bool:
    return any(finding.severity == severity for finding in calibration.fit_findings)


def _check_orientation(
    calibration: Calibration, scattered: ComplexArray, target: CalibrationTarget, fit_antennas: bool
) -> Calibration:
    offset = estimate_angular_offset(calibration.setup, target, scattered)
    model = calibration.model
    findings = list(calibration.fit_findings)
    steps = list(calibration.steps)
    if offset.is_mirrored:
        findings.append(messages.MIRRORED_PORTS)
    elif fit_antennas and offset.tolerance < _MAX_ROTATION_TOLERANCE:
        setup = move_antennas(model.setup, 1.0, -offset.rotation, -offset.rotation)
        model = replace(simulate_reference(setup), is_symmetric=model.is_symmetric)
        steps.append(f"antennas rotated by {-offset.rotation:.1f}° to match the known object's position")
    elif not offset.is_aligned:
        findings.append(messages.describe_known_object_offset(offset.rotation))
    elif offset.is_mirroring_detectable:
        steps.append("orientation confirmed by the known object")
    if not offset.is_mirroring_detectable:
        findings.append(messages.UNTESTABLE_ORIENTATION)
    return replace(calibration, model=model, fit_findings=tuple(findings), steps=tuple(steps))


def _describe_target_fit(stated: CalibrationTarget, fitted: CalibrationTarget, ndim: int) -> list[str]:
    if fitted == stated:
        return []
    position = ", ".join(f"{1e3 * value:z.1f}" for value in fitted.get_center(ndim))
    return [f"known object found at ({position}) mm, with a radius of {1e3 * fitted.radius:.1f} mm"]


def _select_gains(calibration: Calibration, difference: ComplexArray, ideal: ComplexArray) -> Calibration:
    """Return `calibration` with the first gains that map the raw `difference` to the target's `ideal` fields.

    The candidates are the reference's gains, those times a factor for each frequency, port gains fitted to
    the target, and the reference's gains corrected by port gains. The last is needed where each pair has its
    own cables. In a symmetric rig the ports' gains are known, and a fit would only hide the model error.
    """
    echoes = difference / calibration.gains
    candidates = [calibration.gains, calibration.gains * fit_common_gains(echoes, ideal)]
    if not calibration.model.is_symmetric:
        weights = np.abs(ideal) ** 2
        port_gains = fit_port_gains(difference / ideal, weights)
        candidates += [port_gains, calibration.gains * fit_port_gains(echoes / ideal, weights)]
    candidates = [np.where(gains != 0, gains, np.nan) for gains in candidates]
    # Wrong gains break reciprocity too, so the noise is the least that any candidate shows.
    noise_energy = min(estimate_noise_energy(calibration.setup, difference / gains) for gains in candidates)
    misfits = [compute_excess_misfit(difference / gains, ideal, noise_energy) for gains in candidates]
    index = int(np.argmax(np.array(misfits) <= math.hypot(min(misfits), _GAIN_MISFIT_TOLERANCE)))
    misfit = misfits[index]
    origin = "confirmed by" if index == 0 else "taken from"
    step = f"gains {origin} the known object, which they fit to {misfit:.1%} beyond noise"
    # The known object settles what the reference left in doubt.
    findings = [finding for finding in calibration.fit_findings if finding.code != "model-mismatch"]
    if misfit > np.clip(calibration.model_error, _MAX_UNEXPECTED_MISFIT, MAX_MODEL_ERROR):
        findings.append(messages.describe_known_object_misfit(misfit))
    return replace(
        calibration,
        gains=candidates[index],
        model_error=min(misfit, 1.0),
        is_refined=True,
        fit_findings=tuple(findings),
        steps=(*calibration.steps, step),
    )
