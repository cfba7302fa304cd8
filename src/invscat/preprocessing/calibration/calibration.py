"""A fitted calibration, and its application to raw scans."""

import math
from dataclasses import dataclass, replace

import numpy as np

from invscat.preprocessing.calibration import messages
from invscat.preprocessing.calibration.duplicates import estimate_duplicate_noise, symmetrize_duplicates
from invscat.preprocessing.calibration.fault_detection import detect_swapped_scans, diagnose_port_fault
from invscat.preprocessing.calibration.fault_hypothesis import FaultHypothesis
from invscat.preprocessing.calibration.masking import mask_ports, mask_strong_coupling
from invscat.preprocessing.calibration.port_gains import compute_rms_residual
from invscat.preprocessing.calibration.reference_model import ReferenceModel
from invscat.preprocessing.consistency_residuals import gather_reciprocal_fields
from invscat.preprocessing.port_faults import describe_dead_ports, find_dead_ports
from invscat.problem.array_types import ComplexArray
from invscat.problem.findings import Finding
from invscat.problem.measurement import Measurement
from invscat.problem.ports import assign_port_numbers, compute_port_pair_mask, find_reciprocal_antennas
from invscat.problem.setup import Ports, Setup

# A model that leaves more than this of a scan, a quarter of its energy, does not explain it.
MAX_MODEL_ERROR = 0.5
# Empirical: the most that a built rig's echoes are taken to be in error, unless a scan of an object shows it.
MAX_UNCONFIRMED_ERROR = 0.3
# The rms of log amplitudes. The paths of a switch matrix differ by less than these 2.6 dB.
_MAX_CABLE_AMPLITUDE_MISFIT = 0.3
# Empirical: an object changes the raw values too, so a port fault is sought only above this rms change.
_MIN_FAULT_CHANGE = 0.2


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration:
    """The map from a rig's raw values to scattered fields, (raw - reference) / gains + baseline fields.

    `fit_calibration` creates one. A further calibration step, such as `refine_calibration`, is a function
    that returns a copy with other `gains`. Arrays are (F, T, R), with NaN for masked pairs.

    Attributes:
        model: the simulated reference scan, with the setup.
        reference: the raw values of the reference scan.
        gains: the ratio of each pair's raw value to the field of ideal antennas.
        log_residuals: the logarithm of the part of reference / model that gains do not explain.
        reference_misfit: their rms.
        model_error: the relative error of the calibrated fields, without their noise; at most 1.
        unrefined_model_error: the reference's misfit to ideal antennas, unless a fault causes it; at most 1.
        is_refined: whether a scan of an object has tested the gains and `model_error`. If not, that is
            `unrefined_model_error`.
        is_convention_checked: whether the reference confirms the time convention.
        reference_fault: the fault, if any, that explains the reference's misfit.
        fit_findings: the findings of the calibration steps.
        steps: a description of each step, for `provenance`.
    """

    model: ReferenceModel
    reference: ComplexArray
    gains: ComplexArray
    log_residuals: ComplexArray
    reference_misfit: float
    model_error: float
    unrefined_model_error: float
    is_refined: bool = False
    is_convention_checked: bool
    reference_fault: FaultHypothesis | None
    fit_findings: tuple[Finding, ...]
    steps: tuple[str, ...]

    @property
    def setup(self) -> Setup:
        """The setup, with any fitted antenna positions, background or environment."""
        return self.model.setup

    @property
    def has_excessive_misfit(self) -> bool:
        """Whether no gains and no named fault explain the reference, so that no permittivity can be imaged.

        If only its phases are unexplained, each pair may have its own cables, which `gains` allow for.
        """
        amplitude_misfit = compute_rms_residual(self.log_residuals.real.astype(complex))
        # A named fault leaves a `model_error` of 0, or the `reference_misfit` of its remedy.
        misfit = min(self.reference_misfit, self.model_error)
        return misfit > MAX_MODEL_ERROR and amplitude_misfit > _MAX_CABLE_AMPLITUDE_MISFIT

    @property
    def findings(self) -> tuple[Finding, ...]:
        """`fit_findings`, and one on a large misfit of the reference that nothing explains."""
        if self.has_excessive_misfit:
            return (*self.fit_findings, messages.describe_model_mismatch(self.reference_misfit, "error"))
        # A wrongly described scene at the centre is symmetric too.
        is_explained = (
            self.is_refined
            or (self.model.is_symmetric and self.model.baseline is None)
            or any(finding.severity != "info" for finding in self.fit_findings)
        )
        if is_explained or self.model_error <= MAX_UNCONFIRMED_ERROR:
            return self.fit_findings
        return (*self.fit_findings, messages.describe_model_mismatch(self.model_error, "warning"))

    # Unmeasured pairs are NaN, and complex division warns of each.
    @np.errstate(all="ignore")
    def apply(self, raw_values: ComplexArray, port_numbers: Ports | None = None) -> Measurement:
        """Return the measurement of `raw_values` ((scene,) F, T, R).

        Args:
            port_numbers: those of the scan's file, for messages; by default the reference's.
        """
        setup = assign_port_numbers(self.setup, port_numbers)
        findings = list(self.findings)
        scenes = []
        for raw_scan in raw_values.reshape(-1, *setup.shape):
            fields, scan_findings = self.compute_fields(raw_scan, setup)
            scenes.append(fields)
            findings += scan_findings
        scattered = np.array(scenes)
        model_error = self.model_error if self.is_refined else min(self.model_error, MAX_UNCONFIRMED_ERROR)
        noise_rms = {}
        # Without reciprocal pairs, a model error from the echoes includes their noise.
        if not (self.is_refined and self.model.is_symmetric):
            noise_rms = estimate_duplicate_noise(self.model, scattered, self.log_residuals)
        return Measurement(
            scattered.reshape(raw_values.shape),
            setup,
            model_error=model_error,
            provenance={"calibration": "; ".join(self.steps)},
            findings=tuple(dict.fromkeys(findings)),
            baseline=self.model.baseline,
            noise_rms=noise_rms,
            is_calibrated=True,
            is_convention_checked=self.is_convention_checked,
        )

    @np.errstate(all="ignore")
    def compute_fields(self, raw_scan: ComplexArray, setup: Setup) -> tuple[ComplexArray, list[Finding]]:
        """Return the scattered fields of `raw_scan` (F, T, R), with the findings of `subtract_reference`."""
        difference, findings = self.subtract_reference(raw_scan, setup)
        fields = difference / self.gains + self.model.baseline_fields
        fields = symmetrize_duplicates(setup, fields, raw_scan, self.reference)
        if not self.model.is_symmetric:
            return mask_strong_coupling(fields, self.model.total_fields, self.log_residuals, 0.0), findings
        # A rig's asymmetry cancels in the difference of two scans. What breaks reciprocity does not.
        reciprocal = gather_reciprocal_fields(self.log_residuals, find_reciprocal_antennas(setup))
        noise = np.nan_to_num(self.log_residuals - reciprocal) / math.sqrt(2)
        noise = np.where(np.isfinite(self.log_residuals), noise, np.nan)
        model_error = min(self.model_error, MAX_UNCONFIRMED_ERROR)
        return mask_strong_coupling(fields, self.reference / self.gains, noise, model_error), findings

    @np.errstate(all="ignore")
    def subtract_reference(self, raw_scan: ComplexArray, setup: Setup) -> tuple[ComplexArray, list[Finding]]:
        """Return `raw_scan` - `reference` (F, T, R), and the faults that arose between the two scans.

        Args:
            setup: this calibration's, with the port numbers that the findings use.
        """
        ratios = self.model.mask_nulls(raw_scan / self.reference)
        is_calibrated = np.isfinite(self.reference)
        dead_ports = [
            port
            for port in find_dead_ports(setup, ratios)
            if (is_calibrated & compute_port_pair_mask(setup, [port])).any()
        ]
        findings = describe_dead_ports(dead_ports, "this scan")
        is_usable = is_calibrated & ~compute_port_pair_mask(setup, dead_ports)
        values = np.where(is_usable, raw_scan, np.nan)
        if missing_count := int((is_usable & np.isnan(values)).sum()):
            findings.append(messages.describe_incomplete_scan(missing_count))

        if np.nansum(np.abs(ratios - 1) ** 2) > _MIN_FAULT_CHANGE**2 * np.isfinite(ratios).sum():
            # Where the direct wave is not ideal, the reference itself is the best model of it.
            expected = self.reference if self.model.is_symmetric else self.model.total_fields
            model = replace(self.model, setup=setup, total_fields=expected, is_symmetric=False)
            fault = diagnose_port_fault(model, values)
            if fault and fault.port:
                values = mask_ports(setup, values, [fault.port])
            # A fault of the reference is in the scan too, and is reported once.
            if fault and all(finding.severity != "error" for finding in self.fit_findings):
                findings.append(fault.finding)
        swap = detect_swapped_scans(self.model, values, self.reference, self.reference_fault)
        if swap is not None:
            findings.insert(0, swap)
        return values - self.reference, findings
