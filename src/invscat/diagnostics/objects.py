"""The objects in the image of a material, and the peaks of an indicator."""

import numpy as np
from scipy import ndimage

from invscat.diagnostics.regions import Regions, compute_diameter
from invscat.diagnostics.segmentation import MAX_OBJECT_COUNT
from invscat.inversion.inverse_problem import InverseProblem
from invscat.problem.array_types import BoolArray, FloatArray
from invscat.problem.detected_object import DetectedObject
from invscat.problem.grid import Grid

# The side lobes of a ring's point spread function J₀² reach 0.16 of its peak, and add up between objects.
_PEAK_THRESHOLD_FRACTION = 0.5


def clip_intervals(problem: InverseProblem, regions: Regions, intervals: FloatArray) -> FloatArray:
    """Return the `intervals` (N, 2) of the regions' parameters, within the bounds of the material."""
    parameterization = problem.parameterization
    channels = regions.channels[1:, None]
    baselines = regions.select_channels(_compute_baselines(problem, regions))
    upper = parameterization.add_baseline(parameterization.upper).flatten(1).amax(dim=1).cpu().numpy()
    lower = parameterization.scaling.encode_values(parameterization.value_bounds[0])
    highest = np.maximum(upper[channels] - baselines, regions.select_channels(regions.values))
    return np.asarray(np.clip(intervals, lower[channels] - baselines, highest))


def list_objects(
    problem: InverseProblem, regions: Regions, intervals: FloatArray
) -> tuple[DetectedObject, ...]:
    """Return an object for each region, given the `intervals` (N, 2) of its parameter."""
    parameterization = problem.parameterization
    scaling = parameterization.scaling
    totals = regions.values + _compute_baselines(problem, regions)
    is_isotropic = parameterization.anisotropy == "none"
    objects = []
    for label, interval in enumerate(intervals, start=1):
        channel = regions.channels[label]
        material = np.clip(scaling.decode_parameters(totals[label]), *parameterization.value_bounds).tolist()
        changes = (regions.values[label] * scaling.scale).tolist()
        permittivity = material[channel]
        ends = permittivity - changes[channel] + interval * scaling.scale[channel]
        lowest, highest = np.clip(ends, *parameterization.value_bounds[:, channel]).tolist()
        mask = ndimage.binary_fill_holes(regions.labels == label)
        objects.append(
            DetectedObject(
                position=_compute_centroid(mask, problem.grid),
                size=_compute_size(mask, problem.grid),
                permittivity=permittivity,
                conductivity=material[-1],
                permittivity_interval=(min(lowest, permittivity), max(highest, permittivity)),
                permittivity_change=None if problem.baseline is None else changes[channel],
                conductivity_change=None if problem.baseline is None else changes[-1],
                component=None if is_isotropic else scaling.component_groups[channel],
            )
        )
    return tuple(objects)


def find_peaks(
    indicator: FloatArray, grid: Grid, threshold: float | None = None
) -> tuple[DetectedObject, ...]:
    """Return the peaks of `indicator` (*cells) above `threshold`, the highest first.

    A maximum belongs to a higher one unless the indicator falls under half its height between them.

    Args:
        threshold: in the unit of `indicator`; by default half its maximum.
    """
    if threshold is None:
        threshold = _PEAK_THRESHOLD_FRACTION * indicator.max()
    is_candidate = (indicator == ndimage.maximum_filter(indicator, 3)) & (indicator > max(threshold, 0))
    peaks: list[DetectedObject] = []
    while is_candidate.any() and len(peaks) < MAX_OBJECT_COUNT:
        cell = np.unravel_index(np.argmax(indicator * is_candidate), indicator.shape)
        height = float(indicator[cell])
        components, _ = ndimage.label(indicator >= height / 2)
        mask = components == components[cell]
        is_candidate &= ~mask
        if indicator[mask].max() == height:
            position = _compute_centroid(mask & (indicator == height), grid)
            peaks.append(DetectedObject(position=position, size=_compute_size(mask, grid), indicator=height))
    return tuple(peaks)


def _compute_baselines(problem: InverseProblem, regions: Regions) -> FloatArray:
    """Return each label's mean (N + 1, K) of the known scene's parameters, which are 0 without one."""
    if problem.baseline is None:
        return np.zeros_like(regions.values)
    return regions.compute_means(problem.baseline.double().cpu().numpy())


def _compute_centroid(mask: BoolArray, grid: Grid) -> tuple[float, ...]:
    """Return (x, y(, z)) in metres."""
    return tuple(float((mask * values).sum() / mask.sum()) for values in grid.get_coordinates())


def _compute_size(mask: BoolArray, grid: Grid) -> float:
    return float(grid.spacing * compute_diameter(np.array(mask.sum(), float), grid.ndim))
