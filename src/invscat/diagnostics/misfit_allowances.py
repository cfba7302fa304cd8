"""Two limits of the model that leave a right image above its misfit limit. The image is then ambiguous."""

import math

import numpy as np

from invscat.diagnostics.image_fit import ImageFit
from invscat.inversion.frequency_data import FrequencyData
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.parameterization import compute_contrast
from invscat.physics.resampling import has_conductor
from invscat.problem.array_types import ComplexArray, IntArray
from invscat.problem.findings import Finding
from invscat.problem.setup import Setup

# Cells of side h place a metal's surface with a relative field error of this multiple of k h. Empirical,
# from outlines fitted to simulated bars.
_SCALAR_SURFACE_ERROR = 0.35
_VECTOR_SURFACE_ERROR = 1.0
# Clutter is the mean over at least this many pairs, so that it has far fewer values than the data.
_MIN_EQUIVALENT_PAIR_COUNT = 16
# The data without that mean test the image only if they exceed the allowed misfit by this factor.
_MIN_VARYING_DATA_RATIO = 1.5
# Separations are compared after rounding to this many decimals of a degree, and radii to this tolerance.
_ANGLE_DECIMALS = 2
_RADIUS_TOLERANCE = 1e-4


def find_misfit_allowance(problem: InverseProblem, image: ImageFit) -> Finding | None:
    """Return a warning if a metal's cells or stationary clutter explain the excess misfit of `image`."""
    if not image.simulated or problem.baseline is not None:
        return None
    surface_error = _estimate_surface_error(problem, image)
    max_misfit = math.hypot(problem.misfit_limit, surface_error)
    if image.misfit <= max_misfit and surface_error:
        text = (
            f"the image shows a metal, whose surface these cells place only to {surface_error:.0%} of the "
            "fields. That explains the misfit, and could hide a weak object. More `cells=` lower it."
        )
        return Finding("metal-surface", "warning", text)
    varying_misfit = _compute_varying_norm({data: data.fields - fit for data, fit in image.simulated.items()})
    varying_data = _compute_varying_norm({data: data.fields for data in image.simulated})
    if varying_misfit > max_misfit or varying_data < _MIN_VARYING_DATA_RATIO * max_misfit:
        return None
    text = (
        f"the misfit is {varying_misfit:.0%} without a part that is the same from every direction. That "
        "part comes from the rig, such as the object's stand, or from a round object at the centre that the "
        "image lacks. Take the reference scan with the stand in place."
    )
    return Finding("stationary-clutter", "warning", text)


def _estimate_surface_error(problem: InverseProblem, image: ImageFit) -> float:
    """Return the relative error of the fields that a metal's cells cause; 0 without a metal."""
    lowest = min(image.simulated, key=lambda data: data.medium.frequency)
    contrast_matrix = problem.parameterization.build_contrast_matrix(lowest.operator_cache)
    if not has_conductor(compute_contrast(contrast_matrix, image.parameters)):
        return 0.0
    errors = [
        (_SCALAR_SURFACE_ERROR if len(data.setup.components) == 1 else _VECTOR_SURFACE_ERROR)
        * abs(data.medium.wavenumber)
        * problem.grid.spacing
        for data in image.simulated
    ]
    return math.sqrt(np.average(np.square(errors), weights=[data.squared_norm for data in image.simulated]))


def _compute_varying_norm(fields: dict[FrequencyData, ComplexArray]) -> float:
    """Return the norm of `fields` (T, R) minus their means over equivalent pairs, relative to the data's."""
    squared_norm = 0.0
    for data, values in fields.items():
        is_measured = np.isfinite(values)
        labels = _label_separations(data.setup)[is_measured]
        samples = values[is_measured]
        counts = np.bincount(labels)
        sums = np.bincount(labels, samples.real) + 1j * np.bincount(labels, samples.imag)
        means = np.where(counts >= _MIN_EQUIVALENT_PAIR_COUNT, sums / counts.clip(min=1), 0)
        squared_norm += float(np.sum(abs(samples - means[labels]) ** 2))
    return math.sqrt(squared_norm / sum(data.squared_norm for data in fields))


def _label_separations(setup: Setup) -> IntArray:
    """Return labels (T, R) that are equal for pairs that differ by a rotation about the origin."""
    antennas = [group.get_positions(setup.ndim) for group in (setup.transmitters, setup.receivers)]
    radii = [np.linalg.norm(positions, axis=1) for positions in antennas]
    if setup.ndim == 3 or any(np.ptp(values) > _RADIUS_TOLERANCE * values.max() for values in radii):
        return np.arange(math.prod(setup.shape[1:])).reshape(setup.shape[1:])
    transmitter_angles, receiver_angles = (
        np.degrees(np.arctan2(*positions.T[::-1])) for positions in antennas
    )
    separations = (receiver_angles - transmitter_angles[:, None]).round(_ANGLE_DECIMALS) % 360
    return np.unique(separations.round(_ANGLE_DECIMALS), return_inverse=True)[1]
