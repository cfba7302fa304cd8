"""Fitting a calibration to a reference scan of the empty rig, or of a known scene."""

import numpy as np

from invscat.errors import InputError, ReflectionsOnlyError
from invscat.preprocessing.calibration import messages
from invscat.preprocessing.calibration.antenna_fit import fit_antenna_geometry, move_antennas
from invscat.preprocessing.calibration.calibration import Calibration
from invscat.preprocessing.calibration.environment_fit import fit_environment
from invscat.preprocessing.calibration.fault_detection import diagnose_port_fault, diagnose_reference_scan
from invscat.preprocessing.calibration.fault_hypothesis import FaultHypothesis
from invscat.preprocessing.calibration.masking import mask_ports
from invscat.preprocessing.calibration.port_gains import fit_port_gains
from invscat.preprocessing.calibration.reference_model import ReferenceModel, simulate_reference
from invscat.preprocessing.calibration.resonances import mask_resonances
from invscat.preprocessing.calibration.symmetric_reference import (
    is_imitated_by_antennas,
    recalibrate_by_symmetry,
)
from invscat.preprocessing.port_faults import describe_dead_ports, find_dead_ports
from invscat.problem.array_types import ComplexArray
from invscat.problem.material import Material
from invscat.problem.ports import REFLECTIONS_ONLY_MESSAGE, compute_reflection_mask, find_reciprocal_antennas
from invscat.problem.setup import Setup

# Empirical: the time convention is confirmed if conjugation raises the misfit by this factor and margin.
_CONJUGATION_MISFIT_FACTOR = 3.0
_CONJUGATION_MISFIT_MARGIN = 0.1
# Empirical: a fitted background or radius is used if it leaves at most this fraction of the misfit, and this
# misfit. A wall, or an object in the reference, imitates one less closely.
_MAX_CORRECTED_FRACTION = 0.2
_MAX_CORRECTED_MISFIT = 0.1
_CORRECTED_QUANTITIES = {
    "antenna-radius": "antennas' radius",
    "background-mismatch": "background",
    "environment-mismatch": "environment",
}


# Unmeasured pairs are NaN, and complex division warns of each.
@np.errstate(all="ignore")
def fit_calibration(
    setup: Setup, reference: ComplexArray, *, baseline: Material | None = None, fit_antennas: bool = False
) -> Calibration:
    """Return the calibration by a reference scan.

    Each pair's gain is the ratio of the reference to its simulation, unless the rig's symmetry explains the
    reference better than ideal antennas do.

    Args:
        reference: raw values (F, T, R) of the empty rig or, if there is one, of the `baseline` scene.
        fit_antennas: whether to fit the antennas' radius, and the rotation of separate transmitters.
    """
    reference = _select_transmission_pairs(setup, reference)
    if fit_antennas and baseline is not None:
        raise InputError("antennas are fitted to an empty scan. Omit `fit_antennas=` or `reference_object=`.")
    if fit_antennas and setup.environment is not None:
        raise InputError("antennas are fitted only in an unbounded background. Omit `fit_antennas=`.")
    model = simulate_reference(setup, baseline)
    dead_ports = find_dead_ports(setup, model.mask_nulls(reference) / model.total_fields)
    reference = mask_ports(setup, reference, dead_ports)
    findings = describe_dead_ports(dead_ports, "the reference")
    model, environment_findings = fit_environment(model, reference)
    reference, resonance_findings = mask_resonances(model, reference)
    findings += environment_findings + resonance_findings
    steps = ["environment fitted"] if environment_findings else []
    if fit_antennas:
        setup, step = _fit_antennas(setup, model.mask_nulls(reference))
        model = simulate_reference(setup)
        steps.append(step)

    fault = (diagnose_reference_scan if baseline is None else diagnose_port_fault)(model, reference)
    suspected_fault = None
    if fault and is_imitated_by_antennas(model, reference, fault):
        suspected_fault = fault.finding
        fault = None
    if fault and (corrected_model := _correct_model(model, reference, fault)):
        model = corrected_model
        findings.append(messages.describe_correction(fault.finding))
        steps.append(f"{_CORRECTED_QUANTITIES[fault.finding.code]} fitted")
        fault = None
    if fault:
        findings.append(fault.finding)
        reference = mask_ports(setup, reference, [fault.port] if fault.port else [])

    log_residuals, misfit = model.compute_residuals(reference)
    scan_name = "an empty scan" if baseline is None else "a scan of a known scene"
    steps.append(f"by {scan_name}, which differs from ideal antennas by {misfit:.1%}")
    # A misfit that a fault causes must not raise the misfit that an image may have.
    model_error = 0.0 if fault and fault.finding.severity != "info" else min(misfit, 1.0)
    calibration = Calibration(
        model=model,
        reference=reference,
        gains=_compute_pair_gains(model, model.mask_nulls(reference)),
        log_residuals=log_residuals,
        reference_misfit=misfit,
        model_error=model_error,
        unrefined_model_error=model_error,
        is_convention_checked=(
            model.compute_misfit(reference.conj())
            > _CONJUGATION_MISFIT_FACTOR * misfit + _CONJUGATION_MISFIT_MARGIN
        ),
        reference_fault=fault,
        fit_findings=tuple(findings),
        steps=tuple(steps),
    )
    return calibration if fault else recalibrate_by_symmetry(calibration, suspected_fault)


def _correct_model(
    model: ReferenceModel, reference: ComplexArray, fault: FaultHypothesis
) -> ReferenceModel | None:
    """Return the model of the `fault`'s corrected setup, if that leaves no doubt about the `reference`."""
    if fault.corrected_setup is None:
        return None
    corrected_model = simulate_reference(fault.corrected_setup)
    max_misfit = min(_MAX_CORRECTED_FRACTION * model.compute_misfit(reference), _MAX_CORRECTED_MISFIT)
    return corrected_model if corrected_model.compute_misfit(reference) <= max_misfit else None


def _select_transmission_pairs(setup: Setup, reference: ComplexArray) -> ComplexArray:
    """Return `reference` with NaN for reflections and for the pairs that the setup excludes."""
    is_reflection = compute_reflection_mask(setup)
    transmissions = np.where(setup.compute_measured_mask() & ~is_reflection, reference, np.nan)
    if not np.isnan(transmissions).all():
        return transmissions
    if np.isfinite(reference[:, is_reflection]).any():
        raise ReflectionsOnlyError(REFLECTIONS_ONLY_MESSAGE)
    raise InputError("it holds none of the setup's pairs. Check the setup's antennas and ports.")


def _fit_antennas(setup: Setup, empty_scan: ComplexArray) -> tuple[Setup, str]:
    """Return the setup with fitted antennas, and a description of the change."""
    has_separate_transmitters = len(find_reciprocal_antennas(setup).transmitters) == 0
    scale, rotation = fit_antenna_geometry(setup, empty_scan, fit_rotation=has_separate_transmitters)
    setup = move_antennas(setup, scale, rotation, 0)
    radius = np.linalg.norm(setup.receivers.get_positions(setup.ndim), axis=1).mean()
    description = f"antennas moved to {scale:.4f} times their radius, {radius:.5g} m"
    if has_separate_transmitters:
        description += f", and the transmitters rotated by {rotation:.2f}°"
    return setup, description


def _compute_pair_gains(model: ReferenceModel, reference: ComplexArray) -> ComplexArray:
    """Return reference / model for each pair or, near a null, the product of its two ports' gains."""
    ratios = reference / model.total_fields
    if not model.null_mask.any():
        return ratios
    port_gains = fit_port_gains(ratios, np.ones(1))
    return np.where(model.null_mask & (port_gains != 0), port_gains, ratios)
