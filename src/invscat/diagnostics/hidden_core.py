"""A rival with another material in the core of an object, where the wave may have died."""

import numpy as np
import scipy.ndimage
from torch import Tensor

from invscat.diagnostics.image_comparison import compute_middle_contrast, locate_difference
from invscat.diagnostics.image_fit import simulate_image
from invscat.diagnostics.rival_criteria import Rival, RivalCriteria
from invscat.inversion.inverse_problem import InverseProblem
from invscat.problem.findings import Finding
from invscat.problem.grid import Grid

# An object is where the loss exceeds the background's by this fraction of the most that it does.
_OUTLINE_FRACTION = 0.3
# The core lies deeper than this fraction of the object's greatest depth, so that it is half of its inner 70%.
_CORE_DEPTH_FRACTION = 0.5
# The core's ε and conductivity are multiplied by this, which changes the inner 70% by 25%.
_MATERIAL_FACTOR = 0.5
# A core that the wave reaches with less attenuation is in plain view, in nepers. Empirical.
_MIN_ATTENUATION = 0.4
# A smaller object is no more than a blur under any verdict: half a wavelength across.
_MIN_DEPTH_WAVELENGTHS = 0.2


def find_core_rival(criteria: RivalCriteria, grid: Grid) -> Rival | None:
    """Return the image with another core, if that fits as well on `grid`."""
    problem = criteria.problem
    parameters = _replace_core(problem, criteria.image.parameters)
    if parameters is None:
        return None
    if not criteria.fits_as_well(simulate_image(problem, parameters, grid).misfit, problem.frequency_data):
        return None
    difference = locate_difference(problem, criteria.image.parameters, parameters)
    text = (
        f"the wave dies before it reaches the object's core: {difference} fits the data as well. Add a lower "
        "frequency."
    )
    return Rival(parameters, Finding("hidden-core", "warning", text))


def _replace_core(problem: InverseProblem, parameters: Tensor) -> Tensor | None:
    """Return `parameters` with another material in the core of the most lossy object, if it has a core."""
    contrast = compute_middle_contrast(problem, parameters)
    medium = problem.frequency_data[len(problem.frequency_data) // 2].medium
    attenuation_rates = (medium.wavenumber * np.sqrt(1 + contrast)).imag
    excess_rates = attenuation_rates - medium.wavenumber.imag
    if excess_rates.max() <= 0:
        return None
    support = scipy.ndimage.binary_fill_holes(excess_rates > _OUTLINE_FRACTION * excess_rates.max())
    depths = problem.grid.spacing * scipy.ndimage.distance_transform_edt(support)
    core_depth = _CORE_DEPTH_FRACTION * depths.max()
    is_large = depths.max() >= _MIN_DEPTH_WAVELENGTHS * problem.shortest_wavelength
    if not is_large or core_depth * attenuation_rates[support].mean() < _MIN_ATTENUATION:
        return None
    parameterization = problem.parameterization
    scaling = parameterization.scaling
    values = scaling.decode_parameters(parameters.double().cpu().numpy())
    values[:, depths > core_depth] *= _MATERIAL_FACTOR
    return parameterization.clamp_parameters(parameterization.backend.to_real(scaling.encode_values(values)))
