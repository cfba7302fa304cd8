"""The removal of a fitted drift from scans, and the finding that names it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from invscat.preprocessing.calibration.calibration import Calibration
from invscat.preprocessing.calibration.echo_misfit import estimate_noise_energy
from invscat.preprocessing.calibration.object_scan import adapt_calibration
from invscat.preprocessing.drift.fit import DriftFitter
from invscat.preprocessing.drift.model import BACKGROUND, COMMON_GAIN, PORT_GAINS, DriftModel
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.background import compute_loss_per_conductivity
from invscat.problem.findings import Finding
from invscat.problem.measurement import Measurement
from invscat.problem.setup import Ports

# A rig's model error puts part of an echo where no object could, and that part can pass for a drift. A drift
# is removed only if it exceeds this multiple of that error, or the echo itself. Empirical.
_MODEL_ERROR_MARGIN = 3.0
# A drift and an echo are independent, so their energies add. An echo with more than this multiple of the
# change's energy would have to cancel the drift, which marks the drift as an artifact of the model.
_MAX_ECHO_ENERGY_RATIO = 2.0


class Compensation(NamedTuple):
    """The outcome of `compensate_drift`.

    Attributes:
        echoes: the changes without their drift. Those of a scene without drift are unaltered.
        findings: one for each scene that has a drift.
        background_drift: as in `Measurement`; None if there is none, or if there are many scenes.
    """

    echoes: ComplexArray
    findings: list[Finding]
    background_drift: tuple[float, float] | None


class DriftCompensatedCalibration:
    """A calibration that first removes each scan's drift since the reference."""

    # Unmeasured pairs are NaN, and complex division warns of each.
    @np.errstate(all="ignore")
    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        reference_fields = calibration.reference / calibration.gains
        self._fitter = DriftFitter(
            DriftModel(
                calibration.setup,
                reference_fields,
                calibration.model.baseline_fields,
                calibration.model.baseline,
            )
        )

    @np.errstate(all="ignore")
    def apply(self, raw_values: ComplexArray, port_numbers: Ports | None = None) -> Measurement:
        """Return the measurement of `raw_values` ((scene,) F, T, R), as `Calibration.apply` does."""
        calibration = self._calibration
        changes = self._compute_changes(raw_values)
        # A model that does not explain the reference does not predict its drift either.
        is_modeled = all(finding.severity == "info" for finding in calibration.findings)
        # The drift is fitted for ideal antennas, however well a few balls explain the echoes.
        model_error = max(calibration.model_error, calibration.unrefined_model_error)
        compensation = (
            compensate_drift(self._fitter, changes, model_error, "reference scan")
            if is_modeled
            else Compensation(changes, [], None)
        )
        # The values of a faulty port are NaN in `changes`, and are kept for the calibration to report.
        corrections = np.nan_to_num((compensation.echoes - changes) * calibration.gains)
        values = raw_values + corrections
        measurement = adapt_calibration(calibration, values).apply(values, port_numbers)
        measurement = replace(measurement, findings=(*measurement.findings, *compensation.findings))
        if measurement.baseline is None:
            return replace(measurement, background_drift=compensation.background_drift)
        return replace(measurement, baseline_fields=calibration.model.baseline_fields)

    def _compute_changes(self, raw_values: ComplexArray) -> ComplexArray:
        calibration = self._calibration
        scans = raw_values.reshape(-1, *calibration.setup.shape)
        differences = np.array([calibration.subtract_reference(scan, calibration.setup)[0] for scan in scans])
        return differences.reshape(raw_values.shape) / calibration.gains


@np.errstate(all="ignore")
def compensate_drift(
    fitter: DriftFitter, changes: ComplexArray, model_error: float, earlier_name: str = "earlier scan"
) -> Compensation:
    """Fit and remove each scene's drift from `changes` ((scene,) F, T, R), a later scan minus an earlier.

    Args:
        model_error: the rig's relative misfit to ideal antennas.
        earlier_name: what the findings call the earlier scan.
    """
    min_relative_drift = min(_MODEL_ERROR_MARGIN * model_error, 1)
    model = fitter.model
    is_batched = changes.ndim == 4
    echoes = changes.reshape(-1, *model.setup.shape).copy()
    findings = []
    background_drift = None
    for scene_index, scene_changes in enumerate(echoes):
        coefficients = fitter.fit_coefficients(scene_changes)
        if not coefficients.any():
            continue
        echo = model.remove_drift(scene_changes, coefficients)
        drift_energy, echo_energy = np.nansum(np.abs([scene_changes - echo, echo]) ** 2, axis=(1, 2, 3))
        if drift_energy < min_relative_drift**2 * (echo_energy - estimate_noise_energy(model.setup, echo)):
            continue
        if echo_energy > _MAX_ECHO_ENERGY_RATIO * np.nansum(np.abs(scene_changes) ** 2):
            continue
        echoes[scene_index] = echo
        location = f"in scene {scene_index}, " if is_batched else ""
        findings.append(
            Finding("drift", "info", location + _describe_drift(model, coefficients, earlier_name))
        )
        if not is_batched:
            background_drift = _compute_background_drift(model, coefficients)
    return Compensation(echoes.reshape(changes.shape), findings, background_drift)


def _compute_background_drift(model: DriftModel, coefficients: FloatArray) -> tuple[float, float] | None:
    """Return the changes of the permittivity and the conductivity at the median frequency, if any."""
    change = model.compute_terms(coefficients)[model.center_index, BACKGROUND].item()
    loss_per_conductivity = compute_loss_per_conductivity(model.setup.frequencies[model.center_index])
    return (change.real, change.imag / loss_per_conductivity) if change else None


def _describe_drift(model: DriftModel, coefficients: FloatArray, earlier_name: str) -> str:
    frequency = model.setup.frequencies[model.center_index]
    terms = model.compute_terms(coefficients)[model.center_index]
    parts = []
    if background_drift := _compute_background_drift(model, coefficients):
        permittivity, conductivity = background_drift
        parts.append(
            f"the background's permittivity by {permittivity:+.2g} and its conductivity by "
            f"{conductivity:+.2g} S/m, as when a liquid's temperature changes"
        )
    if log_gain := terms[COMMON_GAIN].item():
        parts.append(
            f"the common gain by {np.expm1(log_gain.real):+.2%} and {np.degrees(log_gain.imag):+.2f}°"
        )
    if terms[PORT_GAINS].any():
        parts.append(f"single ports' gains by up to {np.abs(terms[PORT_GAINS]).max():.2%}")
    return (
        f"a drift since the {earlier_name} was fitted and removed. At {frequency / 1e9:g} GHz it changed "
        f"{'; '.join(parts)}. A more recent {earlier_name} avoids it."
    )
