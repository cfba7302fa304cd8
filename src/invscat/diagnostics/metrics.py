"""Image quality metrics. Each compares a real `image` with the `truth` of the same shape."""

import numpy as np
import scipy.ndimage

from invscat.problem.array_types import BoolArray, FloatArray

# The window and constants of Wang et al., IEEE Transactions on Image Processing 13(4), 2004.
_SSIM_WINDOW_SIGMA = 1.5
_SSIM_WINDOW_RADIUS = 5
_SSIM_K1 = 0.01
_SSIM_K2 = 0.03
# Keeps a ratio finite for identical or constant images.
_MIN_VARIANCE = 1e-20
# A smaller relative difference from the background is rounding in single precision.
_MIN_OBJECT_CONTRAST = 1e-6


def compute_relative_rmse(image: FloatArray, truth: FloatArray) -> float:
    """Return the root mean square over the cells of (image - truth) / truth."""
    relative_error = (image - truth) / truth
    return float(np.sqrt(np.mean(relative_error**2)))


def compute_norm_error(image: FloatArray, truth: FloatArray) -> float:
    """Return ‖image - truth‖ / ‖truth‖, Eq. 27 of the hybrid-input U-Net paper (docs/papers.md)."""
    return float(np.linalg.norm(image - truth) / np.linalg.norm(truth))


def compute_psnr(image: FloatArray, truth: FloatArray) -> float:
    """Return the peak signal-to-noise ratio in dB, 10 log₁₀(max(truth)² / mean squared error)."""
    mean_squared_error = float(np.mean((image - truth) ** 2))
    return float(10 * np.log10(float(truth.max()) ** 2 / max(mean_squared_error, _MIN_VARIANCE)))


def compute_ssim(image: FloatArray, truth: FloatArray) -> float:
    """Return the mean structural similarity in Gaussian windows, with zero padding and range max(truth)."""
    scaled_image: FloatArray = image.astype(float) / truth.max()
    scaled_truth: FloatArray = truth.astype(float) / truth.max()
    image_mean = _compute_local_mean(scaled_image)
    truth_mean = _compute_local_mean(scaled_truth)
    mean_product = image_mean * truth_mean
    squared_mean_sum = image_mean**2 + truth_mean**2
    covariance = _compute_local_mean(scaled_image * scaled_truth) - mean_product
    variance_sum = _compute_local_mean(scaled_image**2 + scaled_truth**2) - squared_mean_sum
    luminance = (2 * mean_product + _SSIM_K1**2) / (squared_mean_sum + _SSIM_K1**2)
    contrast_structure = (2 * covariance + _SSIM_K2**2) / (variance_sum + _SSIM_K2**2)
    return float(np.mean(luminance * contrast_structure))


def compute_global_ssim(image: FloatArray, truth: FloatArray) -> float:
    """Return the structural similarity in one window over the whole image, with range max - min of `truth`.

    This is Eq. 28 of the hybrid-input U-Net paper (docs/papers.md).
    """
    data_range = float(np.ptp(truth))
    luminance_constant = (_SSIM_K1 * data_range) ** 2 + _MIN_VARIANCE
    contrast_constant = (_SSIM_K2 * data_range) ** 2 + _MIN_VARIANCE
    image_mean = float(image.mean())
    truth_mean = float(truth.mean())
    covariance = np.cov(image.ravel(), truth.ravel(), bias=True)
    squared_mean_sum = image_mean**2 + truth_mean**2
    luminance = (2 * image_mean * truth_mean + luminance_constant) / (squared_mean_sum + luminance_constant)
    contrast_structure = (2 * covariance[0, 1] + contrast_constant) / (covariance.trace() + contrast_constant)
    return float(luminance * contrast_structure)


def compute_iou(image: FloatArray, truth: FloatArray, threshold: float = 1.2) -> float:
    """Return the intersection over union of the cells above `threshold`; 1 if there are none."""
    image_mask = image > threshold
    truth_mask = truth > threshold
    union_count = np.count_nonzero(image_mask | truth_mask)
    if union_count == 0:
        return 1.0
    return float(np.count_nonzero(image_mask & truth_mask) / union_count)


def compute_object_mask(truth: FloatArray, background: float) -> BoolArray:
    """Return the cells that differ from `background`, dilated by one cell."""
    return scipy.ndimage.binary_dilation(abs(truth - background) > _MIN_OBJECT_CONTRAST * background)


def _compute_local_mean(values: FloatArray) -> FloatArray:
    return scipy.ndimage.gaussian_filter(
        values, _SSIM_WINDOW_SIGMA, radius=_SSIM_WINDOW_RADIUS, mode="constant"
    )
