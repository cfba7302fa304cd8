"""The image of fitted balls, with edge cells that give it the fields of the balls."""

import math

import numpy as np

from invscat.diagnostics.image_fit import ImageFit, simulate_image
from invscat.diagnostics.rival_criteria import refine_image
from invscat.inversion.balls.model import BallFit
from invscat.inversion.inverse_problem import InverseProblem
from invscat.problem.array_types import ComplexArray
from invscat.problem.grid import Grid

# Of the finite differences: large enough to exceed the tolerance of a solve.
_DIFFERENCE_STEP = 0.3
# With larger weights an edge cell would leave the range between the two materials.
_MAX_WEIGHT = 1.0


def render_balls(problem: InverseProblem, balls: BallFit, grid: Grid) -> ImageFit:
    """Return the image of `balls` on `grid`.

    A cell of which they fill a part is a layer of a third material, which matters for a dense or small ball.
    If that spoils the fit, the edge cells are adjusted and, failing that, the whole image.
    """
    image = simulate_image(problem, balls.rasterize(problem), grid)
    if problem.misfit_limit < image.misfit < math.inf:
        image = _adjust_edge_cells(problem, balls, image, grid)
    if image.misfit > problem.misfit_limit and (solver := refine_image(problem, image.parameters, math.inf)):
        refined = simulate_image(problem, solver.parameters, grid)
        if refined.misfit <= problem.misfit_limit:
            return refined
    return image


def _adjust_edge_cells(problem: InverseProblem, balls: BallFit, averaged: ImageFit, grid: Grid) -> ImageFit:
    """Replace each cell's fill fraction f by f + f (1 - f)(a + b (2f - 1)), with the best a and b."""
    parameterization = problem.parameterization
    fractions = parameterization.backend.to_real(balls.compute_fill_fractions(problem.grid).sum(axis=0))
    offset = averaged.parameters * (1 - fractions)
    patterns = (offset, offset * (2 * fractions - 1))
    trials = [
        simulate_image(problem, averaged.parameters - _DIFFERENCE_STEP * pattern, grid)
        for pattern in patterns
    ]
    if not all(trial.simulated for trial in trials):
        return averaged
    residual = _stack_residuals(averaged)
    derivatives = np.array([_stack_residuals(trial) - residual for trial in trials]) / _DIFFERENCE_STEP
    weights = np.linalg.lstsq(derivatives.view(float).T, residual.view(float))[0].clip(
        -_MAX_WEIGHT, _MAX_WEIGHT
    )
    parameters = averaged.parameters + float(weights[0]) * patterns[0] + float(weights[1]) * patterns[1]
    adjusted = simulate_image(problem, parameterization.clamp_parameters(parameters), grid)
    return min(averaged, adjusted, key=lambda image: image.misfit)


def _stack_residuals(image: ImageFit) -> ComplexArray:
    residuals = [data.pair_weights * (data.fields - fields) for data, fields in image.simulated.items()]
    return np.nan_to_num(np.concatenate(residuals, axis=None))
