"""The verdict on an estimate, from a new forward solve of its image and a search for rivals.

docs/verdict.md gives the rules.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from invscat.diagnostics.data_checks import describe_noise_estimate
from invscat.diagnostics.detection import describe_no_signal
from invscat.diagnostics.image_comparison import shows_metal
from invscat.diagnostics.image_fit import ImageFit, SimulatedFields, simulate_image
from invscat.diagnostics.misfit_causes import MAX_MISFIT_LIMIT, explain_misfit
from invscat.diagnostics.narrow_band import check_aperture, check_phase_wrapping, check_rim, is_narrow_band
from invscat.diagnostics.port_swaps import detect_swap_from_residuals
from invscat.diagnostics.resolution_analysis import compute_mean_resolution, get_jacobians
from invscat.diagnostics.rivals import RivalSearch
from invscat.errors import ConvergenceError
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate
from invscat.problem.findings import Finding
from invscat.problem.grid import Grid
from invscat.problem.measurement import Measurement
from invscat.problem.result import Report

# Under `ring16`, two transmitters gave wrong images at a mean resolution of 0.76 to 0.80.
MIN_RESOLUTION = 0.85
# Data with larger errors are explained by almost any image.
MAX_EXPECTED_MISFIT = 0.5


class Evaluation(NamedTuple):
    """The report on an image.

    Attributes:
        simulated: the image's fields; none for an indicator, or if the solve failed.
        estimate: the method's, or the simpler rival that replaces it.
        rivals: the parameters of other images that fit the data as well.
    """

    report: Report
    simulated: SimulatedFields
    estimate: Estimate
    rivals: Sequence[Tensor] = ()

    def add_findings(self, findings: Sequence[Finding]) -> Evaluation:
        """Return the evaluation with `findings` listed, and its verdict unchanged."""
        return self._replace(report=replace(self.report, diagnostics=(*self.report.diagnostics, *findings)))

    def lower_verdict(self, findings: Sequence[Finding]) -> Evaluation:
        """Return the evaluation with the verdict that the severities of `findings` allow."""
        severities = {finding.severity for finding in findings}
        if "error" in severities:
            return self._replace(report=replace(self.report, verdict="inconsistent", resolved=None))
        if "warning" in severities and self.report.verdict == "consistent":
            return self._replace(report=replace(self.report, verdict="ambiguous"))
        return self


def evaluate_estimate(
    problem: InverseProblem,
    estimate: Estimate,
    measurements: Sequence[Measurement],
    image_grid: Grid,
    *,
    misfit_advice: str | None = None,
    check: bool = True,
    search_causes: bool = True,
) -> Evaluation:
    """Return the evaluation of `estimate`, as the result holds it on `image_grid`.

    Args:
        measurements: the problem's, whose calibration may have left findings.
        misfit_advice: what to report if the image does not fit, in place of a search for the cause.
        check: whether the data may have faults, whose findings then lower the verdict.
        search_causes: whether to test hypotheses on data that no image fits, which takes seconds.
    """
    groups = {
        measurement: [data for data in problem.frequency_data if data.measurement_index == index]
        for index, measurement in enumerate(measurements)
    }
    data_findings = [finding for measurement in measurements for finding in measurement.findings]
    noise_findings = [finding for group in groups.values() for finding in describe_noise_estimate(group)]
    report = Report(
        method=estimate.method,
        expected_misfit=problem.expected_misfit,
        misfit_limit=min(problem.misfit_limit, MAX_MISFIT_LIMIT),
        diagnostics=(*data_findings, *noise_findings),
        stop_reason=estimate.stop_reason,
        history=tuple(estimate.history),
    )
    evaluation = Evaluation(report, {}, estimate)
    if estimate.is_indicator:
        return evaluation
    if not problem.has_signal:
        return _accept_blank_image(problem, evaluation).lower_verdict(data_findings if check else [])

    tests_faults = check and not any(
        item.is_calibrated or item.is_convention_checked for item in measurements
    )
    evaluation = _evaluate_image(problem, evaluation, image_grid, tests_faults=tests_faults)
    if evaluation.simulated and problem.baseline is None:
        swaps = [
            swap
            for measurement, group in groups.items()
            if all(finding.severity != "error" for finding in measurement.findings)
            and (swap := detect_swap_from_residuals(group, evaluation.simulated))
        ]
        evaluation = evaluation.add_findings(swaps)
        data_findings += swaps
    is_fault_known = check and any(finding.severity == "error" for finding in data_findings)
    if evaluation.report.verdict == "inconsistent" and not is_fault_known:
        image = ImageFit(evaluation.estimate.parameters, evaluation.simulated)
        causes = explain_misfit(
            problem, image, groups, image_grid, misfit_advice, search_causes=search_causes
        )
        if any(cause.severity == "warning" for cause in causes):
            evaluation = evaluation._replace(report=replace(evaluation.report, verdict="ambiguous"))
        evaluation = evaluation.add_findings(causes)
    return evaluation.lower_verdict(data_findings if check else [])


def _accept_blank_image(problem: InverseProblem, evaluation: Evaluation) -> Evaluation:
    """Return the evaluation of data that noise alone explains."""
    report = replace(
        evaluation.report, misfit=1.0, misfit_limit=max(problem.misfit_limit, 1), verdict="consistent"
    )
    simulated = {data: np.zeros_like(data.fields) for data in problem.frequency_data}
    return evaluation._replace(report=report, simulated=simulated).add_findings([describe_no_signal(problem)])


def _evaluate_image(
    problem: InverseProblem, evaluation: Evaluation, grid: Grid, *, tests_faults: bool
) -> Evaluation:
    """Add the misfit, the resolution, the rivals and their verdict to `evaluation`."""
    report, _, estimate, _ = evaluation
    image = simulate_image(problem, estimate.parameters, grid)
    may_replace = estimate.rival_policy == "replace"
    is_compared = estimate.rival_policy == "compare" and image.misfit <= report.misfit_limit
    # The rivals are whole scenes, and not changes. The inside of a metal has no permittivity to decide.
    may_have_rivals = problem.baseline is None and not shows_metal(problem, image.parameters)
    search = RivalSearch(problem, image, grid) if may_have_rivals and (may_replace or is_compared) else None
    if search:
        search.simplify_image(may_replace=may_replace)
        if search.image is not image:
            image = search.image
            estimate = replace(estimate, parameters=image.parameters, jacobians=(), uncertainty=None)
            report = replace(
                report, stop_reason="converged" if image.misfit <= report.misfit_limit else "stalled"
            )
    report = replace(report, misfit=image.misfit if image.simulated else None, verdict="inconsistent")
    if image.misfit > report.misfit_limit:
        return Evaluation(report, image.simulated, estimate)
    try:
        estimate = replace(estimate, jacobians=get_jacobians(problem, estimate))
    except ConvergenceError:
        return Evaluation(report, image.simulated, estimate)
    resolved = compute_mean_resolution(problem, estimate)
    report = replace(report, resolved=resolved)
    if resolved < MIN_RESOLUTION or report.expected_misfit > MAX_EXPECTED_MISFIT:
        return Evaluation(replace(report, verdict="ambiguous"), image.simulated, estimate).add_findings(
            estimate.findings
        )

    rivals = search.find_rivals(tests_faults=tests_faults) if search else []
    # The first rival of each kind says enough.
    rival_findings = {rival.finding.code: rival.finding for rival in reversed(rivals) if rival.finding}
    findings = [*estimate.findings, *rival_findings.values()]
    # A fit of balls has tried every phase wrap, and has no ripples.
    may_imitate = may_have_rivals and is_narrow_band(problem) and not (search and search.has_exact_balls)
    if may_imitate and not rival_findings:
        findings += check_phase_wrapping(problem, image.parameters)
        # These hold for Gauss-Newton's prior. Other methods leave noise in the background.
        if may_replace:
            findings += check_rim(problem, image.parameters) or check_aperture(resolved)
    evaluation = Evaluation(
        replace(report, verdict="consistent"),
        image.simulated,
        estimate,
        [rival.parameters for rival in rivals],
    )
    return evaluation.add_findings(findings).lower_verdict(findings)
