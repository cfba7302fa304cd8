"""The shipped `digits-3d` model."""

import numpy as np

import invscat
from invscat.diagnostics.metrics import compute_iou
from invscat.learning.datasets import voxelization
from tests.cases import get_data_path


def test_extruded_digit_is_reconstructed_from_one_transmitter():
    rows, columns = np.indices((20, 16))
    digit_mask = (rows < 4) | (abs(columns - 15.5 + 0.55 * rows) < 2.3)
    truth = 1.0 + voxelization.fit_to_grid(voxelization.extrude_digit(digit_mask), (25, 25, 25))
    result = invscat.reconstruct(invscat.simulate(truth, "sphere1", noise=0.05), model="digits-3d")
    assert compute_iou(result.permittivity, truth) > 0.85
    assert (result.verdict, result.uncertainty.shape) == ("ambiguous", truth.shape)


def test_benchmark_reports_the_intersection_over_union():
    (row,) = invscat.benchmark(
        "digits-3d", ["digits-3d:network"], count=6, workers=1, mnist=get_data_path("mnist")
    )
    assert (row.scenes, row.transmitters, row.noise) == ("digits-3d", 1, 0.05)
    assert row.iou > 0.88
