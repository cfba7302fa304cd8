"""The part of the domain Green operator G_D that an environment reflects back into the cells.

It is complex symmetric like the rest of G_D, but depends on the cells' positions, not only on their offsets.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from invscat.limits import check_field_memory
from invscat.linalg.backend import Backend
from invscat.linalg.convolution import create_convolution
from invscat.linalg.norms import compute_squared_magnitude
from invscat.physics.layered_medium import LayeredMedium, SidePoints
from invscat.problem.background import Medium
from invscat.problem.grid import Grid
from invscat.problem.setup import Setup

type Kernels = Mapping[tuple[int, int], Tensor]
"""The entries i ≤ j of the unbounded medium's operator, as `create_convolution` takes them."""


class BoundaryReflection(ABC):
    """k² ∫Γ_reflected on the cells of `grid`, by the midpoint rule."""

    def __init__(self, medium: LayeredMedium, grid: Grid, backend: Backend) -> None:
        self.medium = medium
        self.grid = grid
        self.backend = backend
        self._quadrature_weight = medium.stack.wavenumbers[0] ** 2 * grid.cell_volume
        # The reflection is singular on the boundary. Cells outside the region may lie there or beyond, and
        # are treated as if they were at this depth.
        self._min_depth = max(medium.environment.compute_clearance(medium.domain), grid.spacing) / 2

    @cached_property
    def table(self) -> Tensor:
        """The values from which the subclass applies the operator."""
        return self._compute_table()

    def coarsen(self, spacing: float, shape: tuple[int, ...]) -> Self:
        """Return the reflection on a concentric grid of `shape` cells of side `spacing` in metres."""
        grid = Grid(shape, spacing, self.grid.center)
        return self if grid == self.grid else type(self)(self.medium, grid, self.backend)

    def crop(self, box: Sequence[slice]) -> Self:
        """Return the reflection between the cells in `box`."""
        cropped = type(self)(self.medium, self.grid.crop_to_box(box), self.backend)
        cropped.table = self._crop_table(*box)
        return cropped

    @abstractmethod
    def add_to_convolution(self, kernels: Kernels) -> Callable[[Tensor], Tensor]:
        """Return the map of currents (..., C, *cells) by the convolution with `kernels` plus this."""

    @abstractmethod
    def build_matrix(self, cell_indices: Tensor) -> Tensor:
        """Return the reflection between the N cells of `cell_indices`, (N, 2), as a (C N, C N) matrix."""

    @abstractmethod
    def _compute_table(self) -> Tensor: ...

    @abstractmethod
    def _crop_table(self, rows: slice, columns: slice) -> Tensor: ...


class CircleReflection(BoundaryReflection):
    """The product UᵀU of low rank. `table` is U, (mode, C, *cells): each mode's field times √c."""

    def add_to_convolution(self, kernels: Kernels) -> Callable[[Tensor], Tensor]:
        convolution = create_convolution(kernels)
        modes = self.table.flatten(1)

        def apply(currents: Tensor) -> Tensor:
            fields = convolution(currents)
            amplitudes = currents.reshape(-1, modes.shape[1]) @ modes.T
            fields.view(-1, modes.shape[1]).addmm_(amplitudes, modes)
            return fields

        return apply

    def build_matrix(self, cell_indices: Tensor) -> Tensor:
        rows, columns = cell_indices.T
        modes = self.table[:, :, rows, columns].flatten(1)
        return modes.T @ modes

    def _compute_table(self) -> Tensor:
        cells = self.medium.locate_points(
            self.grid.get_coordinates(), is_outside=False, min_distance=self._min_depth
        )
        spectrum, coefficients = self.medium.compute_coefficients(cells, cells, self.grid.spacing)
        factors = np.sqrt(self._quadrature_weight * coefficients)
        # Above the last significant order, a mode is largest at the cell nearest to the wall.
        nearest_cell = cells.select(cells.distances.argmin(keepdims=True))
        nearest_modes = self.medium.evaluate_modes(spectrum.orders, nearest_cell, factors)
        peaks = (abs(nearest_modes) ** 2).sum(axis=(1, 2, 3))
        count = int(np.flatnonzero(peaks * self.grid.cell_count > self.backend.tolerance).max(initial=0)) + 1
        shape = (count, 2, self.medium.component_count, self.grid.cell_count)
        check_field_memory(math.prod(shape))
        table = torch.empty(shape, dtype=self.backend.dtype, device=self.backend.device)
        for indices in cells.split_by_distance(count):
            modes = self.medium.evaluate_modes(
                spectrum.orders[:count], cells.select(indices), factors[:count]
            )
            table[..., torch.from_numpy(indices)] = self.backend.to_complex(modes)
        return self._select_significant_modes(table.flatten(0, 1).unflatten(2, self.grid.shape))

    def _crop_table(self, rows: slice, columns: slice) -> Tensor:
        return self._select_significant_modes(self.table[:, :, rows, columns])

    def _select_significant_modes(self, modes: Tensor) -> Tensor:
        """Return the modes whose term has an operator norm above the tolerance of a solve."""
        return modes[compute_squared_magnitude(modes).sum(dim=(1, 2, 3)) > self.backend.tolerance]


class PlaneReflection(BoundaryReflection):
    """A convolution along x and a correlation along y.

    `table` is (C, C, 2 rows - 1, 2 columns - 1): the field's and the current's component, the sum of the two
    cells' rows, and the difference of their columns in ascending order.
    """

    def add_to_convolution(self, kernels: Kernels) -> Callable[[Tensor], Tensor]:
        mirror_kernels = self.table.new_zeros((*self.table.shape[:2], *kernels[0, 0].shape))
        mirror_kernels[..., : self.table.shape[2], : self.table.shape[3]] = self.table
        return create_convolution(kernels, mirror_kernels.roll(1 - self.grid.shape[1], dims=3))

    def build_matrix(self, cell_indices: Tensor) -> Tensor:
        rows, columns = cell_indices.int().T
        row_offsets = rows * self.table.shape[3]
        table_indices = (row_offsets + columns + self.grid.shape[1] - 1)[:, None] + (row_offsets - columns)
        blocks = self.table.flatten(2).flatten(0, 1)
        blocks = torch.stack([block.index_select(0, table_indices.view(-1)) for block in blocks])
        blocks = blocks.view(*self.table.shape[:2], *table_indices.shape)
        return blocks.transpose(1, 2).flatten(2).flatten(0, 1)

    def _compute_table(self) -> Tensor:
        """Return the field of a source on the plane, at the sum of two cells' depths."""
        row_count, column_count = self.grid.shape
        environment = self.medium.environment
        source_x = self.medium.domain.center_point[0]
        first_y = self.grid.get_cell_centers()[0][0]
        y = 2 * first_y - environment.position + self.grid.spacing * np.arange(2 * row_count - 1)
        x = source_x + self.grid.spacing * np.arange(column_count)
        points = self.medium.locate_points(
            [x, y[:, None]], is_outside=False, min_distance=2 * self._min_depth
        )
        count = self.medium.component_count
        sources = SidePoints(
            np.full(count, source_x), np.full(count, environment.position), np.zeros(count), is_outside=False
        )
        fields = self.medium.compute_boundary_fields(sources, np.eye(count), points, self.grid.spacing)
        table = self._quadrature_weight * fields.swapaxes(0, 1).reshape(count, count, len(y), len(x))
        # An off-diagonal entry is odd in x.
        parities = (2 * np.eye(count) - 1)[:, :, None, None]
        return self.backend.to_complex(np.concatenate([parities * table[..., :0:-1], table], axis=3))

    def _crop_table(self, rows: slice, columns: slice) -> Tensor:
        margin = self.grid.shape[1] - (columns.stop - columns.start)
        return self.table[..., 2 * rows.start : 2 * rows.stop - 1, margin : self.table.shape[3] - margin]


def create_reflection(
    setup: Setup, medium: Medium, grid: Grid, backend: Backend
) -> BoundaryReflection | None:
    """Return the reflection of the setup's environment, or None if it has none."""
    if setup.environment is None:
        return None
    reflection_type = CircleReflection if setup.environment.boundary == "circle" else PlaneReflection
    return reflection_type(LayeredMedium(setup, medium.frequency, medium.wavenumber), grid, backend)
