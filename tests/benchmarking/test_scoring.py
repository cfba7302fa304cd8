"""The benchmarks' metrics against their definitions, and the Fresnel targets' two ground truths."""

import numpy as np
import pytest
import torch

from invscat.benchmarking import fresnel_targets
from invscat.diagnostics.metrics import (
    compute_global_ssim,
    compute_norm_error,
    compute_psnr,
    compute_relative_rmse,
    compute_ssim,
)
from invscat.problem.phantoms import rasterize_balls


def compute_reference_ssim(image, true_image):
    """Return the SSIM with an 11 x 11 Gaussian window of standard deviation 1.5 and zero padding."""
    profile = torch.exp(-(torch.arange(-5.0, 6, dtype=torch.float64) ** 2) / (2 * 1.5**2))
    window = torch.outer(profile, profile) / profile.sum() ** 2

    def compute_local_mean(values):
        return torch.conv2d(values[None], window[None, None], padding=5)

    first = torch.tensor(image / true_image.max())
    second = torch.tensor(true_image / true_image.max())
    first_mean = compute_local_mean(first)
    second_mean = compute_local_mean(second)
    covariance = compute_local_mean(first * second) - first_mean * second_mean
    variance_sum = compute_local_mean(first**2 + second**2) - first_mean**2 - second_mean**2
    luminance = (2 * first_mean * second_mean + 1e-4) / (first_mean**2 + second_mean**2 + 1e-4)
    structure = (2 * covariance + 9e-4) / (variance_sum + 9e-4)
    return float((luminance * structure).mean())


def test_geneisp_metrics_follow_their_definitions():
    image, true_image = 1 + np.random.default_rng(0).random((2, 20, 24))
    assert compute_ssim(image, true_image) == pytest.approx(compute_reference_ssim(image, true_image))
    assert compute_psnr(true_image + true_image.max() / 10, true_image) == pytest.approx(20)
    assert compute_relative_rmse(1.1 * true_image, true_image) == pytest.approx(0.1)


def test_hybrid_input_metrics_follow_their_definitions():
    true_image = np.array([[1.0, 1.0], [1.0, 3.0]])
    assert compute_norm_error(true_image + 0.5, true_image) == pytest.approx(1 / 12**0.5)
    luminance = (2 * 1.5 * 3 + 4e-4) / (1.5**2 + 9 + 4e-4)
    structure = (3 + 36e-4) / (3.75 + 36e-4)
    assert compute_global_ssim(2 * true_image, true_image) == pytest.approx(luminance * structure)


def test_fitted_fresnel_geometry_differs_from_the_drawings_as_documented():
    nominal_images = fresnel_targets.create_ground_truths()[0].images
    errors = []
    for name, nominal_image in zip(fresnel_targets.TARGET_NAMES, nominal_images, strict=True):
        fitted_image = rasterize_balls(
            fresnel_targets.SCORING_GRID, fresnel_targets.FITTED_GEOMETRIES[name], samples=1
        )
        errors.append(compute_relative_rmse(fitted_image, nominal_image))
    assert np.mean(errors) == pytest.approx(0.142, abs=0.005)
