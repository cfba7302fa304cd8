"""Linear convolution of a 3D vector field with a mirror-symmetric tensor, by cosine and sine transforms.

Along an axis of n cells, a kernel at offsets |d| < n is a sum over the frequencies q = π (m + ½) / n, m < n:
of cos(qd) if it is even, and of sin(qd) if it is odd. The addition theorems then give the convolution as
Uᵀ D U, where U takes the cosine sums of the field's even part and the sine sums of its odd part. The eight
combinations of parities are independent blocks with the same spectrum D. Compared with FFTs, no zero padding
is transformed, the spectrum is an eighth of the size, and a block fits the processor's cache.
"""

import itertools
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from invscat.linalg.kronecker import KroneckerOperator

_NDIM = 3
# The size of the spectra that are transformed at once. Empirical: smaller chunks need more calls, and larger
# ones exceed the processor's cache.
_CHUNK_BYTES = 2**21


class ParityConvolution:
    """output[..., i, cells] = Σ_j kernel[i, j] * input[..., j, cells], for the components x, y and z.

    Args:
        kernels: for each i ≤ j, the kernel at non-negative offsets (z, y, x), of even lengths. An entry with
            i ≠ j is odd in the coordinates i and j, and every other dependence is even.
    """

    def __init__(self, kernels: Mapping[tuple[int, int], Tensor]) -> None:
        like = kernels[0, 0]
        self._shape = tuple(like.shape)
        spectra = {pair: _transform_kernel(kernel, *pair) for pair, kernel in kernels.items()}
        components = range(_NDIM)
        self._spectrum_columns = [
            torch.stack([spectra[min(i, j), max(i, j)] for i in components]) for j in components
        ]
        # Each component has the opposite parity along its own axis, so that blocks are not coupled.
        is_own_axis = np.eye(_NDIM, dtype=bool)[::-1]  # (axis, component)
        self._mirror_signs = torch.from_numpy(np.where(is_own_axis, -1.0, 1.0)).to(like.real)
        self._matrices = [
            torch.from_numpy(_build_block_matrices(length, axis)).to(like.real)
            for axis, length in enumerate(self._shape)
        ]
        # The last axis is interleaved with the real and imaginary parts, and needs a complex product.
        self._matrices[-1] = self._matrices[-1].to(like.dtype)

    def __call__(self, values: Tensor) -> Tensor:
        """Return the convolution of `values`, (..., 3, *cells), with no more cells than the kernels."""
        cells = values.shape[-_NDIM:]
        padding = [0] * (2 * _NDIM)
        padding[1::2] = [length - count for length, count in zip(self._shape, cells, strict=True)][::-1]
        inputs = values.reshape(-1, _NDIM, *cells)
        outputs = inputs.new_empty(inputs.shape)
        blocks_per_chunk = max(_CHUNK_BYTES // self._spectrum_columns[0].nbytes, 1)
        chunk_size = max(blocks_per_chunk // 2**_NDIM, 1)
        for chunk, output in zip(inputs.split(chunk_size), outputs.split(chunk_size), strict=True):
            blocks = self._split_parities(torch.nn.functional.pad(chunk, padding))
            for start in range(0, 2**_NDIM, blocks_per_chunk):
                indices = slice(start, start + blocks_per_chunk)
                blocks[:, indices] = self._convolve_blocks(blocks[:, indices], indices)
            output.copy_(self._merge_parities(blocks)[:, :, *(slice(length) for length in cells)])
        return outputs.view(values.shape)

    def _split_parities(self, values: Tensor) -> Tensor:
        """Return the blocks (S, 8, 3, *cells / 2) of (S, 3, *cells): upper half ± mirrored lower half."""
        blocks = values[:, None]
        for axis in range(_NDIM):
            lower, upper = blocks.chunk(2, dim=axis - _NDIM)
            mirrored = lower.flip(axis - _NDIM).mul_(self._mirror_signs[axis].view(-1, 1, 1, 1))
            blocks = torch.stack([upper + mirrored, upper - mirrored], dim=2).flatten(1, 2)
        return blocks

    def _merge_parities(self, blocks: Tensor) -> Tensor:
        """Apply the transpose of `_split_parities`."""
        for axis in reversed(range(_NDIM)):
            first, second = blocks.unflatten(1, (-1, 2)).unbind(dim=2)
            mirrored = (first - second).mul_(self._mirror_signs[axis].view(-1, 1, 1, 1))
            blocks = torch.cat([mirrored.flip(axis - _NDIM), first + second], dim=axis - _NDIM)
        return blocks[:, 0]

    def _convolve_blocks(self, blocks: Tensor, indices: slice) -> Tensor:
        """Return Uᵀ D U of `blocks`, (S, block, 3, *cells / 2), which are those at `indices`."""
        z_matrix, y_matrix, x_matrix = (matrices[indices] for matrices in self._matrices)
        spectrum = _transform_last_axis(x_matrix, blocks)
        spectrum = _transform_leading_axis(y_matrix[:, :, None], spectrum, axis=-2)
        spectrum = _transform_leading_axis(z_matrix, spectrum, axis=-3)
        product = spectrum[:, :, :1] * self._spectrum_columns[0]
        for j in range(1, _NDIM):
            product.addcmul_(spectrum[:, :, j : j + 1], self._spectrum_columns[j])
        product = _transform_leading_axis(z_matrix.mT, product, axis=-3)
        product = _transform_leading_axis(y_matrix.mT[:, :, None], product, axis=-2)
        return _transform_last_axis(x_matrix.mT, product)


def _transform_last_axis(matrices: Tensor, values: Tensor) -> Tensor:
    return (values.flatten(-3, -2) @ matrices.mT).unflatten(-2, values.shape[-3:-1])


def _transform_leading_axis(matrices: Tensor, values: Tensor, axis: int) -> Tensor:
    """Apply real `matrices` along a negative `axis` of complex `values`, in real arithmetic."""
    parts = torch.view_as_real(values)
    return torch.view_as_complex((matrices @ parts.flatten(axis)).unflatten(-1, parts.shape[axis:]))


def compute_frequencies(length: int) -> NDArray[np.float64]:
    """Return q in radians per cell."""
    return np.pi * (np.arange(length) + 0.5) / length


def build_kernel_transform(length: int, *, is_odd: bool) -> NDArray[np.float64]:
    """Return the (frequency, offset) matrix that gives a kernel's coefficients of cos(qd), or of sin(qd)."""
    offsets = np.arange(length)
    phases = np.outer(compute_frequencies(length), offsets)
    weights = np.where(offsets == 0, 1, 2) / length
    return weights * (np.sin(phases) if is_odd else np.cos(phases))


def _build_block_matrices(length: int, axis: int) -> NDArray[np.float64]:
    """Return U along one array axis, (block, component, frequency, cell of the upper half)."""
    phases = np.outer(compute_frequencies(length), np.arange(length // 2) + 0.5)
    matrices = np.empty((2**_NDIM, _NDIM, *phases.shape))
    for block, parities in enumerate(itertools.product(range(2), repeat=_NDIM)):
        matrices[block] = (np.cos(phases), np.sin(phases))[parities[axis]]
        matrices[block, _NDIM - 1 - axis] = (np.sin(phases), -np.cos(phases))[parities[axis]]
    return matrices


def _transform_kernel(kernel: Tensor, row: int, column: int) -> Tensor:
    """Return the entry (`row`, `column`) of D."""
    matrices = [
        build_kernel_transform(length, is_odd=row != column and _NDIM - 1 - axis in (row, column))
        for axis, length in enumerate(kernel.shape)
    ]
    spectrum = KroneckerOperator(matrices, kernel)(kernel)
    # The bases of two components give sin(qd) along the first one's axis, and -sin(qd) along the other's.
    return spectrum if row == column else -spectrum
