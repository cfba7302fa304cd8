"""The metrics of one method on one set of scenes."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from invscat.benchmarking.case import Case
from invscat.diagnostics import metrics
from invscat.problem.array_types import FloatArray

# An image with a larger relative RMSE counts as wrong, and should not have the verdict "consistent".
_MAX_CORRECT_ERROR = 0.1
# For the intersection over union, a cell is occupied above this multiple of the background's permittivity.
_IOU_THRESHOLD_RATIO = 1.2
# The half-width of the coverage interval in standard deviations, which holds 95% of Gaussian errors.
_COVERAGE_DEVIATIONS = 2
# More would make the comparison picture illegible.
_GALLERY_SCENE_COUNT = 2

type Metric = Callable[[FloatArray, FloatArray], float]
"""Compares an image with the true image."""


class GroundTruth(NamedTuple):
    """True images (B, *cells), and the metrics that compare reconstructions with them.

    Attributes:
        averaged_images: the cell averages, if `images` holds the values at the cell centers.
        background: the background's relative permittivity.
    """

    name: str
    images: FloatArray
    averaged_images: FloatArray | None = None
    background: float = 1.0
    compute_error: Metric = metrics.compute_relative_rmse
    compute_ssim: Metric = metrics.compute_ssim


class Reconstructions(NamedTuple):
    """A method's images (B, *cells), its median time per scene, and any verdicts and standard deviations."""

    permittivity: FloatArray
    seconds: float
    verdicts: Sequence[str] = ()
    uncertainty: FloatArray | None = None

    @classmethod
    def concatenate(cls, batches: Sequence[Reconstructions]) -> Reconstructions:
        uncertainties = [batch.uncertainty for batch in batches if batch.uncertainty is not None]
        return cls(
            permittivity=np.concatenate([batch.permittivity for batch in batches]),
            seconds=float(np.median([batch.seconds for batch in batches])),
            verdicts=[verdict for batch in batches for verdict in batch.verdicts],
            uncertainty=np.concatenate(uncertainties) if len(uncertainties) == len(batches) else None,
        )


@dataclass(frozen=True)
class Row:
    """A row of the table. Metrics are means over the scenes, and `_se` marks their standard errors.

    Attributes:
        transmitters: None for all transmitters of measured targets, whose counts differ.
        noise: None if it differs from scene to scene.
        error: the relative RMSE.
        published: whether the values are quoted from a paper.
        count: the number of scenes.
        averaged_error: the error against cell averages, where the protocol's truth is point-sampled.
        seconds: the median time per scene.
        coverage: the fraction of object and edge cells whose error is at most twice `uncertainty`.
        wrong: the number of images whose error exceeds 0.1.
        wrong_consistent: the number of those whose verdict is "consistent".
        error_sd: like the other `_sd`, the standard deviation of the mean over draws of the noise.
        budget: how long the method trained or iterated.
        not_run: why the row has no metrics.
        iou: in 3D, the intersection over union of the cells above 1.2 times the background's permittivity.
        rates: of the protocol "verdict", by their titles: how many of how many.
        interval_width: of that protocol, the median width of `permittivity_interval` over the true value,
            for objects of a wavelength or more.
    """

    scenes: str
    transmitters: int | None
    noise: float | None
    method: str
    error: float | None = None
    ssim: float | None = None
    psnr: float | None = None
    published: bool = False
    count: int | None = None
    error_se: float | None = None
    ssim_se: float | None = None
    psnr_se: float | None = None
    averaged_error: float | None = None
    seconds: float | None = None
    coverage: float | None = None
    verdicts: dict[str, int] = field(default_factory=dict)
    wrong: int | None = None
    wrong_consistent: int | None = None
    error_sd: float | None = None
    ssim_sd: float | None = None
    psnr_sd: float | None = None
    budget: str | None = None
    not_run: str | None = None
    iou: float | None = None
    iou_se: float | None = None
    rates: dict[str, tuple[int, int]] = field(default_factory=dict)
    interval_width: float | None = None


@dataclass(frozen=True)
class Gallery:
    """The first true images of each case and each method's reconstructions of them, by title and label."""

    images: dict[str, dict[str, FloatArray]] = field(default_factory=dict)

    def add_images(
        self, case: Case, label: str, ground_truth: GroundTruth, reconstructions: Reconstructions
    ) -> None:
        title = case._replace(scenes=ground_truth.name).label
        if title not in self.images:
            self.images[title] = {"truth": ground_truth.images[:_GALLERY_SCENE_COUNT].copy()}
        self.images[title][label] = reconstructions.permittivity[:_GALLERY_SCENE_COUNT].copy()


def score_reconstructions(
    case: Case, label: str, ground_truth: GroundTruth, reconstructions: Reconstructions
) -> Row:
    """Return the row of `reconstructions`, which may cover only the first scenes of `ground_truth`."""
    images = reconstructions.permittivity
    verdicts = reconstructions.verdicts
    errors = _apply_metric(ground_truth.compute_error, images, ground_truth.images)
    ssims = _apply_metric(ground_truth.compute_ssim, images, ground_truth.images)
    psnrs = _apply_metric(metrics.compute_psnr, images, ground_truth.images)
    is_wrong = errors > _MAX_CORRECT_ERROR
    row = Row(
        scenes=ground_truth.name,
        transmitters=case.transmitter_count,
        noise=case.noise,
        method=label,
        error=float(errors.mean()),
        ssim=float(ssims.mean()),
        psnr=float(psnrs.mean()),
        count=len(errors),
        error_se=_compute_standard_error(errors),
        ssim_se=_compute_standard_error(ssims),
        psnr_se=_compute_standard_error(psnrs),
        seconds=reconstructions.seconds,
        coverage=_compute_coverage(ground_truth, reconstructions),
        verdicts=dict(Counter(verdicts).most_common()),
        wrong=int(is_wrong.sum()),
    )
    if verdicts:
        is_consistent = np.array(verdicts) == "consistent"
        row = replace(row, wrong_consistent=int(np.count_nonzero(is_wrong & is_consistent)))
    if ground_truth.averaged_images is not None:
        averaged_errors = _apply_metric(ground_truth.compute_error, images, ground_truth.averaged_images)
        row = replace(row, averaged_error=float(averaged_errors.mean()))
    if ground_truth.images[0].ndim == 3:
        compute_iou = partial(metrics.compute_iou, threshold=_IOU_THRESHOLD_RATIO * ground_truth.background)
        ious = _apply_metric(compute_iou, images, ground_truth.images)
        row = replace(row, iou=float(ious.mean()), iou_se=_compute_standard_error(ious))
    return row


def combine_noise_draws(rows: Sequence[Row]) -> Row:
    """Return the means over draws of the noise, with standard deviations in place of standard errors."""
    if len(rows) == 1:
        return rows[0]
    values = np.array([(row.error, row.ssim, row.psnr) for row in rows], float)
    error, ssim, psnr = values.mean(axis=0).tolist()
    error_sd, ssim_sd, psnr_sd = values.std(axis=0, ddof=1).tolist()
    row = replace(rows[0], error=error, ssim=ssim, psnr=psnr, error_se=None, ssim_se=None, psnr_se=None)
    return replace(row, error_sd=error_sd, ssim_sd=ssim_sd, psnr_sd=psnr_sd)


def _apply_metric(metric: Metric, images: FloatArray, true_images: FloatArray) -> FloatArray:
    pairs = zip(images, true_images[: len(images)], strict=True)
    return np.array([metric(image, true_image) for image, true_image in pairs])


def _compute_standard_error(values: FloatArray) -> float | None:
    if len(values) < 2:
        return None
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def _compute_coverage(ground_truth: GroundTruth, reconstructions: Reconstructions) -> float | None:
    if reconstructions.uncertainty is None:
        return None
    object_mask = np.array(
        [metrics.compute_object_mask(image, ground_truth.background) for image in ground_truth.images]
    )
    if not object_mask.any():
        return None
    errors = np.abs(reconstructions.permittivity - ground_truth.images)
    is_covered = errors <= _COVERAGE_DEVIATIONS * reconstructions.uncertainty
    return float(is_covered[object_mask].mean())
