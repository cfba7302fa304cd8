"""The U-Net that maps the features of a Gauss-Newton step to the prior of the next."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from invscat.learning.models.layers import (
    MatrixConvolution,
    crop_images,
    get_weight_matrices,
    scale_initial_weights,
)
from invscat.learning.models.universal.features import (
    FLAT_UPDATE,
    IMAGE_COUNT,
    MEAN,
    SCALAR_COUNT,
    UPDATE,
    GaussianPrior,
)

SYMMETRY_COUNT = 8
# The channels at 1/2, 1/4 and 1/8 of the image's resolution, relative to the first.
_CHANNEL_RATIOS = (1, 1.75, 2.5)
_SIDE_MULTIPLE = 8
_CELLS_PER_BLOCK = 4
_EMBEDDING_WIDTH = 96
# Two additive terms, two logarithms of a standard deviation and three gates.
_OUTPUT_SIZES = (2, 2, 1, 1, 1)
# Empirical: small initial branches and corrections keep the first iterations near plain Gauss-Newton.
_BRANCH_SCALE = 0.5
_CORRECTION_SCALE = 0.3
# Of the standard deviation over the amplitude: the initial logarithm, and its range.
_INITIAL_LOG_STD = -2.5
_LOG_STD_RANGE = (-6.0, 1.0)


class PriorNetwork(nn.Module):
    """Fully convolutional. The scalars modulate every block.

    Args:
        channels: of the first level.
        blocks: the residual blocks of each level, in the encoder and again in the decoder.
    """

    def __init__(self, channels: int, blocks: int) -> None:
        super().__init__()
        widths = [round(channels * ratio) for ratio in _CHANNEL_RATIOS]
        self.embedding = nn.Sequential(
            nn.Linear(SCALAR_COUNT, _EMBEDDING_WIDTH),
            nn.SiLU(),
            nn.Linear(_EMBEDDING_WIDTH, _EMBEDDING_WIDTH),
            nn.SiLU(),
        )
        self.stem = nn.Linear(_CELLS_PER_BLOCK * IMAGE_COUNT, channels)
        self.encoder = nn.ModuleList(_BlockSequence(width, blocks) for width in widths[:-1])
        self.decoder = nn.ModuleList(_BlockSequence(width, blocks) for width in widths[:-1])
        self.bottleneck = _BlockSequence(widths[-1], blocks + 1)
        self.downsampling = nn.ModuleList(
            nn.Linear(_CELLS_PER_BLOCK * fine, coarse) for fine, coarse in pairwise(widths)
        )
        self.upsampling = nn.ModuleList(
            nn.Linear(coarse, _CELLS_PER_BLOCK * fine) for fine, coarse in pairwise(widths)
        )
        self.pooling = scale_initial_weights(nn.Linear(widths[-1], _EMBEDDING_WIDTH))
        self.head = scale_initial_weights(
            MatrixConvolution(2, channels, _CELLS_PER_BLOCK * sum(_OUTPUT_SIZES))
        )

    def get_muon_matrices(self) -> list[Tensor]:
        convolutions = [block.convolutions for block in self.modules() if isinstance(block, _ResidualBlock)]
        return get_weight_matrices(self.stem, self.downsampling, self.upsampling, *convolutions)

    def forward(self, images: Tensor, scalars: Tensor) -> GaussianPrior:
        """Return the priors (B, 2, y, x) over the amplitude, for a batch of `StepFeatures`."""
        row_count, column_count = images.shape[2:]
        padded = pad(images, (0, -column_count % _SIDE_MULTIPLE, 0, -row_count % _SIDE_MULTIPLE))
        maps = self._transform_maps(padded.movedim(1, -1), self.embedding(scalars))
        outputs = crop_images(maps.movedim(-1, 1), images.shape[2:]).float()
        correction, log_std, image_gate, update_gate, flat_gate = outputs.split(_OUTPUT_SIZES, dim=1)
        updated = images[:, MEAN] + images[:, UPDATE]
        # With gates, clearing a cell or taking more of a step needs no copy of its value in the maps.
        mean = updated + _CORRECTION_SCALE * (correction + image_gate * updated)
        mean = mean + update_gate * images[:, UPDATE] + flat_gate * images[:, FLAT_UPDATE]
        return GaussianPrior(mean, (log_std + _INITIAL_LOG_STD).clamp(*_LOG_STD_RANGE).exp())

    def _transform_maps(self, maps: Tensor, embedding: Tensor) -> Tensor:
        maps = self.stem(_merge_cells(maps))
        skips = []
        for blocks, downsample in zip(self.encoder, self.downsampling, strict=True):
            skips.append(blocks(maps, embedding))
            maps = downsample(_merge_cells(skips[-1]))
        embedding = embedding + self.pooling(maps.abs().mean(dim=(1, 2))).tanh()
        maps = self.bottleneck(maps, embedding)
        for blocks, upsample in zip(reversed(self.decoder), reversed(self.upsampling), strict=True):
            maps = blocks(_split_cells(upsample(maps)) + skips.pop(), embedding)
        return _split_cells(self.head(maps))


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            [
                MatrixConvolution(2, channels, channels, bias=False),
                scale_initial_weights(MatrixConvolution(2, channels, channels)),
            ]
        )
        self.modulation = scale_initial_weights(nn.Linear(_EMBEDDING_WIDTH, 2 * channels))

    def forward(self, maps: Tensor, embedding: Tensor) -> Tensor:
        first, second = self.convolutions
        scale, shift = self.modulation(embedding)[:, None, None].chunk(2, dim=-1)
        return maps.add(second(silu(torch.addcmul(shift, first(maps), 1 + scale))), alpha=_BRANCH_SCALE)


class _BlockSequence(nn.ModuleList):
    def __init__(self, channels: int, block_count: int) -> None:
        super().__init__(_ResidualBlock(channels) for _ in range(block_count))

    def forward(self, maps: Tensor, embedding: Tensor) -> Tensor:
        for block in self:
            maps = block(maps, embedding)
        return maps


def apply_symmetry(images: Tensor, index: int) -> Tensor:
    """Return images (..., y, x) under one of the `SYMMETRY_COUNT` rotations and reflections of a square."""
    reflected = images.mT if index % SYMMETRY_COUNT >= 4 else images
    return reflected.rot90(index, (-2, -1))


def invert_symmetry(images: Tensor, index: int) -> Tensor:
    rotated = images.rot90(-index, (-2, -1))
    return rotated.mT if index % SYMMETRY_COUNT >= 4 else rotated


def _merge_cells(maps: Tensor) -> Tensor:
    """Turn maps (B, y, x, C) into (B, y / 2, x / 2, 4 C)."""
    return maps.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).transpose(2, 3).flatten(3)


def _split_cells(maps: Tensor) -> Tensor:
    """Undo `_merge_cells`."""
    return maps.unflatten(3, (2, 2, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)
