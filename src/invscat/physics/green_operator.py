"""The domain Green operator G_D, which maps currents in the cells to their field in the cells."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from invscat.linalg.backend import Backend
from invscat.linalg.convolution import create_convolution
from invscat.linalg.fft_convolution import compute_padded_shape
from invscat.linalg.parity_convolution import ParityConvolution
from invscat.physics.boundary_reflection import BoundaryReflection
from invscat.physics.derivatives import LinearMap, is_tracked
from invscat.physics.green_functions import Kernel, correct_scalar_quadrature
from invscat.physics.lattice_statics import compute_static_corrections
from invscat.problem.array_types import IntArray
from invscat.problem.grid import compute_vector_length

# The whole grid, and the bounding boxes of the current and the previous object.
_MAX_CACHED_SHAPES = 3
# The longest side of the 3D boxes that `ParityConvolution` is faster for. Empirical: it makes more calls than
# FFTs do, and its matrix products cost O(n) per cell.
_PARITY_CONVOLUTION_LENGTHS = range(11, 57)


class DomainGreenOperator:
    """G = k² ∫Γ on cells of side `spacing` (m), for any box no larger than `shape`. It is complex symmetric.

    It splits as G = G' - L I into a nonlocal part G' and the kernel's depolarization L.

    Args:
        reflection: an environment's part of G'. The operator then applies to the cells of the reflection's
            grid alone, and `crop` gives that of a smaller box.
    """

    def __init__(
        self,
        kernel: Kernel,
        wavenumber: complex,
        spacing: float,
        shape: Sequence[int],
        backend: Backend,
        reflection: BoundaryReflection | None = None,
    ) -> None:
        self.kernel = kernel
        self.wavenumber = wavenumber
        self.spacing = spacing
        self.shape = tuple(shape)
        self.backend = backend
        self.reflection = reflection
        self._parity_convolutions: LRUCache[tuple[int, ...], ParityConvolution] = LRUCache(_MAX_CACHED_SHAPES)
        self._convolutions: LRUCache[tuple[int, ...], Callable[[Tensor], Tensor]] = LRUCache(
            _MAX_CACHED_SHAPES
        )
        self._coarse_operators: LRUCache[tuple[float, tuple[int, ...]], DomainGreenOperator] = LRUCache(
            _MAX_CACHED_SHAPES
        )
        self._cropped_operators: LRUCache[tuple[slice, ...], DomainGreenOperator] = LRUCache(
            _MAX_CACHED_SHAPES
        )

    def __call__(self, currents: Tensor) -> Tensor:
        """Return G w for currents (..., C, *cells)."""
        if is_tracked(currents):
            # Applying the adjoint is cheaper than differentiating each FFT.
            return LinearMap.apply(currents, self, self.adjoint)
        fields = self.apply_nonlocal(currents)
        if self.kernel.depolarization:
            fields.sub_(currents, alpha=self.kernel.depolarization)
        return fields

    def adjoint(self, fields: Tensor) -> Tensor:
        """Return Gᴴ e = conj(G conj(e)) for fields (..., C, *cells)."""
        if is_tracked(fields):
            return LinearMap.apply(fields, self.adjoint, self)
        return self(fields.conj_physical()).conj_physical()

    def apply_nonlocal(self, currents: Tensor) -> Tensor:
        """Return G' w for currents (..., C, *cells)."""
        box_shape = currents.shape[-len(self.shape) :]
        if self.reflection and box_shape != self.reflection.grid.shape:
            raise ValueError(
                f"currents on {tuple(box_shape)} cells have no position in an environment's grid of "
                f"{self.reflection.grid.shape}. Apply the operator that `crop` returns."
            )
        has_parity_length = max(box_shape) in _PARITY_CONVOLUTION_LENGTHS
        if len(box_shape) == 3 and currents.is_cpu and has_parity_length:
            even_shape = tuple(length + length % 2 for length in box_shape)
            return self._get_parity_convolution(even_shape)(currents)
        return self._get_padded_convolution(compute_padded_shape(box_shape))(currents)

    def apply_symmetric_system(self, scaling: Tensor, vector: Tensor) -> Tensor:
        """Return (I - s G' s) x, the complex symmetric form of I - αG' for the `scaling` s = √α."""
        return torch.addcmul(vector, scaling, self.apply_nonlocal(scaling * vector), value=-1)

    def crop(self, box: tuple[slice, ...]) -> DomainGreenOperator:
        """Return the operator between the cells in `box`, a range along each array axis."""
        shape = tuple(cells.stop - cells.start for cells in box)
        if self.reflection is None or shape == self.reflection.grid.shape:
            return self
        if box not in self._cropped_operators:
            cropped = DomainGreenOperator(
                self.kernel,
                self.wavenumber,
                self.spacing,
                self.shape,
                self.backend,
                self.reflection.crop(box),
            )
            cropped._kernel_table = self._kernel_table
            self._cropped_operators[box] = cropped
        return self._cropped_operators[box]

    def get_coarse_operator(self, coarsening_ratio: float, shape: Sequence[int]) -> DomainGreenOperator:
        """Return the operator on a concentric box of `shape` cells, `coarsening_ratio` times as wide."""
        key = (coarsening_ratio, tuple(shape))
        if key not in self._coarse_operators:
            spacing = self.spacing * coarsening_ratio
            reflection = self.reflection.coarsen(spacing, tuple(shape)) if self.reflection else None
            self._coarse_operators[key] = DomainGreenOperator(
                self.kernel, self.wavenumber, spacing, shape, self.backend, reflection
            )
        return self._coarse_operators[key]

    def build_nonlocal_matrix(self, cell_indices: Tensor) -> Tensor:
        """Return G' between the N cells of `cell_indices`, (N, ndim), as a dense (C N, C N) matrix."""
        matrix = self._build_convolution_matrix(cell_indices)
        return matrix.add_(self.reflection.build_matrix(cell_indices)) if self.reflection else matrix

    def _build_convolution_matrix(self, cell_indices: Tensor) -> Tensor:
        cell_count = len(cell_indices)
        # Entry (m, n) is the kernel at the offset between two cells, which is linear in their flat indices.
        table_shape = [2 * length - 1 for length in self.shape]
        strides = torch.tensor([math.prod(table_shape[axis + 1 :]) for axis in range(len(table_shape))])
        flat_indices = (cell_indices * strides.to(cell_indices.device)).sum(dim=1).int()
        zero_offset_index = math.prod(table_shape) // 2
        table_indices = (flat_indices[:, None] + (zero_offset_index - flat_indices)).view(-1)
        tables = self._sample_kernel([np.arange(1 - length, length) for length in self.shape])
        blocks = {
            pair: table.view(-1).index_select(0, table_indices).view(cell_count, cell_count)
            for pair, table in tables.items()
        }
        if self.kernel.component_count == 1:
            return blocks[0, 0]
        components = range(self.kernel.component_count)
        block_rows = [[blocks[min(i, j), max(i, j)] for j in components] for i in components]
        return torch.cat([torch.cat(block_row, dim=1) for block_row in block_rows])

    def _get_parity_convolution(self, even_shape: tuple[int, ...]) -> ParityConvolution:
        if even_shape not in self._parity_convolutions:
            kernels = self._sample_kernel([np.arange(length) for length in even_shape])
            self._parity_convolutions[even_shape] = ParityConvolution(kernels)
        return self._parity_convolutions[even_shape]

    def _get_padded_convolution(self, padded_shape: tuple[int, ...]) -> Callable[[Tensor], Tensor]:
        if padded_shape not in self._convolutions:
            offsets = [np.fft.ifftshift(np.arange(length) - length // 2) for length in padded_shape]
            create = self.reflection.add_to_convolution if self.reflection else create_convolution
            self._convolutions[padded_shape] = create(self._sample_kernel(offsets))
        return self._convolutions[padded_shape]

    def _sample_kernel(self, offsets: Sequence[IntArray]) -> dict[tuple[int, int], Tensor]:
        """Return the entries i ≤ j of G' at signed cell offsets, which are given for each array axis.

        Offsets beyond the grid only multiply zero padding, so they are clamped.
        """
        entries = {}
        for (i, j), values in self._kernel_table.items():
            for axis, axis_offsets in enumerate(offsets):
                indices = torch.from_numpy(np.minimum(abs(axis_offsets), self.shape[axis] - 1))
                values = values.index_select(axis, indices.to(values.device))
                # An off-diagonal entry is odd in the coordinates i and j, and even in any other.
                coordinate_index = len(offsets) - 1 - axis
                if i != j and coordinate_index in (i, j):
                    values.movedim(axis, -1).mul_(self.backend.to_real(np.sign(axis_offsets)))
            entries[i, j] = values
        return entries

    @cached_property
    def _kernel_table(self) -> dict[tuple[int, int], Tensor]:
        """The entries i ≤ j of G' at non-negative cell offsets, each of `self.shape`."""
        ndim = len(self.shape)
        offsets = np.ix_(*(self.spacing * np.arange(length) for length in self.shape))[::-1]
        distance = np.maximum(compute_vector_length(offsets), self.spacing)
        identity_term, dyadic_term = self.kernel.compute_radial_terms(self.wavenumber, distance)
        quadrature_weight = self.wavenumber**2 * self.spacing**ndim
        table = {}
        for i, j in itertools.combinations_with_replacement(range(self.kernel.component_count), 2):
            if dyadic_term is None:
                values = identity_term * quadrature_weight
            else:
                values = dyadic_term * (offsets[i] * offsets[j] / distance**2)
                if i == j:
                    values += identity_term
                values *= quadrature_weight
                values += compute_static_corrections(self.shape)[i, j]
            values[(0,) * ndim] = self.kernel.self_term(self.wavenumber, self.spacing) if i == j else 0
            if dyadic_term is None:
                correct_scalar_quadrature(values, self.wavenumber * self.spacing)
            table[i, j] = self.backend.to_complex(values)
        return table
