"""Whether two images differ materially, and which of them is simpler."""

from typing import NamedTuple

import numpy as np
import scipy.ndimage
import torch
from torch import Tensor

from invscat.diagnostics.segmentation import compute_gradient
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.parameterization import compute_contrast, estimate_contrast_scale
from invscat.physics.resampling import has_conductor
from invscat.problem.antennas import format_position
from invscat.problem.array_types import BoolArray, ComplexArray, FloatArray

# Two cells differ if their ε do by this fraction of the higher, which is 25% of the lower, or by this
# fraction of the strongest contrast.
_MAX_RELATIVE_DIFFERENCE = 0.2
_MAX_CONTRAST_FRACTION = 1 / 3
# Two images differ if this fraction of the cells do in some window of this many wavelengths: the inner 70%
# of an object of half a wavelength. A displaced edge fills less of it.
_MIN_DIFFERING_FRACTION = 0.65
_WINDOW_WAVELENGTHS = 0.35
# A metal is imaged with the background's permittivity. A dielectric that conducts as well has far more.
_MAX_METAL_CONTRAST = 1.0


class Difference(NamedTuple):
    """The position x, y(, z) in metres where two images differ most, and the permittivity of each there."""

    position: FloatArray
    permittivity: float
    rival_permittivity: float

    def __str__(self) -> str:
        position = format_position(self.position.round(3))
        return f"ε {self.rival_permittivity:.3g} in place of {self.permittivity:.3g} near {position}"


def find_difference(problem: InverseProblem, parameters: Tensor, rival: Tensor) -> Difference | None:
    """Return where the permittivities of two images differ materially, if they do."""
    images = _decode_permittivities(problem, parameters, rival)
    max_contrast = abs(images - problem.parameterization.scaling.background[0]).max()
    tolerances = np.minimum(
        _MAX_RELATIVE_DIFFERENCE * images.max(axis=0), _MAX_CONTRAST_FRACTION * max_contrast
    )
    is_different = abs(images[0] - images[1]) > tolerances
    is_material = is_different & (
        _average_over_window(problem, 1.0 * is_different) >= _MIN_DIFFERING_FRACTION
    )
    return locate_difference(problem, parameters, rival, is_material) if is_material.any() else None


def locate_difference(
    problem: InverseProblem, parameters: Tensor, rival: Tensor, mask: BoolArray | bool = True
) -> Difference:
    """Return where in `mask` the permittivities of two images differ most."""
    images = _decode_permittivities(problem, parameters, rival)
    scores = mask * _average_over_window(problem, abs(images[0] - images[1]))
    cell = np.unravel_index(scores.argmax(), scores.shape)
    position = [centers[index] for centers, index in zip(problem.grid.get_cell_centers(), cell, strict=True)]
    return Difference(np.array(position[::-1]), float(images[0][cell]), float(images[1][cell]))


def compute_complexity(problem: InverseProblem, parameters: Tensor) -> float:
    """Return the image's total variation over its typical value: the length or area of its edges.

    The values are ln(ε / ε_background), so that strong and weak objects, and denser and lighter ones, count
    alike. The ripples by which an image imitates another object or a fault add many edges.
    """
    values = compute_log_permittivity(problem, parameters)
    if not values.any():
        return 0.0
    padded = np.pad([values.real, values.imag], [(0, 0)] + [(1, 1)] * values.ndim)
    slopes = np.sqrt((compute_gradient(padded) ** 2).sum(axis=(0, 1)))
    return float(slopes.sum()) / compute_typical_value(values) * problem.grid.spacing ** (values.ndim - 1)


def shows_metal(problem: InverseProblem, parameters: Tensor) -> bool:
    """Return whether the image has a conductor without a permittivity of its own, unlike a salt solution."""
    contrast = compute_middle_contrast(problem, parameters)
    lossiest = np.unravel_index(contrast.imag.argmax(), contrast.shape)
    return has_conductor(contrast) and abs(float(parameters[0][lossiest])) < _MAX_METAL_CONTRAST


def compute_log_permittivity(problem: InverseProblem, parameters: Tensor) -> ComplexArray:
    """Return ln(ε / ε_background) of the complex permittivities, (*cells)."""
    return np.log(1 + compute_middle_contrast(problem, parameters))


def compute_typical_value(values: ComplexArray | FloatArray) -> float:
    """Return the magnitude of `values` (*cells) within the objects."""
    return estimate_contrast_scale(torch.from_numpy(abs(values))[None])


def compute_middle_contrast(problem: InverseProblem, parameters: Tensor) -> ComplexArray:
    """Return χ (*cells) at the middle frequency, averaged over the field's components."""
    data = problem.frequency_data[len(problem.frequency_data) // 2]
    matrix = problem.parameterization.build_contrast_matrix(data.operator_cache)
    return compute_contrast(matrix, parameters).mean(dim=0).cpu().numpy()


def _decode_permittivities(problem: InverseProblem, *images: Tensor) -> FloatArray:
    scaling = problem.parameterization.scaling
    return np.array([scaling.decode_parameters(image.double().cpu().numpy())[0] for image in images])


def _average_over_window(problem: InverseProblem, values: FloatArray) -> FloatArray:
    cell_count = max(round(_WINDOW_WAVELENGTHS * problem.cells_per_wavelength), 1)
    return np.asarray(scipy.ndimage.uniform_filter(values, cell_count, mode="constant"))
