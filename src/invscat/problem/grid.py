"""A uniform grid of square or cubic cells."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from invscat.limits import MAX_CELLS, MAX_CELLS_PER_SIDE, check_limit
from invscat.problem.array_types import BoolArray, FloatArray


def compute_vector_length(components: Iterable[FloatArray]) -> FloatArray:
    """Return √(Σ xᵢ²) of vectors whose components xᵢ are arrays that broadcast together."""
    squared_length = sum(component * component for component in components)
    return np.asarray(np.sqrt(squared_length))


@dataclass(frozen=True)
class Grid:
    """A box of equal cells.

    Attributes:
        shape: the cell counts in array order, [(z,) y, x].
        spacing: the side of a cell in metres.
        center: the centre of the box in metres, (x, y(, z)).
    """

    shape: tuple[int, ...]
    spacing: float
    center: tuple[float, ...]

    def __post_init__(self) -> None:
        remedy = "Use fewer cells, and check that sizes are in metres and frequencies in hertz."
        cells_text = " x ".join(map(str, reversed(self.shape)))
        check_limit(self.cell_count, MAX_CELLS, f"cells in a grid of {cells_text}", remedy)
        check_limit(max(self.shape), MAX_CELLS_PER_SIDE, f"cells along a grid of {cells_text}", remedy)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def cell_count(self) -> int:
        return math.prod(self.shape)

    @property
    def cell_volume(self) -> float:
        """In m² for a 2D grid, and in m³ for a 3D one."""
        return self.spacing**self.ndim

    @property
    def longest_side(self) -> float:
        """In metres."""
        return self.spacing * max(self.shape)

    def get_cell_edges(self) -> list[FloatArray]:
        """Return the cell boundaries in metres along each axis, in array order."""
        return [
            center + self.spacing * (np.arange(count + 1) - count / 2)
            for count, center in zip(self.shape, reversed(self.center), strict=True)
        ]

    def get_cell_centers(self) -> list[FloatArray]:
        """Return the cell centres in metres along each axis, in array order."""
        return [(edges[1:] + edges[:-1]) / 2 for edges in self.get_cell_edges()]

    def get_coordinates(self) -> list[FloatArray]:
        """Return x, y(, z) of the cell centres, shaped to broadcast against an image."""
        return list(np.ix_(*self.get_cell_centers()))[::-1]

    def get_points(self, mask: BoolArray) -> FloatArray:
        """Return x, y(, z) of the centres of the cells in `mask`, (count, ndim)."""
        return np.stack([np.broadcast_to(values, self.shape)[mask] for values in self.get_coordinates()], 1)

    def subdivide_cells(self, factor: int) -> Self:
        """Return the same box with `factor` times as many cells along each axis."""
        shape = tuple(count * factor for count in self.shape)
        return replace(self, shape=shape, spacing=self.spacing / factor)

    def crop_to_box(self, box: Sequence[slice]) -> Self:
        """Return the grid of the cells in `box`: a slice with a start and a stop for each array axis."""
        shape = tuple(cells.stop - cells.start for cells in box)
        axes = zip(self.get_cell_centers(), box, strict=True)
        center = [float(centers[cells].mean()) for centers, cells in axes]
        return replace(self, shape=shape, center=tuple(reversed(center)))

    def create_covering_grid(self, cells: int) -> Self:
        """Return a grid with `cells` along the longest side that exceeds this one by less than a cell."""
        max_count = max(self.shape)
        if cells == max_count:
            return self
        shape = tuple(math.ceil(count * cells / max_count) for count in self.shape)
        return replace(self, shape=shape, spacing=self.longest_side / cells)
