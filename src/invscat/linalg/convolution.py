"""The choice of the fastest convolution for kernels on a zero-padded grid."""

from collections.abc import Callable, Mapping

from torch import Tensor

from invscat.linalg.cosine_convolution import CosineConvolution
from invscat.linalg.fft_convolution import FftConvolution
from invscat.linalg.mirror_convolution import MirrorConvolution

# By the number of kernels: the longest padded side for which `CosineConvolution` is faster on a CPU.
# Empirical: its cost for each cell grows with the side, and that of FFTs with the side's logarithm.
_MAX_COSINE_PADDED_LENGTH = {1: 96, 3: 64}


def create_convolution(
    kernels: Mapping[tuple[int, int], Tensor], mirror_kernels: Tensor | None = None
) -> Callable[[Tensor], Tensor]:
    """Return the map that `MirrorConvolution` describes, for the entries of a Green's tensor."""
    like = kernels[0, 0]
    if like.ndim == 2 and like.is_cpu and max(like.shape) <= _MAX_COSINE_PADDED_LENGTH[len(kernels)]:
        return CosineConvolution(kernels, mirror_kernels)
    return FftConvolution(kernels) if mirror_kernels is None else MirrorConvolution(kernels, mirror_kernels)
