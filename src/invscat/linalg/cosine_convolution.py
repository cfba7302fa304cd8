"""Linear convolution on a small 2D grid, by cosine and sine transforms along x and dense products along y.

As in `parity_convolution`, a kernel that is even or odd in x acts as Uᵀ D U, where U takes the cosine and
sine sums of a row. Here D is a matrix between the rows for each frequency. Every step is a matrix product,
which on few cells is faster than FFTs of the zero-padded grid.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from invscat.linalg.parity_convolution import build_kernel_transform, compute_frequencies


class CosineConvolution:
    """output[..., i, m, n] = Σ kernel[i, j, m - m', n - n'] input[..., j, m', n'], for 1 or 2 components.

    Every kernel with i ≠ j is odd in n - n', and the others are even.

    Args:
        kernels, mirror_kernels: as `MirrorConvolution` takes them, on a padded shape of even lengths.
    """

    def __init__(
        self, kernels: Mapping[tuple[int, int], Tensor], mirror_kernels: Tensor | None = None
    ) -> None:
        like = kernels[0, 0]
        row_count, column_count = (length // 2 for length in like.shape)
        components = range(1 + max(j for _, j in kernels))
        transforms, even_transform, odd_transform = _build_transforms(column_count, like.dtype)
        self._transforms = transforms[: len(components)]
        rows = torch.arange(row_count)

        def build_row_matrices(i: int, j: int) -> Tensor:
            """Return D, (frequency, m', m)."""
            transform = even_transform if i == j else (i - j) * odd_transform
            spectrum = transform @ kernels[min(i, j), max(i, j)][:, :column_count].T
            # The window at index 2 rows - m' starts with the offset -m'.
            windows = spectrum.repeat(1, 2).unfold(1, row_count, 1)
            matrices = windows.index_select(1, 2 * row_count - rows)
            if mirror_kernels is not None:
                spectrum = transform @ mirror_kernels[i, j, :-1, :column_count].T
                matrices += spectrum.unfold(1, row_count, 1)
            return matrices

        self._row_matrices = [[build_row_matrices(i, j) for j in components] for i in components]

    def __call__(self, values: Tensor) -> Tensor:
        """Return the convolution of `values`, (..., C, *cells), in the same shape."""
        component_count, row_count, column_count = values.shape[-3:]
        columns = values.reshape(-1, component_count, row_count, column_count).permute(1, 3, 0, 2)
        parts = torch.view_as_real(columns.resolve_conj().contiguous())
        transforms = self._transforms[:, :, :column_count]
        spectra = torch.bmm(transforms, parts.view(component_count, column_count, -1)).view(values.dtype)
        spectra = spectra.view(component_count, transforms.shape[1] // 2, -1, row_count)
        products = torch.empty_like(spectra)
        for i, row_matrices in enumerate(self._row_matrices):
            for j, matrices in enumerate(row_matrices):
                products[i].baddbmm_(spectra[j], matrices[:, :row_count, :row_count], beta=min(j, 1))
        parts = torch.bmm(transforms.mT, products.view(parts.dtype).view(*transforms.shape[:2], -1))
        return (
            parts.view(values.dtype).view(columns.shape).permute(2, 0, 3, 1).contiguous().view(values.shape)
        )


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _build_transforms(length: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Return U, (component, frequency × 2, column), and the transforms of an even and an odd kernel."""
    phases = np.outer(compute_frequencies(length), np.arange(length))
    cosines = np.cos(phases)
    sines = np.sin(phases)
    # Between the components, these pairs give ±sin(q (n - n')).
    transforms = np.stack([np.stack([cosines, sines], axis=1), np.stack([sines, -cosines], axis=1)])
    return (
        torch.from_numpy(transforms).flatten(1, 2).to(dtype.to_real()),
        torch.from_numpy(build_kernel_transform(length, is_odd=False)).to(dtype),
        torch.from_numpy(build_kernel_transform(length, is_odd=True)).to(dtype),
    )
