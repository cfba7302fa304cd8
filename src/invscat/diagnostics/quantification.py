"""The numbers that a lab quotes from an evaluated image: its objects, its resolution and its uncertainty."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from invscat.diagnostics.assumptions import BACKGROUND_STD, has_unverified_background, list_assumptions
from invscat.diagnostics.image_fit import SimulatedFields
from invscat.diagnostics.intervals import STD_COUNT, compute_cell_variances, compute_intervals
from invscat.diagnostics.objects import clip_intervals, list_objects
from invscat.diagnostics.region_fit import RegionFitter
from invscat.diagnostics.regions import Regions, find_regions
from invscat.diagnostics.resolution_analysis import compute_resolution, get_jacobians
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.method import Estimate
from invscat.problem.array_types import FloatArray
from invscat.problem.measurement import Measurement
from invscat.problem.result import Report

# A rival's contrast is itself known to about a tenth.
_RIVAL_MARGINS = np.array([0.9, 1.1])


class Quantification(NamedTuple):
    """A report with its objects, and the standard deviation (*cells) of the least certain permittivity."""

    report: Report
    uncertainty: Tensor


def quantify_estimate(
    problem: InverseProblem,
    estimate: Estimate,
    report: Report,
    simulated: SimulatedFields,
    measurements: Sequence[Measurement],
    rivals: Sequence[Tensor] = (),
) -> Quantification:
    """Return `report` with the objects, resolution and assumptions of `estimate`, and its uncertainty.

    An image that does not explain the data has no resolution, and its intervals are the material's bounds.

    Args:
        simulated: the fields of the image.
        rivals: the parameters of other images that explain the data as well.
    """
    regions = find_regions(problem, estimate.parameters)
    intervals = np.tile([-np.inf, np.inf], (regions.count, 1))
    if report.resolved is not None and regions.count:
        fitter = RegionFitter(problem, get_jacobians(problem, estimate), simulated, measurements)
        fit = fitter.fit_regions(regions)
        regions = fit.regions
        intervals = compute_intervals(problem, fit, report.resolved)
        report = replace(report, resolution=compute_resolution(problem, report.resolved))
    rival_contrasts = [rival.double().cpu().numpy() for rival in rivals]
    intervals = _widen_intervals(problem, regions, intervals, rival_contrasts, measurements)
    intervals = clip_intervals(problem, regions, intervals)
    report = replace(
        report, objects=list_objects(problem, regions, intervals), assumptions=list_assumptions(measurements)
    )
    if estimate.uncertainty is not None:
        return Quantification(report, estimate.uncertainty)

    parameterization = problem.parameterization
    stds = np.sqrt(compute_cell_variances(regions, intervals, report.resolved or 0))
    for contrast in rival_contrasts:
        stds = np.maximum(stds, abs(contrast - regions.contrast)[:-1])
    uncertainty = parameterization.backend.to_real(
        (stds.T * parameterization.scaling.scale[:-1]).T.max(axis=0)
    )
    return Quantification(report, uncertainty * parameterization.region_mask)


def _widen_intervals(
    problem: InverseProblem,
    regions: Regions,
    intervals: FloatArray,
    rival_contrasts: Sequence[FloatArray],
    measurements: Sequence[Measurement],
) -> FloatArray:
    """Return `intervals` (N, 2) that also hold the image's and the rivals' values, under any background."""
    values = regions.select_channels(regions.values)
    rival_values = [
        _RIVAL_MARGINS * regions.select_channels(regions.compute_means(item)) for item in rival_contrasts
    ]
    errors = np.column_stack([intervals, values, *rival_values]) - values
    background_errors = np.zeros_like(values)
    if any(map(has_unverified_background, measurements)):
        # The data give ε / ε_background, so ε has the relative error of the background.
        scaling = problem.parameterization.scaling
        offsets = (scaling.background / scaling.scale)[regions.channels[1:], None]
        background_errors = STD_COUNT * BACKGROUND_STD * (values + offsets)
    extents = np.column_stack([errors.min(axis=1), errors.max(axis=1)])
    return np.asarray(values + np.hypot(extents, background_errors) * [-1, 1])
