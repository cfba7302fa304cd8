"""Faults of a rig or of its setup, from the misfit between a scan and the simulated reference."""

import math
from dataclasses import replace

import numpy as np

from invscat.preprocessing.calibration import messages
from invscat.preprocessing.calibration.environment_detection import diagnose_surface, diagnose_wall
from invscat.preprocessing.calibration.fault_hypothesis import (
    NEGLIGIBLE_MISFIT,
    FaultHypothesis,
    select_hypothesis,
)
from invscat.preprocessing.calibration.masking import mask_ports
from invscat.preprocessing.calibration.reference_model import ReferenceModel
from invscat.preprocessing.calibration.wavenumber_faults import diagnose_wavenumber
from invscat.preprocessing.calibration.wavenumber_fit import (
    MODEL_COMPLEXITY_PENALTY,
    create_wavenumber_fits,
    select_frequency_indices,
)
from invscat.preprocessing.port_faults import describe_faulty_port, find_best_port_swap, rank_ports_by_error
from invscat.problem.array_types import ComplexArray
from invscat.problem.findings import Finding

# Empirical: built rigs are asymmetric by up to this much, and a port fault adds far more.
_NEGLIGIBLE_ASYMMETRY = 0.1
# An object adds to a scan's misfit. Below these ratios of it to the reference's, the two are certainly
# or possibly swapped; the second needs enough values that noise alone does not reach it.
_SWAPPED_RATIO = 0.4
_SUSPECT_RATIO = 0.75
_MIN_SUSPECT_VALUE_COUNT = 100
# A smaller misfit is the round-off of a file's digits.
_ROUND_OFF_MISFIT = 1e-4


def diagnose_port_fault(model: ReferenceModel, scan: ComplexArray) -> FaultHypothesis | None:
    """Return the faulty port, or the swap of two, that explains the misfit of `scan` (F, T, R) to `model`."""
    setup = model.setup
    frequency_indices = select_frequency_indices(len(scan))
    log_residuals, misfit = model.compute_residuals(scan, frequency_indices)
    if misfit <= (_NEGLIGIBLE_ASYMMETRY if model.is_symmetric else NEGLIGIBLE_MISFIT) or math.isinf(misfit):
        return None
    squared_errors = np.abs(log_residuals) ** 2
    hypotheses = []
    worst_port = rank_ports_by_error(setup, squared_errors)[0]
    masked_misfit = model.compute_misfit(mask_ports(setup, scan, [worst_port]), frequency_indices)
    # A misfit of 0 means that the remaining ports have no redundancy, and is no evidence.
    if masked_misfit > 0:
        finding = describe_faulty_port(worst_port)
        hypotheses.append(FaultHypothesis(MODEL_COMPLEXITY_PENALTY * masked_misfit, finding, worst_port))
    swap = find_best_port_swap(
        setup, squared_errors, scan, lambda swapped: model.compute_misfit(swapped, frequency_indices)
    )
    if swap is not None:
        hypotheses.append(FaultHypothesis(swap.cost, swap.create_finding(misfit, swap.cost)))
    return select_hypothesis(hypotheses, misfit)


def diagnose_reference_scan(model: ReferenceModel, empty_scan: ComplexArray) -> FaultHypothesis | None:
    """Return the one fault that explains the misfit of a scan (F, T, R) of the empty rig to `model`."""
    misfit = model.compute_misfit(empty_scan)
    if misfit <= NEGLIGIBLE_MISFIT:
        return None
    conjugated_misfit = model.compute_misfit(empty_scan.conj())
    conjugation = messages.describe_conjugated_scan(misfit, conjugated_misfit)
    hypotheses = [FaultHypothesis(conjugated_misfit, conjugation)]
    if port_fault := diagnose_port_fault(model, empty_scan):
        hypotheses.append(port_fault)

    def is_explained() -> bool:
        return any(hypothesis.misfit <= NEGLIGIBLE_MISFIT for hypothesis in hypotheses)

    # A surface comes first, since a background of air imitates it in the direct wave.
    if not is_explained() and (surface := diagnose_surface(model, empty_scan)):
        hypotheses.append(surface)
    if not is_explained():
        fits = create_wavenumber_fits(model.setup, model.mask_nulls(empty_scan))
        stated_misfit = min(fit.compute_misfit(fit.stated_wavenumbers) for fit in fits)
        for fit in fits:
            if wavenumber_fault := diagnose_wavenumber(model.setup, fit, stated_misfit):
                hypotheses.append(wavenumber_fault)
            if is_explained():
                break
    if not is_explained() and (wall := diagnose_wall(model, empty_scan)):
        hypotheses.append(wall)
    return select_hypothesis(hypotheses, misfit)


def detect_swapped_scans(
    model: ReferenceModel,
    scan: ComplexArray,
    reference: ComplexArray,
    reference_fault: FaultHypothesis | None,
) -> Finding | None:
    """Return a finding if `scan` fits `model` better than `reference` does. Both are (F, T, R).

    Args:
        reference_fault: a fault found in the reference. The scan must also fit better than that hypothesis.
    """
    if model.is_symmetric:
        # An object at the centre of an ideal rig keeps the symmetry.
        swap = detect_swapped_scans(replace(model, is_symmetric=False), scan, reference, reference_fault)
        if swap is not None and swap.severity == "fatal":
            return swap
    is_shared = np.isfinite(model.mask_nulls(scan)) & np.isfinite(reference)
    scan_misfit = model.compute_misfit(np.where(is_shared, scan, np.nan))
    reference_misfit = model.compute_misfit(np.where(is_shared, reference, np.nan))
    best_misfit = min(reference_misfit, reference_fault.misfit if reference_fault else math.inf)
    if scan_misfit >= _SUSPECT_RATIO * best_misfit or reference_misfit < _ROUND_OFF_MISFIT:
        return None
    if scan_misfit < _SWAPPED_RATIO * reference_misfit:
        return messages.describe_swapped_scans(scan_misfit, reference_misfit, "fatal")
    if is_shared.sum() >= _MIN_SUSPECT_VALUE_COUNT:
        return messages.describe_swapped_scans(scan_misfit, reference_misfit, "warning")
    return None
