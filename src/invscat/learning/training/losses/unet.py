"""The losses of the U-Nets, which distinguish BPS, PGAN and Physics-Net."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import l1_loss, leaky_relu, mse_loss

from invscat.learning.models.layers import MatrixConvolution
from invscat.learning.models.unet import ImageToImageEstimator
from invscat.learning.training.batch import Batch
from invscat.learning.training.config import SamplingAndLossConfig
from invscat.learning.training.losses.terms import compute_mean_power, compute_relative_rmse_loss

# Relative to the image's mean squared error. Empirical: larger weights raise that error.
_PERCEPTUAL_WEIGHT = 0.1
_ADVERSARIAL_WEIGHT = 0.002
_CURRENT_WEIGHT = 0.5
# As in DCGAN's discriminator (Radford et al., 2016).
_LEAKY_RELU_SLOPE = 0.2


class _PatchDiscriminator(nn.Module):
    """Returns its hidden feature maps, and then a score for each patch: 1 for true and 0 for generated."""

    def __init__(self, ndim: int, in_channels: int, base_channels: int) -> None:
        super().__init__()
        widths = [in_channels, base_channels, 2 * base_channels, 4 * base_channels]
        self.stages = nn.ModuleList(MatrixConvolution(ndim, *pair, stride=2) for pair in pairwise(widths))
        self.out = nn.Linear(widths[-1], 1)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = images.movedim(1, -1)
        outputs = []
        for stage in self.stages:
            maps = leaky_relu(stage(maps), _LEAKY_RELU_SLOPE)
            outputs.append(maps)
        outputs.append(self.out(maps))
        return [output.float() for output in outputs]


class ImageToImageObjective(nn.Module):
    """The image's mean squared error, plus Physics-Net's current loss or PGAN's adversarial losses."""

    def __init__(self, estimator: ImageToImageEstimator, config: SamplingAndLossConfig) -> None:
        super().__init__()
        self.estimator = estimator
        self._loss_names = config.losses
        if "adversarial" in config.losses:
            self.discriminator = _PatchDiscriminator(
                estimator.grid.ndim, estimator.scaling.channel_count, estimator.card.architecture.channels
            )

    def forward(
        self, batch: Batch, completed_fraction: float, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Return the loss and the mean relative RMSE."""
        estimator = self.estimator
        truth = batch.parameters
        initial_images = torch.cat([estimator.compute_initial_image(group) for group in batch.groups])
        images = estimator.refine_image(initial_images)
        loss = mse_loss(images, truth)
        if "current" in self._loss_names:
            loss = loss + _CURRENT_WEIGHT * self._compute_current_loss(images, batch)
        if "adversarial" in self._loss_names:
            loss = loss + self._compute_adversarial_loss(images, truth)
        return loss, compute_relative_rmse_loss(images.detach(), truth, estimator).mean()

    def _compute_current_loss(self, images: Tensor, batch: Batch) -> Tensor:
        """Return the mean of |χ E_true - w_true|², in the unit of the parameters."""
        physics = self.estimator.get_physics()
        with torch.autocast(images.device.type, enabled=False):
            currents = batch.currents / physics.field_scale
            total_fields = physics.compute_total_field(currents, batch.transmitter_indices)
            residuals = physics.compute_contrast(images) * total_fields - currents
        return compute_mean_power(residuals) / physics.max_contrast**2

    def _compute_adversarial_loss(self, images: Tensor, truth: Tensor) -> Tensor:
        """Return the least-squares GAN losses of both networks, each with a gradient for its own alone."""
        *true_features, true_scores = self.discriminator(truth)
        generated_scores = self.discriminator(images.detach())[-1]
        frozen_weights = {name: weights.detach() for name, weights in self.discriminator.named_parameters()}
        *features, scores = functional_call(self.discriminator, frozen_weights, images)
        perceptual_loss = sum(
            l1_loss(maps, true_maps.detach()) for maps, true_maps in zip(features, true_features, strict=True)
        )
        discriminator_loss = (true_scores - 1).square().mean() + generated_scores.square().mean()
        generator_loss = (scores - 1).square().mean()
        return (
            discriminator_loss + _PERCEPTUAL_WEIGHT * perceptual_loss + _ADVERSARIAL_WEIGHT * generator_loss
        )
