"""Linear convolution with a symmetric matrix of kernels, by FFTs."""

import math
from collections.abc import Mapping, Sequence

import scipy.fft
import torch
from torch import Tensor

# On a CPU, transforms run up to three times faster in chunks that fit the processor's cache.
_CPU_CHUNK_BYTES = 2**21
# On a GPU, chunks only bound the memory of the temporaries.
_GPU_CHUNK_BYTES = 2**29


def compute_padded_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Return fast transform lengths at which a convolution over `shape` does not wrap around."""
    return tuple(2 * scipy.fft.next_fast_len(length, real=True) for length in shape)


class FftConvolution:
    """output[..., i, cells] = Σ_j kernel[i, j] * input[..., j, cells], with kernel[i, j] = kernel[j, i].

    Args:
        kernels: for each i ≤ j, the kernel on the padded shape, with negative offsets wrapped around.
    """

    def __init__(self, kernels: Mapping[tuple[int, int], Tensor]) -> None:
        self._padded_shape = tuple(kernels[0, 0].shape)
        self._component_count = 1 + max(j for _, j in kernels)
        self._spectra = {pair: torch.fft.fftn(kernel, norm="forward") for pair, kernel in kernels.items()}
        # One product with the stacked first column initializes every output component.
        self._first_column = torch.stack([self._spectra[0, j] for j in range(self._component_count)])
        self._spectra |= {(0, j): spectrum for j, spectrum in enumerate(self._first_column)}

    def __call__(self, values: Tensor) -> Tensor:
        """Return the convolution of `values`, (..., C, *cells), in the same shape."""
        inputs = values.reshape(-1, *values.shape[-len(self._padded_shape) - 1 :])
        outputs = inputs.new_empty(inputs.shape)
        chunk_bytes = _CPU_CHUNK_BYTES if values.is_cpu else _GPU_CHUNK_BYTES
        chunk_size = max(chunk_bytes // self._first_column.nbytes, 1)
        slab_count = math.ceil(self._first_column.nbytes / chunk_bytes)
        for chunk, output in zip(inputs.split(chunk_size), outputs.split(chunk_size), strict=True):
            if slab_count == 1:
                output.copy_(self._convolve_axes(chunk, self._padded_shape))
            else:
                output.copy_(self._convolve_in_slabs(chunk, slab_count))
        return outputs.view(values.shape)

    def _convolve_in_slabs(self, values: Tensor, slab_count: int) -> Tensor:
        """Transform the first cell axis, then convolve along the others, one slab of its rows at a time."""
        row_count = self._padded_shape[0]
        slab_size = math.ceil(row_count / slab_count)
        spectrum = torch.fft.fft(values, n=row_count, dim=2)
        for start in range(0, row_count, slab_size):
            rows = slice(start, start + slab_size)
            spectrum[:, :, rows] = self._convolve_axes(spectrum[:, :, rows], self._padded_shape[1:], rows)
        return torch.fft.ifft(spectrum, dim=2, norm="forward")[:, :, : values.shape[2]]

    def _convolve_axes(
        self, values: Tensor, padded_shape: tuple[int, ...], rows: slice = slice(None)
    ) -> Tensor:
        """Convolve along the last `len(padded_shape)` axes, with these `rows` of the kernels' spectra."""
        # Transforming one axis at a time would skip the zero padding, but its copies cost more than it saves.
        product = self._multiply_spectra(torch.fft.fftn(values, padded_shape), rows)
        return torch.fft.ifftn(product, padded_shape, norm="forward")[..., *map(slice, values.shape[2:])]

    def _multiply_spectra(self, spectrum: Tensor, rows: slice) -> Tensor:
        if self._component_count == 1:
            return spectrum.mul_(self._spectra[0, 0][rows])
        product = spectrum[:, :1] * self._first_column[:, rows]
        for i in range(self._component_count):
            for j in range(1, self._component_count):
                product[:, i].addcmul_(spectrum[:, j], self._spectra[min(i, j), max(i, j)][rows])
        return product
