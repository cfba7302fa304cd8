"""Refining a calibration by the scan of an unknown object: its common gain, and its model error."""

from dataclasses import replace

import numpy as np

from invscat.preprocessing.calibration import messages
from invscat.preprocessing.calibration.calibration import MAX_MODEL_ERROR, MAX_UNCONFIRMED_ERROR, Calibration
from invscat.preprocessing.calibration.echo_misfit import compute_excess_misfit, estimate_noise_energy
from invscat.preprocessing.calibration.echo_model import EchoFit, fit_echoes
from invscat.problem.array_types import ComplexArray

# Empirical: the noise and the solver's error hide a smaller model error, so it is not worth a fit.
_MIN_MODEL_ERROR = 0.05
# Empirical: the error of a fitted log gain, relative to the balls' misfit. The gain trades off with size.
_GAIN_ERROR_PER_MISFIT = 1.5
# An image absorbs much of a common gain, so that alone must not raise the error to `MAX_MODEL_ERROR`.
_MAX_ERROR_WITH_GAIN = 0.45


# Unmeasured pairs are NaN, and complex division warns of each.
@np.errstate(all="ignore")
def adapt_calibration(calibration: Calibration, raw_values: ComplexArray) -> Calibration:
    """Return `calibration` with the common gain and the model error that a scan's echoes show.

    The reference's misfit to ideal antennas bounds the model error, and so does the misfit of a few balls
    to the echoes. The smaller bound is used, so an intricate object cannot raise the error of a good rig.

    Args:
        raw_values: ((scene,) F, T, R). Of many scenes, the one with the strongest echoes is fitted.
    """
    bound = calibration.model_error
    if calibration.is_refined or calibration.model.baseline is not None or bound <= _MIN_MODEL_ERROR:
        return calibration
    # A misfit that a fault causes must not raise the misfit that an image may have.
    if any(finding.severity in ("error", "fatal") for finding in calibration.fit_findings):
        return calibration
    setup = calibration.setup
    scans = raw_values.reshape(-1, *setup.shape)
    energies = np.nansum(np.abs((scans - calibration.reference) / calibration.gains) ** 2, axis=(1, 2, 3))
    echoes, _ = calibration.compute_fields(scans[energies.argmax()], setup)
    fit = fit_echoes(setup, echoes, bound)
    return calibration if fit is None else _apply_echo_fit(calibration, echoes, fit)


def _apply_echo_fit(calibration: Calibration, echoes: ComplexArray, fit: EchoFit) -> Calibration:
    noise_energy = estimate_noise_energy(calibration.setup, echoes)
    total_misfit = compute_excess_misfit(echoes, fit.gains * fit.fields, 0.0)
    misfit = compute_excess_misfit(echoes, fit.gains * fit.fields, noise_energy)
    if misfit <= MAX_MODEL_ERROR < total_misfit:
        # Noise hides the model error.
        return calibration
    bound = calibration.model_error
    calibration = replace(calibration, is_refined=True)
    if bound > MAX_UNCONFIRMED_ERROR and misfit > min(bound, MAX_MODEL_ERROR):
        finding = messages.describe_unexplained_echoes(misfit)
        calibration = replace(calibration, fit_findings=(*calibration.fit_findings, finding))
    if misfit >= bound:
        return calibration
    factors = _shrink_gains(fit.gains, total_misfit) if misfit <= MAX_MODEL_ERROR else np.ones(1, complex)
    # The part of the fitted gains that is not applied counts as model error.
    model_error = min(
        compute_excess_misfit(echoes, factors * fit.fields, noise_energy),
        max(misfit, _MAX_ERROR_WITH_GAIN),
        bound,
    )
    shapes = "cylinders" if calibration.setup.ndim == 2 else "spheres"
    step = f"model error of {model_error:.1%} from a fit of a few {shapes} to the echoes"
    if (factors != 1).any():
        step += ", which also corrects the common gain"
    return replace(
        calibration,
        gains=calibration.gains * factors,
        model_error=model_error,
        steps=(*calibration.steps, step),
    )


def _shrink_gains(gains: ComplexArray, misfit: float) -> ComplexArray:
    """Return `gains` (F, 1, 1) without the part that balls of this `misfit` may have put there.

    This is the James-Stein estimate of their logarithms. A frequency without data has the gain 1.
    """
    log_gains = np.log(np.where(gains == 0, 1, gains))
    variance = (_GAIN_ERROR_PER_MISFIT * misfit) ** 2
    shrunk: ComplexArray = np.exp(log_gains * np.fmax(1 - variance / np.mean(np.abs(log_gains) ** 2), 0))
    return shrunk
