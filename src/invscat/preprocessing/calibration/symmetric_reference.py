"""Calibrating a rig whose direct wave is not ideal, by its symmetry and its farthest pairs."""

from dataclasses import replace

import numpy as np

from invscat.preprocessing.calibration import messages
from invscat.preprocessing.calibration.calibration import Calibration
from invscat.preprocessing.calibration.delay_fit import DelayFit, fit_delays
from invscat.preprocessing.calibration.fault_detection import diagnose_port_fault
from invscat.preprocessing.calibration.fault_hypothesis import (
    MAX_MISFIT_FRACTION,
    NEGLIGIBLE_MISFIT,
    FaultHypothesis,
)
from invscat.preprocessing.calibration.masking import mask_ports
from invscat.preprocessing.calibration.reference_model import ReferenceModel
from invscat.preprocessing.calibration.symmetry import SymmetricFit, fit_symmetric_gains
from invscat.problem.array_types import ComplexArray
from invscat.problem.findings import Finding
from invscat.problem.ports import compute_pair_distances

# Below this fraction of the misfit to ideal antennas, the symmetry explains most of its variance.
_MAX_SYMMETRIC_FRACTION = 0.7
# Empirical: built rigs are symmetric to about half of this. Miswired ones exceed it.
_MAX_ASYMMETRY = 0.2
# Pairs beyond this fraction of the largest distance face each other across the domain, so their direct
# wave leaves the antennas in the directions that the echoes do.
_FAR_DISTANCE_FRACTION = 0.9
# In radians. Unrelated phases have an rms error of 1.8, and over 1 after a fit.
_MAX_PHASE_MISFIT = 0.6
# Empirical: a smaller relative error of the delays changes an image by less than its own error.
_EXACT_DELAY_TOLERANCE = 0.03


def is_imitated_by_antennas(model: ReferenceModel, reference: ComplexArray, fault: FaultHypothesis) -> bool:
    """Return whether `fault` is a wrong wavenumber that fits `reference` far worse than the symmetry does.

    An antenna's pattern resembles a slightly wrong background or radius.
    """
    is_wavenumber_fault = fault.finding.code in ("background-mismatch", "antenna-radius")
    if not is_wavenumber_fault or fault.finding.severity != "error":
        return False
    symmetric_misfit = replace(model, is_symmetric=True).compute_misfit(reference)
    return fault.misfit > max(symmetric_misfit / MAX_MISFIT_FRACTION, NEGLIGIBLE_MISFIT)


def recalibrate_by_symmetry(calibration: Calibration, suspected_fault: Finding | None = None) -> Calibration:
    """Return `calibration` with port gains from the symmetry, if that explains its reference better.

    A wall or an antenna's pattern changes the direct wave between near ports far more than the echoes.
    Dividing each pair by it would put that change into the echoes.

    Args:
        suspected_fault: a wrong background or radius, which is reported unless the delays refute it.
    """
    if calibration.model_error <= NEGLIGIBLE_MISFIT:
        return calibration
    model = replace(calibration.model, is_symmetric=True)
    setup = model.setup
    reference = calibration.reference
    findings = list(calibration.fit_findings)
    fault = diagnose_port_fault(model, reference)
    if fault:
        findings.append(fault.finding)
        reference = mask_ports(setup, reference, [fault.port] if fault.port else [])
    fit = fit_symmetric_gains(setup, model.mask_nulls(reference) / model.total_fields)
    if np.isinf(fit.misfit):
        return calibration
    is_asymmetric = not fault and fit.misfit > _MAX_ASYMMETRY
    if is_asymmetric:
        findings.append(messages.describe_asymmetry(fit.misfit))
    if not fault and fit.misfit > _MAX_SYMMETRIC_FRACTION * calibration.model_error:
        return replace(calibration, fit_findings=tuple(findings))

    delays = fit_delays(setup, fit)
    has_swapped_ports = fault is not None and fault.port is None
    if not is_asymmetric and not has_swapped_ports:
        findings += _check_delays(delays, suspected_fault) or _check_spreading(calibration)
    conjugated_misfit = delays.get_plausible_misfit(is_conjugated=True)
    confirms_convention = delays.get_plausible_misfit() < MAX_MISFIT_FRACTION * conjugated_misfit
    step = f"port gains from the rig's symmetry, which holds to {fit.misfit:.1%}"
    return replace(
        calibration,
        model=model,
        reference=reference,
        gains=fit.port_gains * _average_far_pairs(fit),
        log_residuals=fit.log_residuals,
        reference_misfit=min(fit.misfit, fault.misfit) if fault else fit.misfit,
        is_convention_checked=calibration.is_convention_checked or confirms_convention,
        reference_fault=fault,
        fit_findings=tuple(findings),
        steps=(*calibration.steps, step),
    )


def _average_far_pairs(fit: SymmetricFit) -> ComplexArray:
    """Return the mean coupling factor (F, 1, 1) of the farthest measured pairs."""
    distances = np.where(np.isfinite(fit.coupling_factors), fit.distances, 0)
    is_far = distances > _FAR_DISTANCE_FRACTION * distances.max(axis=1, keepdims=True)
    means: ComplexArray = np.where(is_far, fit.coupling_factors, 0).sum(axis=1) / is_far.sum(axis=1)
    return means[:, None, None]


def _check_delays(delays: DelayFit, suspected_fault: Finding | None) -> list[Finding]:
    """Return a finding unless the direct wave's phase or delay agrees with the setup.

    The symmetry holds for any background, radius and time convention, and the echoes fit an image of any
    scale, so nothing else would show these faults.
    """
    stated_misfit = min(delays.direct_misfit, delays.get_plausible_misfit())
    best_misfit = float(delays.misfits.min())
    if best_misfit < MAX_MISFIT_FRACTION * min(stated_misfit, 2 * _MAX_PHASE_MISFIT):
        if delays.get_plausible_misfit(is_conjugated=True) == best_misfit:
            return [messages.describe_conjugated_scan(stated_misfit, best_misfit)]
        return [messages.describe_delay_mismatch(abs(delays.best_factor))]
    if suspected_fault and abs(delays.best_factor - 1) > _EXACT_DELAY_TOLERANCE:
        is_certain = best_misfit < delays.get_plausible_misfit()
        return [suspected_fault if is_certain else replace(suspected_fault, severity="warning")]
    return [] if stated_misfit <= _MAX_PHASE_MISFIT else [messages.UNCONFIRMED_DELAYS]


def _check_spreading(calibration: Calibration) -> list[Finding]:
    """Return a finding if the direct wave in a 2D setup is that of point sources."""
    model = calibration.model
    if model.setup.ndim == 3:
        return []
    spreading = np.sqrt(compute_pair_distances(model.setup))
    line_error, point_error = (
        np.nansum(model.compute_residuals(calibration.reference * factor)[0].real ** 2) ** 0.5
        for factor in (1, spreading)
    )
    return [messages.POINT_SOURCES] if point_error < MAX_MISFIT_FRACTION * line_error else []
