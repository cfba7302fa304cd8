"""The regions of synthetic images, and the peaks of synthetic indicators."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from invscat.diagnostics.objects import find_peaks
from invscat.diagnostics.regions import Regions
from invscat.diagnostics.segmentation import MAX_OBJECT_COUNT, segment_image
from invscat.problem.grid import Grid
from invscat.problem.phantoms import Ball, rasterize_balls

GRID = Grid((48, 64), 1 / 32, (0.0, 0.0))


def rasterize_contrast(balls):
    """Return the channels of permittivity and conductivity of blurred, lossless `balls`."""
    image = gaussian_filter(rasterize_balls(GRID, balls, background=0.0), 1.2)
    return np.array([image, np.zeros_like(image)])


def get_label(labels, x, y):
    rows, columns = GRID.get_cell_centers()
    return labels[abs(rows - y).argmin(), abs(columns - x).argmin()]


@pytest.mark.parametrize("seed", range(5))
def test_nested_and_touching_materials_are_separate_and_sorted(seed):
    rng = np.random.default_rng(seed)
    balls = [
        Ball((0.2, 0.0), 0.5, 0.5),
        Ball((0.3, 0.1), 0.2, 2.0),
        Ball((-0.5, 0.0), 0.2, rng.uniform(1, 1.5)),
    ]
    contrast = rasterize_contrast(balls) + 0.005 * rng.normal(size=(2, *GRID.shape))
    labels = segment_image(contrast)
    points = [(-0.9, 0.6), (0.3, 0.1), (-0.5, 0.0), (0.1, -0.3)]
    assert [get_label(labels, *point) for point in points] == [0, 1, 2, 3]
    assert labels.max() == 3
    assert (labels == 1).sum() * GRID.cell_volume == pytest.approx(np.pi * 0.2**2, rel=0.15)


@pytest.mark.parametrize(
    ("strong", "weak", "systematic_error", "expected_count"),
    [(1.0, 0.08, 0.0, 1), (1.0, 0.2, 0.0, 2), (1.0, 0.2, 0.3, 1), (1e4, 0.45, 0.0, 2), (1e-9, 1e-9, 0.0, 0)],
)
def test_weak_region_is_clutter_unless_it_exceeds_the_errors(strong, weak, systematic_error, expected_count):
    contrast = rasterize_contrast([Ball((-0.5, 0.0), 0.2, strong), Ball((0.5, 0.0), 0.3, weak)])
    assert segment_image(contrast, systematic_error).max() == expected_count


@pytest.mark.parametrize(("strong", "expected_count"), [(2.0, 2), (0.7, 3)])
def test_patch_in_a_weak_object_is_clutter_if_a_strong_one_can_cause_it(strong, expected_count):
    balls = [Ball((0.3, 0.0), 0.6, 0.42), Ball((0.3, 0.0), 0.25, 0.28), Ball((-0.7, 0.0), 0.2, strong)]
    assert segment_image(rasterize_contrast(balls)).max() == expected_count


def test_metals_are_one_object_if_a_thin_wall_connects_them():
    labels = np.zeros(GRID.shape, int)
    labels[10:14, 5:30] = 1
    labels[30:34, 5:30] = 3
    labels[10:14, 40:50] = 2
    labels[30:34, 40:50] = 4
    contrast = np.array([[0, 0, 0, 0, 3], [0, 160, 120, 90, 0]], float)[:, labels]
    contrast[1, 14:30, [5, 40]] = 20
    joined = Regions(contrast, labels, length_scale=14).join_conductors()
    assert joined.labels[[12, 32, 12, 32, 0], [10, 10, 45, 45, 0]].tolist() == [1, 1, 2, 3, 0]


def test_object_count_is_limited():
    contrast = np.zeros((2, *GRID.shape))
    contrast[0, 2::6, 2::6] = 1
    assert segment_image(contrast).max() == MAX_OBJECT_COUNT


def test_peaks_have_their_position_height_and_width():
    x, y = GRID.get_coordinates()
    indicator = sum(
        height * np.exp(-((x - center[0]) ** 2 + (y - center[1]) ** 2) / (2 * 0.1**2))
        for height, center in [(0.3, (0.5, 0.25)), (0.9, (-0.4, -0.2)), (0.1, (0.5, -0.5))]
    )
    assert len(find_peaks(indicator, GRID)) == 1
    assert find_peaks(indicator, GRID, threshold=1.0) == ()
    strong, weak = find_peaks(indicator, GRID, threshold=0.2)
    assert strong.position == pytest.approx((-0.4, -0.2), abs=GRID.spacing)
    assert weak["position"] == pytest.approx((0.5, 0.25), abs=GRID.spacing)
    assert [strong.indicator, weak.indicator] == pytest.approx([0.9, 0.3], rel=0.03)
    assert strong.size == pytest.approx(0.1 * np.sqrt(8 * np.log(2)), rel=0.05)
    assert set(strong) == {"position", "size", "indicator"}
