"""A linearised fit of uniform regions to the data, with their outlines and the rig's errors unknown too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from invscat.diagnostics.assumptions import compute_rig_errors
from invscat.diagnostics.fisher_information import compute_fisher_information
from invscat.diagnostics.image_fit import SimulatedFields
from invscat.diagnostics.regions import Regions
from invscat.diagnostics.resolution_analysis import compute_channel_responses
from invscat.diagnostics.segmentation import compute_gradient
from invscat.inversion.inverse_problem import InverseProblem
from invscat.inversion.jacobian import Jacobian
from invscat.physics.resampling import restrict_contrast
from invscat.problem.array_types import BoolArray, FloatArray
from invscat.problem.measurement import Measurement

# Wide priors, which only keep the fit regular: on a value relative to the largest, on the relative change of
# a volume, and on a shift in length scales.
_RELATIVE_PRIOR_STD = 3.0
_SHIFT_PRIOR_STD = 0.25
# Uniform regions fit worse than the image by Δχ², because their shapes are not exact. That error is taken
# to spread over this many unknowns like those that are fitted. Empirical.
_SHAPE_ERROR_DIMENSION = 30
# In standard deviations. Empirical: clutter is selected for fitting the noise, so it often exceeds 2.
_MIN_SIGNIFICANCE = 4.0
# The fit is repeated at the fitted volumes if one changes by more than this fraction. A linear step is
# trusted within these ratios.
_MAX_LINEAR_VOLUME_CHANGE = 0.15
_VOLUME_RATIO_RANGE = (0.5, 1.5)
# In cells. It rounds the staircase of an outline.
_OUTLINE_SMOOTHING_STD = 0.7


class RegionFit(NamedTuple):
    """The Gaussian posterior of P = K + 1 + ndim unknowns for each of N regions.

    They are the changes of the K values, the relative change of the volume, and the shifts in cells.

    Attributes:
        values, volumes: (N + 1, K) and (N + 1,) in cells, from which the changes count.
        mean, covariance: (N, P) and (N, P, N, P).
    """

    regions: Regions
    values: FloatArray
    volumes: FloatArray
    mean: FloatArray
    covariance: FloatArray

    @property
    def steps(self) -> FloatArray:
        """(N, K), the difference of each region's values from those of its neighbour."""
        return _compute_steps(self.regions, self.values)

    @property
    def inverse_steps(self) -> FloatArray:
        """(N, K), step / |step|², whose product with a change gives the relative change; 0 for no step."""
        squared_norms = np.vecdot(self.steps, self.steps, keepdims=True)
        return np.asarray(self.steps / np.maximum(squared_norms, np.finfo(float).tiny))

    def compute_significance(self, index: int) -> float:
        """Return by how many standard deviations region `index` (from 0) differs from its neighbour."""
        region_count, unknown_count = self.mean.shape
        channel_count = self.values.shape[1]
        selection = np.zeros((unknown_count, region_count, unknown_count))
        selection[:, index] = np.eye(unknown_count)
        if neighbor := self.regions.neighbors[index + 1]:
            selection[:channel_count, neighbor - 1, :channel_count] -= np.eye(channel_count)
        difference = np.tensordot(selection, self.mean)
        difference[:channel_count] += self.steps[index]
        precision = np.linalg.inv(
            np.tensordot(np.tensordot(selection, self.covariance), selection, ((1, 2), (1, 2)))
        )
        # The outline is held fixed, since a region of no contrast has none.
        gradient = (precision @ difference)[:channel_count]
        return math.sqrt(abs(gradient @ np.linalg.solve(precision[:channel_count, :channel_count], gradient)))


@dataclass(frozen=True, eq=False)
class RegionFitter:
    """The data of `problem`, with the `jacobians` and the `simulated` fields of its image."""

    problem: InverseProblem
    jacobians: Sequence[Jacobian]
    simulated: SimulatedFields
    measurements: Sequence[Measurement]

    def fit_regions(self, regions: Regions) -> RegionFit:
        """Return the fit of those of `regions`, at least one, that the data need."""
        fit = self._solve_step(regions, regions.values, regions.cell_counts)
        significances = np.array([fit.compute_significance(index) for index in range(regions.count)])
        is_clutter = significances < min(_MIN_SIGNIFICANCE, significances.max())
        if is_clutter.any():
            regions = regions.remove_labels(np.r_[False, is_clutter])
            fit = self._solve_step(regions, regions.values, regions.cell_counts)

        # The data are linear in the moments ∫χ and ∫χ r² of a small region, and not in its value and volume.
        steps = fit.steps
        value_changes, volume_changes = fit.mean[:, : steps.shape[1]], fit.mean[:, steps.shape[1]]
        relative_changes = np.vecdot(fit.inverse_steps, value_changes)
        integral_ratios = np.clip(1 + volume_changes + relative_changes, *_VOLUME_RATIO_RANGE)
        volume_ratios = np.clip(1 + volume_changes / integral_ratios, *_VOLUME_RATIO_RANGE)
        if abs(volume_ratios - 1).max() < _MAX_LINEAR_VOLUME_CHANGE:
            return fit
        values = fit.values.copy()
        values[1:] += steps * (integral_ratios / volume_ratios - 1)[:, None]
        return self._solve_step(regions, values, fit.volumes * np.r_[1, volume_ratios])

    def _solve_step(self, regions: Regions, values: FloatArray, volumes: FloatArray) -> RegionFit:
        """Return the linear fit about regions of `values`, whose outlines are moved to enclose `volumes`."""
        backend = self.problem.parameterization.backend
        steps = _compute_steps(regions, values)
        remainder = regions.contrast - values.T[:, regions.labels]
        patterns = []
        for label, step in enumerate(steps, start=1):
            mask = regions.labels == label
            shapes = _create_shape_patterns(mask, volumes[label])
            remainder -= np.multiply.outer(step, shapes[0] - mask)
            patterns.append(backend.to_real(shapes))
        all_patterns = torch.cat([backend.to_real(remainder), *patterns])
        parts = [self._compute_information(jacobian, all_patterns, steps) for jacobian in self.jacobians]
        information = np.sum([matrix for matrix, _ in parts], axis=0)
        image_chi_square = sum(chi_square for _, chi_square in parts)

        prior_std = np.full((regions.count, steps.shape[1] + 1 + regions.labels.ndim), _RELATIVE_PRIOR_STD)
        prior_std[:, : steps.shape[1]] *= abs(values).max()
        prior_std[:, -regions.labels.ndim :] = _SHIFT_PRIOR_STD * regions.length_scale
        # The errors of the rig come last, in units of their standard deviations.
        prior_precision = np.ones(len(information) - 1)
        prior_precision[: prior_std.size] = prior_std.ravel() ** -2
        covariance = np.linalg.inv(information[1:, 1:] + np.diag(prior_precision))
        mean = covariance @ information[0, 1:]
        excess_chi_square = max(information[0, 0] - mean @ information[0, 1:] - image_chi_square, 0)
        covariance *= 1 + excess_chi_square / _SHAPE_ERROR_DIMENSION
        return RegionFit(
            regions,
            values,
            volumes,
            mean[: prior_std.size].reshape(prior_std.shape),
            covariance[: prior_std.size, : prior_std.size].reshape(prior_std.shape * 2),
        )

    def _compute_information(
        self, jacobian: Jacobian, patterns: Tensor, steps: FloatArray
    ) -> tuple[FloatArray, float]:
        """Return the Gram matrix of one frequency's whitened residual and derivatives, and the image's χ².

        Args:
            patterns: (K + N (2 + ndim), *cells): the image minus the regions, then each region's patterns.
        """
        data = jacobian.data
        parameterization = self.problem.parameterization
        backend = parameterization.backend
        region_count, channel_count = steps.shape
        restricted = restrict_contrast(patterns, self.problem.grid, jacobian.grid)
        responses = compute_channel_responses(
            jacobian, parameterization, restricted.__getitem__, len(patterns)
        )
        region_responses = responses[:, channel_count:].unflatten(1, (region_count, -1)).movedim(1, 0)
        shape_responses = torch.einsum("nk,nkps->nps", backend.to_complex(steps), region_responses[:, :, 1:])
        derivatives = torch.cat([region_responses[:, :, 0], shape_responses], dim=1).flatten(0, 1)

        whitening = data.weights / math.sqrt(data.compute_variance() / 2)
        is_measured = data.mask.bool()
        fields = (whitening * backend.to_complex(self.simulated[data]))[is_measured]
        image_residual = (whitening * data.measured)[is_measured] - fields
        residual = image_residual + torch.einsum("kks->s", responses[:, :channel_count])
        rig_errors = backend.to_complex(compute_rig_errors(data, self.measurements[data.measurement_index]))
        rows = torch.cat([residual[None], derivatives, rig_errors[:, None] * fields])
        # A small region's derivatives by value and by volume are too collinear for single precision.
        information = compute_fisher_information(rows.to(torch.complex128))
        return information.cpu().numpy(), float(torch.linalg.vector_norm(image_residual)) ** 2


def _compute_steps(regions: Regions, values: FloatArray) -> FloatArray:
    return np.asarray(values - values[regions.neighbors])[1:]


def _create_shape_patterns(mask: BoolArray, volume: float) -> FloatArray:
    """Return (2 + ndim, *cells): `mask` resized to `volume` cells, its derivative by ln V, its gradient."""
    depths = np.where(mask, ndimage.distance_transform_edt(mask), 1 - ndimage.distance_transform_edt(~mask))
    depths = ndimage.gaussian_filter(depths, _OUTLINE_SMOOTHING_STD)
    outside_count = max(mask.size - math.ceil(volume), 0)
    depths -= np.partition(depths, outside_count, axis=None)[outside_count]
    resized = np.clip(depths + 0.5, 0, 1)
    outline = np.clip(1 - abs(depths), 0, 1)
    return np.array(
        [resized, outline * resized.sum() / outline.sum(), *compute_gradient(resized[None])[:, 0]]
    )
