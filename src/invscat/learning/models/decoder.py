"""From encoded fields to an image: a dense backbone, then convolutions on a coarse grid of patches."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm, silu

from invscat.learning.models.layers import (
    MatrixConvolution,
    crop_images,
    get_weight_matrices,
    scale_initial_weights,
)
from invscat.learning.models.model_card import Architecture
from invscat.learning.models.pca_encoder import EXTRA_FEATURE_COUNT, EncodedFields
from invscat.linalg.kronecker import build_lagrange_matrix

# These constants are empirical, and every trained model depends on them.
# Image cells along the side of a patch. Larger patches make the convolutions cheaper and less local.
_PATCH_SIZE = 4
# The backbone's own image has half the resolution.
_COARSE_PATCH_SIZE = _PATCH_SIZE // 2
# Small factors start training near an empty image.
_COARSE_IMAGE_FACTOR = 0.1
_MAP_WEIGHT_FACTOR = 0.1
_SEPARABLE_FACTOR = 0.03
# Below this relative amplitude the image is proportional to the fields, as in the Born approximation.
_LINEAR_AMPLITUDE = 0.4
_RMS_NORM_EPSILON = 1e-6
# The head for the standard deviation: its size, and the scale and floor of the image that it reads.
_STD_CHANNEL_COUNT = 32
_STD_INPUT_FACTOR = 3
_MIN_STD_INPUT = -0.2
# Its output starts near e⁻³, a typical error, and is bounded to keep the likelihood's gradient finite.
_LOG_STD_OFFSET = -3
_MAX_LOG_STD = 1


class DecoderOutput(NamedTuple):
    """Images (B, K, *cells), log standard deviations of the first scenes, and features (B, width)."""

    images: Tensor
    log_std: Tensor
    backbone_features: Tensor


class _DenseBlock(nn.Module):
    """A residual block with a gated linear unit (SwiGLU), which starts as the identity plus a bias."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        nn.init.zeros_(self.out.weight)

    def forward(self, features: Tensor) -> Tensor:
        normalized = rms_norm(features, features.shape[-1:], eps=_RMS_NORM_EPSILON)
        return features + self.out(silu(self.gate(normalized)) * self.value(normalized))


class _ConvolutionBlock(nn.Module):
    """A residual block: a convolution to twice the channels, a ReLU and a pointwise projection."""

    def __init__(self, ndim: int, channel_count: int) -> None:
        super().__init__()
        self.wide = MatrixConvolution(ndim, channel_count, 2 * channel_count)
        self.out = nn.Linear(2 * channel_count, channel_count)
        nn.init.zeros_(self.out.weight)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.out(self.wide(maps).relu())


class _SeparableTerms(nn.Module):
    """Σ_r a_r(z) b_r(y) c_r(x) for each channel, with factors that are linear in the backbone's features.

    A plate or a bar along the axes is one term at the full resolution, however thin it is.
    """

    def __init__(self, width: int, image_shape: Sequence[int], channel_count: int, rank: int) -> None:
        super().__init__()
        self._image_shape = list(image_shape)
        self._factor_shape = (channel_count, rank, sum(image_shape))
        self.to_factors = nn.Linear(width, math.prod(self._factor_shape))

    def forward(self, features: Tensor) -> Tensor:
        """Return images (B, K, *cells) for features (B, width)."""
        normalized = rms_norm(features, features.shape[-1:], eps=_RMS_NORM_EPSILON)
        factors = self.to_factors(normalized).unflatten(1, self._factor_shape)
        first, product, *others = factors.split(self._image_shape, dim=-1)
        for factor in others:
            product = (product[..., None] * factor[..., None, :]).flatten(-2)
        return ((_SEPARABLE_FACTOR * first).mT @ product).unflatten(-1, self._image_shape[1:])


class ImageDecoder(nn.Module):
    """Maps encoded fields to images (B, K, *cells) and, if `has_std`, to their log standard deviations.

    The backbone (`first`, `trunk`, `to_maps`) predicts an image at half the resolution, which learned
    matrices (`enlargers`) upsample along each axis. Convolutions (`decoder`) add the finer detail. The
    layers named `spread` predict the standard deviation. These names are the keys in a model file.
    """

    def __init__(
        self, architecture: Architecture, image_shape: Sequence[int], channel_count: int, has_std: bool
    ) -> None:
        super().__init__()
        ndim = len(image_shape)
        width = architecture.width
        self._image_shape = tuple(image_shape)
        self._patch_counts = tuple(math.ceil(size / _PATCH_SIZE) for size in image_shape)
        self._coarse_value_count = channel_count * _COARSE_PATCH_SIZE**ndim
        patch_value_count = channel_count * _PATCH_SIZE**ndim
        map_count = self._coarse_value_count + architecture.maps
        self.first = nn.Linear(architecture.components + EXTRA_FEATURE_COUNT, width)
        self.trunk = nn.Sequential(*(_DenseBlock(width) for _ in range(architecture.depth)))
        self.to_maps = nn.Linear(width, map_count * math.prod(self._patch_counts))
        scale_initial_weights(self.to_maps, _MAP_WEIGHT_FACTOR)
        self.enlargers = nn.ParameterList(_build_upsampling_matrix(count) for count in self._patch_counts)
        self.decoder = nn.Sequential()
        if architecture.channels:
            channels = architecture.channels
            self.decoder.append(MatrixConvolution(ndim, map_count, channels))
            self.decoder.extend(_ConvolutionBlock(ndim, channels) for _ in range(architecture.blocks))
            self.decoder.append(scale_initial_weights(nn.Linear(channels, patch_value_count)))
        self.separable = None
        if architecture.rank:
            padded_shape = [_PATCH_SIZE * count for count in self._patch_counts]
            self.separable = _SeparableTerms(width, padded_shape, channel_count, architecture.rank)
        if has_std:
            self.spread_in = MatrixConvolution(ndim, patch_value_count, _STD_CHANNEL_COUNT)
            self.spread_shift = nn.Linear(width + EXTRA_FEATURE_COUNT, _STD_CHANNEL_COUNT)
            self.to_spread = nn.Sequential(
                nn.ReLU(),
                nn.Linear(_STD_CHANNEL_COUNT, _STD_CHANNEL_COUNT),
                nn.ReLU(),
                nn.Linear(_STD_CHANNEL_COUNT, patch_value_count),
            )

    def get_weight_matrices(self, include_backbone: bool) -> list[Tensor]:
        """Return the convolutions' hidden matrices and optionally the backbone's, which are far larger."""
        backbone = [self.first, self.trunk, self.to_maps] if include_backbone else []
        return get_weight_matrices(self.decoder[:-1], *backbone)

    def forward(self, encoded: EncodedFields, std_count: int = 0) -> DecoderOutput:
        """Decode all scenes, with standard deviations for the first `std_count` of them."""
        features = self.trunk(self.first(encoded.features).float())
        maps = self.to_maps(features).unflatten(1, (*self._patch_counts, -1))
        gain = torch.tanh(encoded.amplitude / _LINEAR_AMPLITUDE).view(-1, *[1] * (maps.ndim - 1))
        gain = gain.to(maps.dtype)
        coarse_images = _assemble_patches(maps[..., : self._coarse_value_count], _COARSE_PATCH_SIZE)
        padded = coarse_images * (_COARSE_IMAGE_FACTOR * gain)
        for matrix in self.enlargers:
            padded = padded.movedim(2, -1) @ matrix.T
        if self.decoder:
            padded = padded.addcmul(_assemble_patches(self.decoder(maps), _PATCH_SIZE), gain)
        if self.separable is not None:
            padded = padded.addcmul(self.separable(features), gain)
        images = crop_images(padded, self._image_shape)
        if not std_count:
            return DecoderOutput(images, images[:0], features)
        normalized = rms_norm(features[:std_count], features.shape[-1:])
        scene_features = torch.cat([normalized, encoded.features[:std_count, -EXTRA_FEATURE_COUNT:]], dim=1)
        # Detached, so that the likelihood loss does not cost the image any accuracy.
        log_std = self._predict_log_std(
            padded[:std_count].detach(), scene_features.detach(), gain[:std_count]
        )
        return DecoderOutput(images, log_std, features)

    def _predict_log_std(self, padded_images: Tensor, scene_features: Tensor, gain: Tensor) -> Tensor:
        inputs = _STD_INPUT_FACTOR * (padded_images / gain).clamp_min(_MIN_STD_INPUT)
        local_features = self.spread_in(_split_into_patches(inputs, _PATCH_SIZE))
        scene_bias = self.spread_shift(scene_features).view(*gain.shape[:-1], -1)
        padded = _assemble_patches(self.to_spread(local_features + scene_bias), _PATCH_SIZE)
        outputs = crop_images(padded, self._image_shape).float()
        return (outputs + _LOG_STD_OFFSET).clamp_max(_MAX_LOG_STD) + gain.log()


def _build_upsampling_matrix(patch_count: int) -> Tensor:
    """Return the matrix of cubic interpolation from the coarse image to twice its cells, along one axis."""
    coarse_size = _COARSE_PATCH_SIZE * patch_count
    cell_centers = (np.arange(2 * coarse_size) + 0.5) / 2 - 0.5
    matrix = build_lagrange_matrix(coarse_size, cell_centers.clip(0, coarse_size - 1), order=4)
    return torch.from_numpy(matrix).float()


def _assemble_patches(patches: Tensor, patch_size: int) -> Tensor:
    """Rearrange patches (B, *patch counts, K patch_size^ndim) into images (B, K, *cells): a pixel shuffle."""
    ndim = patches.ndim - 2
    interleaved_axes = [axis for outer in range(1, ndim + 1) for axis in (outer, ndim + 1 + outer)]
    blocks = patches.unflatten(-1, (-1, *[patch_size] * ndim)).permute(0, ndim + 1, *interleaved_axes)
    return blocks.reshape(len(patches), -1, *(patch_size * count for count in patches.shape[1:-1]))


def _split_into_patches(images: Tensor, patch_size: int) -> Tensor:
    """The inverse of `_assemble_patches`."""
    ndim = images.ndim - 2
    split_sizes = [size for length in images.shape[2:] for size in (length // patch_size, patch_size)]
    blocks = images.reshape(*images.shape[:2], *split_sizes)
    outer_axes = range(2, 2 * ndim + 2, 2)
    inner_axes = range(3, 2 * ndim + 2, 2)
    return blocks.permute(0, *outer_axes, 1, *inner_axes).flatten(ndim + 1)
