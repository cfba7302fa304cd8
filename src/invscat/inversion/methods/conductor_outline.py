"""A metal as a level set: its conductivity, its fields, and the step that moves its outline.

The constants are empirical.
"""

from operator import attrgetter
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import scipy.special
from torch import Tensor

from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.linearization import Linearization
from invscat.linalg.conjugate_gradient import solve_conjugate_gradient
from invscat.linalg.kronecker import KroneckerOperator, build_gaussian_matrix
from invscat.linalg.norms import compute_real_inner_product, compute_squared_norm
from invscat.physics.lippmann_schwinger import find_bounding_box
from invscat.problem.array_types import FloatArray
from invscat.problem.grid import Grid


class Profile(NamedTuple):
    """How k²h² Im χ at the highest frequency rises across the outline, on which it is 1.

    It grows by a factor e over `width` cells, up to `max_loss`.
    """

    width: float
    max_loss: float


# A gradual profile has smooth derivatives, but absorbs more than a metal; in TE and 3D too much to be of use.
GRADUAL_PROFILE = Profile(width=0.35, max_loss=20)
STEEP_PROFILE = Profile(width=0.12, max_loss=200)
# Below this k²h² Im χ a cell is empty.
_MIN_CELL_LOSS = 0.03
# In wavelengths: the Gaussian filter of a step, and the longest step.
_STEP_SMOOTHING = 0.06
_MAX_STEP = 0.1
# The Levenberg-Marquardt damping, relative to the curvature along the gradient, and the inner solve.
_RELATIVE_DAMPING = 0.03
_INNER_TOLERANCE = 0.05
_MAX_INNER_ITERATIONS = 10
# Distances are measured on cells that are divided by this odd count.
_DISTANCE_SUBDIVISION = 3
# The solver's box is rounded outwards to multiples of this many cells, so that steps share its operators.
_BOX_MULTIPLE = 8


class Outline:
    """A metal's signed distance in cells, (*cells) on the grid of `problem`, with its fields.

    Raises:
        ConvergenceError: if the forward solve fails.
    """

    def __init__(self, problem: InverseProblem, distance: FloatArray, profile: Profile) -> None:
        self.problem = problem
        self.distance = distance
        self.profile = profile
        parameters, self.slope = build_conductor(problem, distance, profile)
        grids = [_crop_to_conductor(problem.grid, parameters)] * len(problem.frequency_data)
        self.linearization = Linearization(
            problem.frequency_data, problem.parameterization, parameters, grids=grids
        )

    def with_level_set(self, level_set: FloatArray) -> Outline:
        """Return the outline along the zero contour of `level_set`."""
        return Outline(self.problem, compute_signed_distance(level_set), self.profile)


def _crop_to_conductor(grid: Grid, parameters: Tensor) -> Grid:
    """Return a part of `grid` that holds every occupied cell, and so every cell that a step changes."""
    box = [
        slice(
            cells.start - cells.start % _BOX_MULTIPLE, min(cells.stop + -cells.stop % _BOX_MULTIPLE, length)
        )
        for cells, length in zip(find_bounding_box(parameters[None]), grid.shape, strict=True)
    ]
    return grid.crop_to_box(box)


def build_conductor(problem: InverseProblem, distance: FloatArray, profile: Profile) -> tuple[Tensor, Tensor]:
    """Return the parameters (K, *cells) of a signed `distance` in cells, and their derivative by it."""
    parameterization = problem.parameterization
    highest = max(problem.frequency_data, key=attrgetter("medium.frequency"))
    contrast_per_parameter = abs(
        complex(parameterization.build_contrast_matrix(highest.operator_cache)[0, -1])
    )
    squared_phase = (2 * np.pi / problem.cells_per_wavelength) ** 2
    fraction = scipy.special.expit(distance / profile.width - np.log(profile.max_loss))
    fraction[fraction < _MIN_CELL_LOSS / profile.max_loss] = 0
    parameters = parameterization.create_zeros()
    metal = profile.max_loss / (squared_phase * contrast_per_parameter) * parameterization.region_mask
    parameters[-1] = metal * parameterization.backend.to_real(fraction)
    return parameters, parameters * parameterization.backend.to_real((1 - fraction) / profile.width)


def compute_displacement(outline: Outline) -> FloatArray:
    """Return the damped Gauss-Newton step of the signed distance, in cells, as a smooth function."""
    linearization = outline.linearization
    cells_per_wavelength = outline.problem.cells_per_wavelength
    width = max(_STEP_SMOOTHING * cells_per_wavelength, 1)
    matrices = (build_gaussian_matrix(length, width) for length in outline.distance.shape)
    smooth = KroneckerOperator(matrices, outline.slope)

    def apply_hessian(vector: Tensor) -> Tensor:
        return smooth.apply_transpose(
            outline.slope * linearization.apply_hessian(outline.slope * smooth(vector))
        )

    negative_gradient = smooth.apply_transpose(outline.slope * linearization.compute_negative_gradient())
    if not negative_gradient.any():
        return np.zeros_like(outline.distance)
    curvature = compute_real_inner_product(negative_gradient, apply_hessian(negative_gradient))
    damping = _RELATIVE_DAMPING * curvature / compute_squared_norm(negative_gradient)
    step = solve_conjugate_gradient(
        lambda vector: apply_hessian(vector) + damping * vector,
        negative_gradient,
        relative_tolerance=_INNER_TOLERANCE,
        max_iterations=_MAX_INNER_ITERATIONS,
    )
    displacement: FloatArray = smooth(step)[-1].cpu().numpy()
    return displacement * min(max(_MAX_STEP * cells_per_wavelength, 1) / np.abs(displacement).max(), 1)


def fill_holes(level_set: FloatArray) -> FloatArray:
    """Return `level_set` made positive in the holes that its positive region encloses."""
    return np.where(scipy.ndimage.binary_fill_holes(level_set > 0), np.abs(level_set), level_set)


def compute_signed_distance(level_set: FloatArray) -> FloatArray:
    """Return the distance in cells from the zero contour, positive inside."""
    count = _DISTANCE_SUBDIVISION
    subdivided = scipy.ndimage.zoom(level_set, count, order=1, grid_mode=True, mode="nearest")
    is_inside = subdivided > 0
    if not is_inside.any():
        return level_set
    inside, outside = (scipy.ndimage.distance_transform_edt(mask) for mask in (is_inside, ~is_inside))
    distance: FloatArray = np.where(is_inside, inside - 0.5, 0.5 - outside) / count
    return distance[(slice(count // 2, None, count),) * level_set.ndim]
