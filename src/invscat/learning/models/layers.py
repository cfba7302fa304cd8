"""Layers that the networks share. Feature maps are (B, *cells, channels), in two or three dimensions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv3d

_KERNEL_SIZE = 3


class MatrixConvolution(nn.Linear):
    """A zero-padded 3 x 3 (x 3) convolution. Its kernel is stored as a matrix, which Muon requires."""

    def __init__(
        self, ndim: int, in_channels: int, out_channels: int, stride: int = 1, bias: bool = True
    ) -> None:
        super().__init__(_KERNEL_SIZE**ndim * in_channels, out_channels, bias)
        self._stride = stride

    def forward(self, maps: Tensor) -> Tensor:
        ndim = maps.ndim - 2
        kernel = self.weight.view(self.out_features, *[_KERNEL_SIZE] * ndim, -1).movedim(-1, 1)
        convolve = conv2d if ndim == 2 else conv3d
        outputs = convolve(maps.movedim(-1, 1), kernel, self.bias, self._stride, padding=_KERNEL_SIZE // 2)
        return outputs.movedim(1, -1)


def scale_initial_weights(layer: nn.Linear, factor: float = 0.0) -> nn.Linear:
    """Multiply the layer's weights by `factor` and zero its bias, so that its output starts near 0."""
    with torch.no_grad():
        layer.weight.mul_(factor)
        layer.bias.zero_()
    return layer


def crop_images(images: Tensor, image_shape: Sequence[int]) -> Tensor:
    """Return a view of images (B, channels, *cells) without the padding beyond `image_shape`."""
    return images[tuple(map(slice, (*images.shape[:2], *image_shape)))]


def get_weight_matrices(*modules: nn.Module) -> list[Tensor]:
    return [weights for module in modules for weights in module.parameters() if weights.ndim == 2]
