"""A 2D convolution plus a correlation along the first cell axis, which share their FFTs."""

from collections.abc import Mapping

import torch
from torch import Tensor

from invscat.linalg.fft_convolution import FftConvolution


class MirrorConvolution(FftConvolution):
    """Adds Σ mirror_kernels[i, j, m + m', n - n'] input[..., j, m', n'] to output[..., i, m, n].

    Args:
        mirror_kernels: (C, C, *padded shape), with negative column offsets wrapped around.
    """

    def __init__(self, kernels: Mapping[tuple[int, int], Tensor], mirror_kernels: Tensor) -> None:
        super().__init__(kernels)
        self._mirror_spectra = torch.fft.fft2(mirror_kernels, norm="forward")
        row_count = self._padded_shape[0]
        self._mirror_rows = -torch.arange(row_count, device=mirror_kernels.device) % row_count

    def _convolve_in_slabs(self, values: Tensor, slab_count: int) -> Tensor:
        """Convolve all rows at once, since each row of the spectrum is combined with its mirror image."""
        return self._convolve_axes(values, self._padded_shape)

    def _multiply_spectra(self, spectrum: Tensor, rows: slice) -> Tensor:
        # Negating the input's row indices negates those of its spectrum.
        mirrored = spectrum.index_select(2, self._mirror_rows)
        product = super()._multiply_spectra(spectrum, rows)
        for j in range(self._component_count):
            product.addcmul_(mirrored[:, j, None], self._mirror_spectra[:, j])
        return product
