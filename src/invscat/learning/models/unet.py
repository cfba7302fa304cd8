"""The U-Net that the baselines share, and the estimators that run it on a back-propagated image."""

from abc import abstractmethod
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d, max_pool3d, pad

from invscat.learning.models.estimator import Estimator, MaskedFields
from invscat.learning.models.layers import (
    MatrixConvolution,
    crop_images,
    get_weight_matrices,
    scale_initial_weights,
)
from invscat.learning.models.model_card import ModelCard


class _DoubleConvolution(nn.Module):
    """Two convolutions, each followed by batch normalisation and a ReLU."""

    def __init__(self, ndim: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            MatrixConvolution(ndim, count, out_channels, bias=False) for count in (in_channels, out_channels)
        )
        batch_norm = nn.BatchNorm2d if ndim == 2 else nn.BatchNorm3d
        self.norms = nn.ModuleList(batch_norm(out_channels) for _ in self.convolutions)

    def forward(self, maps: Tensor) -> Tensor:
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            maps = norm(_apply_channels_last(convolution, maps)).relu_()
        return maps


class UNet(nn.Module):
    """Maps images (B, in_channels, *cells) to (B, out_channels, *cells).

    The first level has `base_channels`, which double at each of `depth` downsampling steps.
    """

    def __init__(
        self, ndim: int, in_channels: int, out_channels: int, base_channels: int, depth: int
    ) -> None:
        super().__init__()
        widths = [base_channels * 2**level for level in range(depth + 1)]
        upsampled_widths = widths[-2::-1]
        self.down = nn.ModuleList(
            _DoubleConvolution(ndim, *pair) for pair in pairwise([in_channels, *widths])
        )
        self.narrow = nn.ModuleList(nn.Linear(2 * width, width) for width in upsampled_widths)
        self.up = nn.ModuleList(_DoubleConvolution(ndim, 2 * width, width) for width in upsampled_widths)
        self.out = scale_initial_weights(nn.Linear(base_channels, out_channels))

    def forward(self, images: Tensor) -> Tensor:
        image_shape = images.shape[2:]
        pool = max_pool2d if len(image_shape) == 2 else max_pool3d
        total_stride = 2 ** len(self.up)
        padding = [amount for size in reversed(image_shape) for amount in (0, -size % total_stride)]
        skip_maps = [self.down[0](pad(images, padding))]
        for block in self.down[1:]:
            skip_maps.append(block(pool(skip_maps[-1], 2)))
        maps = skip_maps.pop()
        for projection, block in zip(self.narrow, self.up, strict=True):
            maps = interpolate(_apply_channels_last(projection, maps), scale_factor=2)
            maps = block(torch.cat([maps, skip_maps.pop()], dim=1))
        return crop_images(_apply_channels_last(self.out, maps), image_shape)


def _apply_channels_last(layer: nn.Module, maps: Tensor) -> Tensor:
    """Apply a layer that expects (B, *cells, channels) to maps (B, channels, *cells)."""
    return layer(maps.movedim(1, -1)).movedim(-1, 1)


class ImageToImageEstimator(Estimator):
    """The base class of the estimators whose U-Nets refine an image that a linear method computes."""

    @abstractmethod
    def refine_image(self, initial_image: Tensor) -> Tensor:
        """Return the unclamped parameters (B, K, *cells) for the result of `compute_initial_image`."""

    @abstractmethod
    def _invert_fields(self, fields: Tensor, mask: Tensor) -> Tensor:
        """Return the networks' input (B, channels, *cells) for fields (B, T, R) and a real mask (T, R)."""

    def compute_initial_image(self, data: MaskedFields) -> Tensor:
        """Return the networks' input (B, channels, *cells), in single precision and without a gradient."""
        with torch.no_grad(), torch.autocast(data.fields.device.type, enabled=False):
            return self._invert_fields(data.fields[:, 0], data.mask[0].float())

    def estimate_parameters(self, data: MaskedFields, with_std: bool = True) -> tuple[Tensor, Tensor]:
        parameters = self.refine_image(self.compute_initial_image(data)).clamp(self.lower, self.upper)
        return parameters, self.estimate_heuristic_std(parameters if with_std else parameters[:0], self.grid)

    def get_weight_matrices(self, is_large_batch: bool) -> list[Tensor]:
        matrices = []
        for module in self.modules():
            if isinstance(module, UNet):
                matrices += get_weight_matrices(module.down, module.narrow, module.up)
        return matrices


class ResidualUNetEstimator(ImageToImageEstimator):
    """BPS, PGAN and Physics-Net: a U-Net predicts the correction to the back-propagated image."""

    def __init__(self, card: ModelCard) -> None:
        super().__init__(card)
        self._group_count = len(self.scaling.component_groups)
        self.network = UNet(
            card.setup.ndim,
            in_channels=2 * self._group_count,
            out_channels=self.scaling.channel_count,
            base_channels=card.architecture.channels,
            depth=card.architecture.depth,
        )

    def refine_image(self, initial_image: Tensor) -> Tensor:
        outputs = self.network(initial_image).float()
        permittivity = outputs[:, : self._group_count] + initial_image[:, : self._group_count]
        return torch.cat([permittivity, outputs[:, self._group_count :]], dim=1) * self.region_mask

    def _invert_fields(self, fields: Tensor, mask: Tensor) -> Tensor:
        """Return the real parts of the back-propagated permittivity channels, then the imaginary parts."""
        images = self.get_physics().back_propagate(fields, mask)[:, : self._group_count]
        return torch.cat([images.real, images.imag], dim=1)


class HybridUNetEstimator(ImageToImageEstimator):
    """The hybrid-input U-Net: a network for each channel, on its back-propagation times its indicator."""

    def __init__(self, card: ModelCard) -> None:
        super().__init__(card)
        architecture = card.architecture
        self.networks = nn.ModuleList(
            UNet(card.setup.ndim, 1, 1, architecture.channels, architecture.depth)
            for _ in range(self.scaling.channel_count)
        )

    def refine_image(self, initial_image: Tensor) -> Tensor:
        channels = initial_image.split(1, dim=1)
        outputs = [network(channel) for network, channel in zip(self.networks, channels, strict=True)]
        return torch.cat(outputs, dim=1).float() * self.region_mask

    def _invert_fields(self, fields: Tensor, mask: Tensor) -> Tensor:
        physics = self.get_physics()
        images = physics.back_propagate(fields, mask).real
        if self.card.architecture.indicator:
            return images * physics.compute_indicator(fields, mask)
        return images
