"""What to report when an image does not explain the data: a fault of the data, the grid or the method."""

from collections.abc import Mapping, Sequence

from invscat.diagnostics.data_checks import check_image_grid
from invscat.diagnostics.fault_diagnosis import diagnose_misfit
from invscat.diagnostics.hypotheses import compute_protrusion
from invscat.diagnostics.image_fit import ImageFit, simulate_image
from invscat.diagnostics.misfit_allowances import find_misfit_allowance
from invscat.inversion.balls.search import get_ball_search, supports_balls
from invscat.inversion.frequency_data import FrequencyData, compute_misfit_limit
from invscat.inversion.inverse_problem import InverseProblem
from invscat.problem.findings import Finding
from invscat.problem.grid import Grid
from invscat.problem.measurement import Measurement

# An empty image has a misfit of 1. One above this explains under a tenth of the data's energy, however
# large their errors are.
MAX_MISFIT_LIMIT = 0.95
# Errors of a rig seldom leave a larger misfit, and a local minimum seldom a smaller one. Empirical.
_MAX_RIG_MISFIT = 0.2


def explain_misfit(
    problem: InverseProblem,
    image: ImageFit,
    groups: Mapping[Measurement, Sequence[FrequencyData]],
    image_grid: Grid,
    misfit_advice: str | None,
    *,
    search_causes: bool,
) -> list[Finding]:
    """Return the findings on why `image` does not fit. A warning among them means that it may be right.

    Args:
        groups: each measurement's data.
        misfit_advice, search_causes: as for `evaluate_estimate`.
    """
    if problem.misfit_limit > MAX_MISFIT_LIMIT:
        text = (
            f"the image explains almost none of the data, whose noise and model error are "
            f"{problem.expected_misfit:.0%} of their size. Either there is no object, or its scattered field "
            "is below the noise. Check that the scan and its reference differ, and average more sweeps."
        )
        # In a bare array, scrambled pairs look like noise too.
        is_noise = image.misfit <= problem.misfit_limit and all(item.is_calibrated for item in groups)
        return [Finding("no-signal", "warning" if is_noise else "error", text)]
    is_resampled = problem.grid.cell_count > image_grid.cell_count
    if (
        is_resampled
        and simulate_image(problem, image.parameters, problem.grid).misfit <= problem.misfit_limit
    ):
        return [_describe_coarse_grid(image_grid, max(problem.grid.shape))]
    findings = check_image_grid(problem.setup)
    if misfit_advice:
        return [*findings, Finding("method-misfit", "error", misfit_advice)]
    allowance = find_misfit_allowance(problem, image)
    if allowance and allowance.code == "metal-surface":
        return [*findings, allowance]
    if search_causes and _is_explained_by_balls(problem):
        return [_describe_coarse_grid(image_grid, 2 * max(problem.grid.shape))]
    if search_causes and problem.baseline is None:
        for measurement, group in groups.items():
            if not measurement.is_convention_checked:
                findings += diagnose_misfit(group, image.simulated)
    return findings or [allowance or _describe_unexplained_misfit(image, list(groups))]


def _is_explained_by_balls(problem: InverseProblem) -> bool:
    """Return whether uniform balls inside the domain explain the data by their series, on no grid."""
    if not supports_balls(problem):
        return False
    fit = get_ball_search(problem).fits[0]
    is_inside = all(compute_protrusion(problem.setup.domain, ball) <= 0 for ball in fit.balls)
    return is_inside and fit.misfit <= compute_misfit_limit(list(fit.fields))


def _describe_coarse_grid(image_grid: Grid, cell_count: int) -> Finding:
    text = (
        f"the image's {max(image_grid.shape)} cells across are too coarse to explain the data. "
        f"Give `cells={cell_count}`."
    )
    return Finding("coarse-grid", "error", text)


def _describe_unexplained_misfit(image: ImageFit, measurements: Sequence[Measurement]) -> Finding:
    """Return the finding that names no fault, and says what a misfit of this size usually is."""
    if image.misfit > _MAX_RIG_MISFIT:
        advice = "A strong scatterer can lead to a local minimum like this. Add a lower frequency."
    elif any(measurement.is_convention_checked for measurement in measurements):
        advice = "If the liquid or the cables may have changed since the reference scan, take a new one."
    else:
        advice = "Displaced antennas, or too few cells for a high contrast, leave a misfit of this size."
    return Finding(
        "unexplained-misfit", "error", f"no image explains the data, and no fault was identified. {advice}"
    )
