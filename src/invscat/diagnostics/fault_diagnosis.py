"""Finding the cause when no object explains a measurement, by ranking hypotheses on what each explains.

The thresholds are empirical, from simulated scenes with and without each fault.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from invscat.diagnostics.coarse_inversion import (
    CSI_ITERATIONS,
    compute_csi_cost,
    create_coarse_problem,
    is_explained_better,
    run_coarse_inversion,
    select_lowest_frequencies,
    subsample_transmitters,
)
from invscat.diagnostics.data_checks import check_field_amplitude, check_image_grid, describe_noise_estimate
from invscat.diagnostics.hypotheses import (
    Hypothesis,
    has_enough_antennas,
    propose_background,
    propose_conventions,
    propose_gains,
    propose_larger_domain,
)
from invscat.diagnostics.image_comparison import compute_complexity
from invscat.diagnostics.image_fit import SimulatedFields, compute_misfit
from invscat.diagnostics.port_swaps import detect_swap_by_inversion, detect_swap_from_residuals
from invscat.errors import ConvergenceError
from invscat.inversion.balls.search import MAX_BALL_MISFIT, BallSearch, supports_balls
from invscat.inversion.frequency_data import FrequencyData, compute_expected_misfit, split_by_frequency
from invscat.linalg.backend import Backend
from invscat.physics.operator_cache import create_operator_caches
from invscat.preprocessing.noise_estimation import ASSUMED_NOISE
from invscat.problem.findings import Finding
from invscat.problem.measurement import Measurement

# In a larger domain, a coarse inversion takes more than a few seconds.
_MAX_DOMAIN_WAVELENGTHS = 6.0
# A convention is worth an inversion only if CSI's cost under it, over that of the data as given, stays low:
# (iterations, largest ratio). The short round settles most sound data.
_SCREENING_ROUNDS = ((4, 1.8), (CSI_ITERATIONS, 0.77))
# Gains are tested only if they lower the cost of a few balls by this factor.
_MIN_BALL_COST_RATIO = 1.3
# A hypothesis is not worth an inversion if balls fit it this many times worse than they fit another.
_MAX_BALL_MISFIT_RATIO = 1.6
# A second cause is named if its image is at most this many times as complex as the first one's. A fault with
# a fitted parameter is ranked as if its image were this many times more complex.
_MAX_COMPLEXITY_RATIO = 1.2


class _Explanation(NamedTuple):
    """A hypothesis under which an object fits, and the complexity of its image."""

    hypothesis: Hypothesis
    misfit: float
    given_misfit: float
    complexity: float

    def create_finding(self) -> Finding:
        hypothesis = self.hypothesis
        text = (
            f"{hypothesis.cause}. With that corrected an object fits the fields with a misfit of "
            f"{self.misfit:.0%}, and as given only with {self.given_misfit:.0%}. {hypothesis.remedy}"
        )
        return Finding(hypothesis.code, "fatal" if hypothesis.is_convention else "error", text)


def diagnose_measurement(measurement: Measurement) -> tuple[list[FrequencyData], list[Finding]]:
    """Return one scene's data and all that can be found wrong in them without a full reconstruction.

    After a fatal finding of the calibration, such as wrong units, there are no data.
    """
    findings = [*measurement.findings, *check_image_grid(measurement.setup)]
    severities = {finding.severity for finding in measurement.findings}
    if "fatal" in severities:
        return [], findings
    frequency_data = split_by_frequency(measurement, create_operator_caches(measurement.setup, Backend()))
    if amplitude_finding := check_field_amplitude(frequency_data):
        return frequency_data, [*findings, amplitude_finding]
    findings += describe_noise_estimate(frequency_data)
    # A reference scan shows the remaining faults more reliably than an object's fields do.
    if not measurement.is_convention_checked and "error" not in severities:
        if _is_inversion_fast(frequency_data):
            findings += _diagnose_by_inversion(frequency_data)
        elif finding := detect_convention_error(frequency_data):
            findings.append(finding)
    return frequency_data, findings


def detect_convention_error(frequency_data: Sequence[FrequencyData]) -> Finding | None:
    """Return a finding if one measurement is conjugated or transposed. Sound data pass quickly."""
    if not has_enough_antennas(frequency_data[0].setup):
        return None
    frequency_data = select_lowest_frequencies(frequency_data)
    conventions = _screen_conventions(frequency_data)
    if not conventions:
        return None
    explanations = _rank_hypotheses(frequency_data, _add_ball_hypotheses(frequency_data, conventions), {})
    is_convention = explanations and explanations[0].hypothesis.is_convention
    return explanations[0].create_finding() if is_convention else None


def diagnose_misfit(frequency_data: Sequence[FrequencyData], simulated: SimulatedFields) -> list[Finding]:
    """Return the likeliest one or two causes why no image explains one measurement, or none.

    Args:
        simulated: the fields of the best image, if there are any.
    """
    if not has_enough_antennas(frequency_data[0].setup):
        return []
    frequency_data = select_lowest_frequencies(frequency_data)
    hypotheses = _add_ball_hypotheses(frequency_data, propose_conventions(frequency_data))
    explanations = _rank_hypotheses(frequency_data, hypotheses, simulated)
    # The remaining searches take many inversions each.
    if not explanations:
        is_swap_testable = simulated and _is_inversion_fast(frequency_data)
        if is_swap_testable and (swap := detect_swap_by_inversion(frequency_data, simulated)):
            return [swap]
        if background := propose_background(frequency_data):
            explanations = _rank_hypotheses(frequency_data, [background], simulated)
    return [
        explanation.create_finding()
        for explanation in explanations[:2]
        if explanation.complexity <= _MAX_COMPLEXITY_RATIO * explanations[0].complexity
    ]


def _screen_conventions(frequency_data: Sequence[FrequencyData]) -> list[Hypothesis]:
    """Return the other conventions under which contrast source inversion fits the data better."""
    hypotheses = propose_conventions(frequency_data)
    noise_cost = min(compute_expected_misfit(frequency_data), ASSUMED_NOISE) ** 2
    for iteration_count, max_cost_ratio in _SCREENING_ROUNDS:
        given_cost = compute_csi_cost(subsample_transmitters(frequency_data), iteration_count)
        if given_cost < noise_cost:
            return []
        hypotheses = [
            hypothesis
            for hypothesis in hypotheses
            if compute_csi_cost(subsample_transmitters(hypothesis.frequency_data), iteration_count)
            < max_cost_ratio * given_cost
        ]
        if not hypotheses:
            break
    return hypotheses


def _add_ball_hypotheses(
    frequency_data: Sequence[FrequencyData], conventions: Sequence[Hypothesis]
) -> list[Hypothesis]:
    """Return `conventions` and the faults that fits of balls suggest, without those that balls rule out."""
    problem = create_coarse_problem(frequency_data)
    if not supports_balls(problem):
        return list(conventions)
    search = BallSearch(problem)
    hypotheses = [
        hypothesis._replace(balls=BallSearch(problem.with_data(hypothesis.frequency_data)).fits[0])
        for hypothesis in conventions
    ]
    gain_fit = search.fit_with_gains
    if gain_fit.misfit <= MAX_BALL_MISFIT and _MIN_BALL_COST_RATIO * gain_fit.cost < search.fits[0].cost:
        hypotheses.append(propose_gains(gain_fit))
    if larger_domain := propose_larger_domain(frequency_data):
        hypotheses.append(larger_domain)
    misfits = [hypothesis.balls.misfit for hypothesis in hypotheses if hypothesis.balls]
    max_misfit = _MAX_BALL_MISFIT_RATIO * min(search.fits[0].misfit, *misfits)
    return [
        hypothesis for hypothesis, misfit in zip(hypotheses, misfits, strict=True) if misfit <= max_misfit
    ]


def _rank_hypotheses(
    frequency_data: Sequence[FrequencyData], hypotheses: Sequence[Hypothesis], simulated: SimulatedFields
) -> list[_Explanation]:
    """Return the hypotheses that explain what the data as given do not, the simplest image first.

    The misfits cannot rank them: with enough ripples, an image imitates one fault under another.

    Args:
        simulated: the fields of the best image of the data as given, if there are any.
    """
    explanations = []
    given_misfit = compute_misfit(simulated, frequency_data)
    for hypothesis in hypotheses:
        with suppress(ConvergenceError):
            fit = run_coarse_inversion(hypothesis.frequency_data, hypothesis.balls)
            # The start, and not the hypothesis, may be what avoids a local minimum.
            if is_explained_better(fit, given_misfit):
                given_misfit = min(
                    given_misfit, run_coarse_inversion(frequency_data, hypothesis.balls).misfit
                )
            if is_explained_better(fit, given_misfit):
                penalty = 1 if hypothesis.is_convention else _MAX_COMPLEXITY_RATIO
                complexity = penalty * compute_complexity(fit.problem, fit.parameters)
                explanations.append(_Explanation(hypothesis, fit.misfit, given_misfit, complexity))
    return sorted(explanations, key=lambda explanation: explanation.complexity)


def _is_inversion_fast(frequency_data: Sequence[FrequencyData]) -> bool:
    setup = frequency_data[0].setup
    wavelength_count = select_lowest_frequencies(frequency_data)[-1].operator_cache.domain_size_in_wavelengths
    return setup.ndim == 2 and has_enough_antennas(setup) and wavelength_count <= _MAX_DOMAIN_WAVELENGTHS


def _diagnose_by_inversion(frequency_data: Sequence[FrequencyData]) -> list[Finding]:
    frequency_data = select_lowest_frequencies(frequency_data)
    simulated: SimulatedFields = {}
    with suppress(ConvergenceError):
        fit = run_coarse_inversion(frequency_data)
        fitted = {
            data: fields.cpu().numpy()
            for data, fields in zip(fit.problem.frequency_data, fit.linearization.simulated, strict=True)
        }
        if swap := detect_swap_from_residuals(list(fitted), fitted):
            return [swap]
        if fit.meets_discrepancy_criterion:
            return []
        if len(fitted) == len(frequency_data):
            simulated = fitted
    return diagnose_misfit(frequency_data, simulated)
