"""Signs that an image only imitates the object. Within a narrow band of frequencies, many images can."""

import numpy as np
import scipy.ndimage
from torch import Tensor

from invscat.diagnostics.image_comparison import (
    compute_log_permittivity,
    compute_middle_contrast,
    compute_typical_value,
)
from invscat.inversion.inverse_problem import InverseProblem
from invscat.problem.findings import Finding

# A band is narrow if its highest frequency is under this multiple of the lowest.
_MAX_NARROW_BAND_RATIO = 1.2
# The phase may wrap above this many periods of delay: one for the wrap, and half of one for the object.
_MAX_PHASE_DELAY_PERIODS = 1.5
# In nepers per radian of delay. A more lossy material casts a shadow within one period, and is no lens.
_MAX_LENS_LOSS = 0.12
# The rim is this fraction of the domain's side wide. In right images its median is under this fraction of
# the objects' typical value. From `invscat benchmark verdict`, with seeds 0 and 1.
_RIM_WIDTH_FRACTION = 1 / 16
_MAX_RIM_FRACTION = 0.03
# Arcs and pairs of transmitters gave wrong images up to a mean resolution of 0.95. Full rings reach 0.97 even
# at 30% noise.
_MIN_RESOLUTION = 0.96


def is_narrow_band(problem: InverseProblem) -> bool:
    return problem.frequencies[-1] < _MAX_NARROW_BAND_RATIO * problem.frequencies[0]


def check_phase_wrapping(problem: InverseProblem, parameters: Tensor) -> list[Finding]:
    """Return a finding if the image may hold a lens that delays the wave by a whole period.

    Such a lens scatters almost nothing at that frequency, so an object of any shape with one around it fits
    as well as the object alone.
    """
    contrast = compute_middle_contrast(problem, parameters)
    index = np.sqrt(1 + contrast)
    index_difference = np.abs(index.real - 1) * (index.imag < _MAX_LENS_LOSS * np.abs(index.real - 1))
    path_difference = min(float(index_difference.sum(axis=axis).max()) for axis in range(contrast.ndim))
    period_count = path_difference * problem.grid.spacing / problem.shortest_wavelength
    if period_count < _MAX_PHASE_DELAY_PERIODS:
        return []
    text = (
        f"the image delays the wave by {360 * period_count:.0f}° of phase. At one frequency the phase wraps "
        "every 360°, so a much weaker object can give the same fields. Add a lower frequency."
    )
    return [Finding("phase-wrapping", "warning", text)]


def check_rim(problem: InverseProblem, parameters: Tensor) -> list[Finding]:
    """Return a finding if a piecewise uniform image differs from the background all along the region's rim.

    Ripples that imitate a sharp or dense object decay slowly, and fill whatever room they are given.
    """
    magnitudes = abs(compute_log_permittivity(problem, parameters))
    region_mask = problem.setup.domain.compute_region_mask(problem.grid)
    width = max(round(_RIM_WIDTH_FRACTION * max(problem.grid.shape)), 1)
    rim_mask = region_mask & ~scipy.ndimage.binary_erosion(region_mask, iterations=width)
    if np.median(magnitudes[rim_mask]) <= _MAX_RIM_FRACTION * compute_typical_value(magnitudes):
        return []
    text = (
        "the image differs from the background all along the domain's edge. At one frequency such ripples "
        "can imitate a denser or sharper object. Add a lower frequency."
    )
    return [Finding("ripples", "warning", text)]


def check_aperture(mean_resolution: float) -> list[Finding]:
    """Return a finding if the antennas miss enough spatial frequencies to distort an object."""
    if mean_resolution >= _MIN_RESOLUTION:
        return []
    text = (
        f"at one frequency these antennas leave {1 - mean_resolution:.0%} of the spatial frequencies "
        "undecided, which can distort an object. Add angles or frequencies."
    )
    return [Finding("limited-aperture", "warning", text)]
