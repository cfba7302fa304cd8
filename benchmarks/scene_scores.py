"""The scores of one reconstruction of a known scene."""

import time
from typing import NamedTuple

import numpy as np

import invscat
from benchmarks.common import compute_relative_error
from invscat.diagnostics.metrics import compute_object_mask, compute_relative_rmse


class SceneScores(NamedTuple):
    """`contrast_error` is ‖ε - ε_true‖ / ‖ε_true - ε_background‖.

    `coverage` is the share of the cells in and beside objects that lie within twice the uncertainty.
    """

    relative_rmse: float
    contrast_error: float
    coverage: float
    verdict: str
    cpu_seconds: float


def score_reconstruction(measurement, truth, method):
    """Reconstruct `measurement`, and compare its permittivity with the image `truth`."""
    start_time = time.process_time()
    result = invscat.reconstruct(measurement, **{"model" if method == "universal" else "method": method})
    cpu_seconds = time.process_time() - start_time
    background = measurement.setup.get_media()[0].permittivity
    truth = np.asarray(truth)
    is_covered = abs(result.permittivity - truth) <= 2 * result.uncertainty
    return SceneScores(
        relative_rmse=compute_relative_rmse(result.permittivity, truth),
        contrast_error=compute_relative_error(result.permittivity - background, truth - background),
        coverage=is_covered[compute_object_mask(truth, background)].mean(),
        verdict=result.verdict,
        cpu_seconds=cpu_seconds,
    )
