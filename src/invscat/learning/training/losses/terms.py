"""The terms that the objectives share."""

from typing import Any

import torch
from torch import Tensor

from invscat.learning.models.estimator import Estimator
from invscat.learning.models.output_scaling import OutputScaling

# On a CPU, the loss costs as much as the network unless it is computed in chunks that fit the cache.
_CPU_CHUNK_VALUES = 2**16
# On a GPU, chunks only bound the memory.
_GPU_CHUNK_VALUES = 2**28
# Keeps the gradient of a norm finite at 0.
_MIN_ERROR_NORM = 1e-6
# Empirical: beyond e² ≈ 7 standard deviations, an error counts logarithmically, as an outlier.
_MAX_LOG_VARIANCE_RATIO = 4


class _RelativeRmse(torch.autograd.Function):
    """The forward pass also computes the gradient, while each chunk is in the cache."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, truth: Tensor, lower: Tensor, scaling: OutputScaling) -> Tensor:
        group_count = len(scaling.component_groups)
        reference_channels: list[int] | slice = slice(1)
        if group_count > 1:
            # The conductivity's error is relative to the first permittivity.
            reference_channels = [*range(group_count), *[0] * (scaling.channel_count - group_count)]
        # parameter + offset is proportional to the permittivity.
        offset = scaling.background_permittivity / scaling.permittivity_scale
        chunk_values = _CPU_CHUNK_VALUES if truth.device.type == "cpu" else _GPU_CHUNK_VALUES
        chunk_size = max(chunk_values // truth[0].numel(), 1)
        ctx.unscaled_gradient = torch.empty_like(images)
        chunks = (tensor.split(chunk_size) for tensor in (images, truth, ctx.unscaled_gradient))
        error_norms = []
        for image_chunk, truth_chunk, gradient_chunk in zip(*chunks, strict=True):
            estimate = image_chunk.to(truth.dtype)
            is_above_lower = torch.maximum(estimate, truth_chunk).sub_(lower).sign_()
            weights = is_above_lower.div_(truth_chunk[:, reference_channels] + offset)
            relative_errors = (estimate - truth_chunk).mul_(weights)
            error_norms.append(torch.linalg.vector_norm(relative_errors.flatten(1), dim=1))
            gradient_chunk.copy_(relative_errors.mul_(weights))
        ctx.error_norms = torch.cat(error_norms)
        ctx.sqrt_count = truth[0, :group_count].numel() ** 0.5
        return ctx.error_norms / ctx.sqrt_count

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor, None, None, None]:
        gradient = ctx.unscaled_gradient
        factors = output_gradient / (ctx.error_norms.clamp_min(_MIN_ERROR_NORM) * ctx.sqrt_count)
        return gradient * factors.view(-1, *[1] * (gradient.ndim - 1)).to(gradient), None, None, None


def compute_relative_rmse_loss(images: Tensor, truth: Tensor, estimator: Estimator) -> Tensor:
    """Return √mean(((ε - ε_true) / ε_true)²) of each scene (B,), for parameters (B, K, *cells).

    A value below the lower bound has no error where the truth is at that bound. Clamping the image would
    give the same there, but would leave the other cells below the bound without a gradient.
    """
    return _RelativeRmse.apply(images, truth, estimator.lower, estimator.scaling)


def compute_mean_power(values: Tensor) -> Tensor:
    """Return the mean of |values|² for complex values."""
    return 2 * torch.view_as_real(values).square().mean()


def compute_gaussian_nll(log_std: Tensor, squared_errors: Tensor) -> Tensor:
    """Return the mean negative log-likelihood log σ + e² / 2σ², continued linearly in log e² for outliers."""
    log_ratios = squared_errors.log() - 2 * log_std
    excess = (log_ratios - _MAX_LOG_VARIANCE_RATIO).relu()
    return (log_std + log_ratios.clamp_max(_MAX_LOG_VARIANCE_RATIO).exp() * (1 + excess) / 2).mean()
