"""A rival under another gain, background or time convention, for data that no reference scan checked."""

from dataclasses import replace

from invscat.diagnostics.hypotheses import Hypothesis, propose_conjugation, propose_gains
from invscat.diagnostics.image_comparison import find_difference, locate_difference
from invscat.diagnostics.rival_criteria import Rival, RivalCriteria, refine_image
from invscat.inversion.balls.model import BallFit
from invscat.inversion.balls.search import MAX_BALL_MISFIT, BallSearch
from invscat.problem.findings import Finding

# A fault is considered if it lowers the cost of the balls by this factor. Empirical.
_MIN_COST_RATIO = 2.0
# By this factor, which layered objects seldom reach, it is evident: its image need only be no more complex.
_EVIDENT_COST_RATIO = 5.0
# Gains can imitate conjugation, and fit a little more noise. It is ranked by this fraction of its cost.
_CONJUGATION_COST_FRACTION = 0.75


def find_fault_rival(criteria: RivalCriteria, search: BallSearch) -> Rival | None:
    """Return the image under the fault that helps a few balls most, if it is simpler and fits as well."""
    given = search.fits[0]
    if criteria.is_exact(given.misfit, given) or not (selection := _select_fault(criteria, search)):
        return None
    hypothesis, balls = selection
    problem = criteria.problem.with_data(hypothesis.frequency_data)
    parameters = balls.rasterize(problem)
    if not criteria.is_exact(balls.misfit, given):
        if _EVIDENT_COST_RATIO * balls.cost < given.cost:
            criteria = replace(criteria, simpler_ratio=1.0)
        refined = refine_image(problem, parameters, criteria.max_complexity)
        if refined is None or not criteria.is_simpler_fit(
            refined.parameters, refined.misfit, list(given.fields)
        ):
            return None
        parameters = refined.parameters
    difference = find_difference(problem, criteria.image.parameters, parameters)
    # The intervals allow for a slightly wrong background. Any other fault changes every value.
    if difference is None and hypothesis.code in ("background-mismatch", "antenna-radius"):
        return Rival(parameters, None)
    difference = difference or locate_difference(problem, criteria.image.parameters, parameters)
    text = (
        f"a simpler object fits the data as well if {hypothesis.cause}. It has {difference}. "
        f"{hypothesis.remedy}"
    )
    return Rival(parameters, Finding(hypothesis.code, "warning", text))


def _select_fault(criteria: RivalCriteria, search: BallSearch) -> tuple[Hypothesis, BallFit] | None:
    given = search.fits[0]
    gain_fit = search.fit_with_gains
    max_cost = given.cost / _MIN_COST_RATIO
    # Balls that fit conjugated data as they are given gain much from a phase.
    if gain_fit.cost < max_cost or given.misfit > MAX_BALL_MISFIT:
        conjugation = propose_conjugation(list(given.fields))
        fit = BallSearch(criteria.problem.with_data(conjugation.frequency_data)).fits[0]
        if _CONJUGATION_COST_FRACTION * fit.cost < min(gain_fit.cost, max_cost):
            return conjugation, fit
    return (propose_gains(gain_fit), gain_fit) if gain_fit.cost < max_cost else None
