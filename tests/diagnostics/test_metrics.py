"""The image metrics against hand-computed values and scikit-image."""

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from invscat.diagnostics import metrics

IMAGE, TRUTH = 1 + np.random.default_rng(0).random((2, 21, 21))


def test_relative_rmse_weights_cells_equally_and_norm_error_by_value():
    truth = np.array([3.0, 4.0])
    image = np.array([3.0, 5.0])
    assert metrics.compute_relative_rmse(image, truth) == pytest.approx(0.25 / np.sqrt(2))
    assert metrics.compute_norm_error(image, truth) == pytest.approx(0.2)


def test_psnr_matches_scikit_image():
    expected = peak_signal_noise_ratio(TRUTH, IMAGE, data_range=TRUTH.max())
    assert metrics.compute_psnr(IMAGE, TRUTH) == pytest.approx(expected)


def test_ssim_matches_scikit_image_on_zero_padded_images():
    # scikit-image omits a border of one window radius, which is then exactly the padding.
    expected = structural_similarity(
        np.pad(IMAGE, 5),
        np.pad(TRUTH, 5),
        data_range=TRUTH.max(),
        gaussian_weights=True,
        use_sample_covariance=False,
    )
    assert metrics.compute_ssim(IMAGE, TRUTH) == pytest.approx(expected)


def test_global_ssim_matches_scikit_image_with_one_window():
    expected = structural_similarity(
        IMAGE, TRUTH, data_range=np.ptp(TRUTH), win_size=21, use_sample_covariance=False
    )
    assert metrics.compute_global_ssim(IMAGE, TRUTH) == pytest.approx(expected)


def test_identical_constant_images_have_finite_scores():
    image = np.ones((8, 8))
    assert metrics.compute_ssim(image, image) == pytest.approx(1)
    assert metrics.compute_global_ssim(image, image) == pytest.approx(1)
    assert metrics.compute_iou(image, image) == 1
    assert np.isfinite(metrics.compute_psnr(image, image))


def test_iou_counts_cells_above_threshold():
    image = np.array([3, 3, 1, 1.0])
    truth = np.array([1, 3, 1.5, 1])
    assert metrics.compute_iou(image, truth) == pytest.approx(1 / 3)
    assert metrics.compute_iou(image, truth, threshold=2) == pytest.approx(1 / 2)


@pytest.mark.parametrize("permittivity", [1, 30])
def test_object_mask_includes_adjacent_cells(permittivity):
    truth = np.full((3, 4), 20.0)
    truth[1, 1] = permittivity
    expected = [[0, 1, 0, 0], [1, 1, 1, 0], [0, 1, 0, 0]]
    np.testing.assert_array_equal(metrics.compute_object_mask(truth, background=20), expected)
