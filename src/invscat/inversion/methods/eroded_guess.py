"""An initial guess for TE and 3D, where a descent finds a dense object too large and too weak.

Surface charges saturate an object's dipole moment, which is its volume times χ / (1 + Lχ) for the
depolarization factor L. Size and contrast then trade along a narrow valley of the misfit, and total variation
prefers its weak end. A search over uniform materials in the eroded support follows the valley directly.

The constants are empirical, from rods of ε 4 to 10.
"""

import math
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import scipy.optimize
import torch
from torch import Tensor

from invscat.errors import ConvergenceError
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.linearization import Linearization
from invscat.inversion.parameterization import estimate_contrast_scale
from invscat.problem.array_types import FloatArray

# Below this Lχ the dipole moment is nearly linear in the contrast, and there is no valley.
_MIN_DEPOLARIZATION = 0.4
# The support is above this fraction of the peak, after a blur by this fraction of the domain's side that
# closes the gaps in a speckled boundary.
_SUPPORT_THRESHOLD = 0.3
_BLUR_FRACTION = 1 / 32
# Erosions are fractions of the support's greatest depth. A descent hardly moves along the valley, so
# bisection narrows the step until it changes the permittivity by about 5%.
_EROSION_STEP = 0.05
_MAX_EROSION = 0.75
_BISECTION_COUNT = 2
# The search ends once the misfit has risen to this multiple of its minimum.
_MAX_MISFIT_RATIO = 2.0
# Each erosion may change the best contrast by up to this factor, which is fitted to this relative tolerance.
_MAX_GAIN = 2.0
_GAIN_TOLERANCE = 0.02


class _Candidate(NamedTuple):
    """The eroded support, filled with `gain` times the mean material of the whole support.

    Attributes:
        misfit: at the frequencies that `gain` is fitted to.
        wideband_misfit: at those that rank the candidates.
    """

    misfit: float
    wideband_misfit: float
    erosion: float
    gain: float
    parameters: Tensor


def find_eroded_guess(
    problem: InverseProblem, estimate: Linearization, wideband_problem: InverseProblem
) -> Tensor | None:
    """Return the best uniform object within the support of `estimate`, if one fits `problem` better.

    Args:
        wideband_problem: has higher frequencies too, at which the valley is shorter.
    """
    parameters = estimate.parameters
    ndim = problem.grid.ndim
    is_scalar = all(len(data.setup.components) == 1 for data in problem.frequency_data)
    # L is 1 / 2 for a rod and 1 / 3 for a sphere.
    if is_scalar or estimate_contrast_scale(parameters) / ndim < _MIN_DEPOLARIZATION:
        return None
    depth = _compute_relative_depth(parameters)
    material = parameters[:, torch.from_numpy(depth > 0)].mean(dim=1).view(-1, *[1] * ndim)
    parameterization = problem.parameterization

    def fit_candidate(erosion: float, initial_gain: float) -> _Candidate:
        eroded = initial_gain * material * parameterization.backend.to_real(depth > erosion)

        def scale_material(log_gain: float) -> Tensor:
            return parameterization.clamp_parameters(math.exp(log_gain) * eroded)

        fit = scipy.optimize.minimize_scalar(
            lambda log_gain: _compute_misfit(problem, scale_material(log_gain)) ** 2,
            bounds=(-math.log(_MAX_GAIN), math.log(_MAX_GAIN)),
            options={"xatol": _GAIN_TOLERANCE},
        )
        misfit = math.sqrt(fit.fun)
        fitted = scale_material(fit.x)
        wideband_misfit = _compute_misfit(wideband_problem, fitted) if misfit < estimate.misfit else math.inf
        return _Candidate(misfit, wideband_misfit, erosion, initial_gain * math.exp(fit.x), fitted)

    candidates = [fit_candidate(0.0, initial_gain=1.0)]
    for erosion in np.arange(_EROSION_STEP, _MAX_EROSION, _EROSION_STEP).tolist():
        candidates.append(fit_candidate(erosion, candidates[-1].gain))
        if candidates[-1].misfit > _MAX_MISFIT_RATIO * min(candidate.misfit for candidate in candidates):
            break
    get_rank = attrgetter("wideband_misfit", "misfit")
    best = min(candidates, key=get_rank)
    step = _EROSION_STEP
    for _ in range(_BISECTION_COUNT):
        step /= 2
        erosions = (best.erosion - step, best.erosion + step)
        neighbors = [fit_candidate(erosion, best.gain) for erosion in erosions if erosion > 0]
        best = min(best, *neighbors, key=get_rank)
    return best.parameters if best.misfit < estimate.misfit else None


def _compute_relative_depth(parameters: Tensor) -> FloatArray:
    """Return each cell's distance from the boundary of the support, (*cells): 0 outside, and at most 1."""
    blur_width = _BLUR_FRACTION * max(parameters.shape[1:])
    magnitude = scipy.ndimage.gaussian_filter(parameters.norm(dim=0).cpu().numpy(), blur_width)
    support = scipy.ndimage.binary_fill_holes(magnitude > _SUPPORT_THRESHOLD * magnitude.max())
    depth = scipy.ndimage.distance_transform_edt(np.pad(support, 1))[(slice(1, -1),) * support.ndim]
    return depth / depth.max()


def _compute_misfit(problem: InverseProblem, parameters: Tensor) -> float:
    """Return the relative misfit of `parameters`. If a solve fails, that of the empty domain."""
    try:
        return problem.linearize(parameters).misfit
    except ConvergenceError:
        return 1.0
